"""What a framework, SDK, feature or user adds to a compile and a link."""

from __future__ import annotations

from operator import add

from msgspec import Struct
from msgspec.structs import astuple


class Flags(Struct, frozen=True):
    """Folders are absolute, or relative to the project. In a sum, the right side comes last."""

    include_dirs: tuple[str, ...] = ()
    system_include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    undefines: tuple[str, ...] = ()
    c_flags: tuple[str, ...] = ()
    cxx_flags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    hip_flags: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    inherited_defines: tuple[str, ...] = ()
    """CPython's, for C and C++ only. Any other word on the same macro wins."""

    def __add__(self, other: Flags) -> Flags:
        return Flags(*map(add, astuple(self), astuple(other)))
