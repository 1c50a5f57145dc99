# SHIM
from polywheel._compile.dependencies.includes import reach as reach
