# SHIM
from polywheel._wheels.audit.manylinux import is_system

__all__ = ["is_system"]
