# SHIM: import `dynamic` from `_wheels.metadata`.
from polywheel._wheels.metadata.dynamic import project_table

__all__ = ["project_table"]
