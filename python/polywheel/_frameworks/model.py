"""What is known about one installed framework."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from polywheel._base.flags import Flags


class Framework(Struct, frozen=True):
    """An installed build of torch or Paddle."""

    name: str
    """`torch` or `paddle`."""
    distribution: str
    """The name it is installed under, such as `paddlepaddle-xpu`."""
    version: str
    """In full, such as `2.13.0+cpu`."""
    flavour: str
    """`cpu`, `cuda`, `rocm` or `xpu`."""
    flavour_version: str | None
    """The CUDA or ROCm release that it was built with."""
    cxx11_abi: bool
    """The value of `_GLIBCXX_USE_CXX11_ABI` for extensions."""
    cxx_standard: int
    """The C++ standard that its own extension builder asks for, such as 17."""
    root: Path
    """The import package's folder."""
    include_dirs: tuple[str, ...]
    """Content-keyed folders in the store, the same for every environment with these headers."""
    library_dirs: tuple[str, ...]
    identity: str
    """Changes with its headers and its release, and not with the environment that holds it."""
    defines: tuple[str, ...] = ()
    """Macros that this build needs in every extension, to agree with it on pybind11's ABI."""


class Contribution(Struct, frozen=True):
    """What a framework adds to one extension."""

    flags: Flags
    module_defines: tuple[str, ...]
    """Macros that hold the module's name, and so differ between extensions."""
    precompile: tuple[str, ...]
    """The framework's headers that are worth precompiling."""
    stable_abi: str | None
    """The oldest torch that the extension serves through the stable ABI, such as `2.10`."""
