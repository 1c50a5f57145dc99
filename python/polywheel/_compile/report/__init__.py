"""Keeps the timeline of a build, finds what would shorten it, and draws both as a page."""
