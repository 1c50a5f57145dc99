# SHIM
from polywheel._compile.model import SHARED_LIBRARY as SHARED_LIBRARY
