# SHIM: import `has_ptx` from `_plan.wheels.extras`.
from polywheel._plan.wheels.extras import has_ptx

__all__ = ["has_ptx"]
