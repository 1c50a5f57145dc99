# SHIM: import `redact` and `CONDA_TOKEN` from `events`.
from polywheel._base.events import CONDA_TOKEN as TOKEN
from polywheel._base.events import redact

__all__ = ["TOKEN", "redact"]
