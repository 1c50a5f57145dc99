# SHIM
from polywheel._compile.report.timeline import Span as Span
from polywheel._compile.report.timeline import Timeline as Timeline
