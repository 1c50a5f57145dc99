from .core import describe

__all__ = ["describe"]
BUILT_FOR = "##PYTHON##"
