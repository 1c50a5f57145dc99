# SHIM: use `_wheels.stage.loader._assignment`.
from polywheel._wheels.stage.loader import _assignment as _assign

__all__ = ["_assign"]
