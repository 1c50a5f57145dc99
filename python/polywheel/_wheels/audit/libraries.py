# SHIM
from polywheel._wheels.elf import ORIGIN

__all__ = ["ORIGIN"]
