# SHIM
from polywheel._compile.report.analysis import advise as advise
