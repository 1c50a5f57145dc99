# SHIM: import `own_program` from `process`.
from polywheel._base.process import own_program

__all__ = ["own_program"]
