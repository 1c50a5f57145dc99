"""Keeps the timeline of a build, finds what would shorten it, and draws both as a page."""

from polywheel._compile.report.html import last_timeline as last_timeline  # SHIM
from polywheel._compile.report.html import page as page  # SHIM
