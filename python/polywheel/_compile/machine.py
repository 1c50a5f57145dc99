# SHIM
from polywheel._compile.run.machine import measure as measure
