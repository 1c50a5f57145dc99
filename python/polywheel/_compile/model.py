"""What the engine is asked to build."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct, field

from polywheel._base.flags import Flags
from polywheel._base.platforms import Platform


class Compiler(Struct, frozen=True):
    argv: tuple[str, ...]
    """The program, with any arguments that belong to every call of it."""
    family: str
    """`gcc`, `clang` or `nvcc`."""
    version: str
    identity: str
    """Changes whenever the compiler does, even behind a wrapper script."""
    include_dirs: tuple[str, ...] = ()
    """Where it looks for headers by itself, in order."""
    library_dirs: tuple[str, ...] = ()


class DeviceCompiler(Struct, frozen=True):
    compiler: Compiler
    language: str
    """`cuda` or `hip`, which says whose flags it takes."""
    suffixes: tuple[str, ...]
    flags: tuple[str, ...]
    """What every device compile needs, the archs apart."""
    arch_flags: tuple[str, ...]
    """Left out for a binary whose own flags name archs."""
    arch_count: int
    link: Flags = field(default_factory=Flags)
    """Added to a binary that has device sources."""


class Compilers(Struct, frozen=True):
    c: Compiler
    cxx: Compiler
    device: DeviceCompiler | None = None
    gnu: tuple[Compiler, Compiler] | None = None
    """gcc and g++, which take over from clang for sources that make OpenMP calls."""


class Binary(Struct, frozen=True):
    """One shared library."""

    name: str
    output: Path
    sources: tuple[str, ...]
    """Relative to the graph's root, or absolute."""
    flags: Flags
    """All flags, in order: defaults, the framework's, the SDK's, the user's."""
    module_defines: tuple[str, ...] = ()
    """Macros such as TORCH_EXTENSION_NAME, which a precompiled header must leave out."""
    python_include_dirs: tuple[str, ...] = ()
    """Kept apart, so that objects which never read them serve every Python."""
    precompile: tuple[str, ...] = ()
    """The framework's umbrella headers, as spelled in an include line, the largest first."""
    link_inputs: tuple[Path, ...] = ()
    """Objects, archives and shared libraries. Another binary's output may be among them."""
    whole_archives: tuple[Path, ...] = ()
    soname: str | None = None
    rpaths: tuple[str, ...] = ()
    links_as_cxx: bool = False
    """Even if all of its sources are named as C."""
    openmp: bool = False
    separable: bool = False
    device_link_flags: tuple[str, ...] = ()
    """For the link of device code. Giving any asks for that link, as `separable` does."""


class Speed(Struct, frozen=True):
    """Settings that change how long a build takes."""

    jobs: int | None = None
    """The user's own choice, if any."""
    pch: bool = True
    unity: bool = False
    cache: str = "auto"
    """`auto`, `none`, or the name or path of ccache or sccache."""


class Graph(Struct, frozen=True):
    name: str
    """The target's folder name."""
    root: Path
    """Compilers run here."""
    work: Path
    """Holds objects and records. Graphs that are given the same folder share work."""
    platform: Platform
    """What the binaries run on."""
    compilers: Compilers
    binaries: tuple[Binary, ...]
    speed: Speed = Speed()
    debug: bool = False
    sanitize: str | None = None
    frozen_dirs: tuple[str, ...] = ()
    """The framework's header folders. Their names stand for their files, which are not tracked."""
