"""What is known about one installed framework."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Framework:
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
    cxx_standard: int
    root: Path
    """The import package's folder."""
    include_dirs: tuple[str, ...]
    """Content-keyed folders in the store, the same for every environment with these headers."""
    library_dirs: tuple[str, ...]
    identity: str
    """Changes whenever its headers or libraries do."""
