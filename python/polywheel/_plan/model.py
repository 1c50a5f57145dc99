"""A plan: what was asked for, and everything decided from it."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from polywheel._backends.model import Arch, Backend, Feature
from polywheel._compile.model import Graph
from polywheel._config.model import Project
from polywheel._envs.model import Environment, EnvironmentSpec, Interpreter
from polywheel._frameworks.model import Framework
from polywheel._toolchains.model import Toolchain


class Options(Struct, frozen=True):
    """The flags of one run."""

    backends: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    jobs: int | None = None
    debug: bool = False
    sanitize: str | None = None
    locked: bool = False
    pytest_args: tuple[str, ...] = ()
    editable: bool = False
    pip: bool = False
    """A build for pip: one self-contained wheel, made in the running interpreter."""


class Cell(Struct, frozen=True):
    """One cell of backend x Python x framework, as known before anything is fetched."""

    id: str
    backend: str
    python: Interpreter
    framework: str | None
    """A requirement, or `installed`."""
    environment_spec: EnvironmentSpec
    """The build environment."""
    oldest_python: Interpreter
    """What abi3 modules are compiled against, so that one build serves every Python."""
    origins: dict[str, str]


class PluginRun(Struct, frozen=True):
    archs: tuple[Arch, ...]
    """One arch in the `split` layout, and all of them in `single`."""
    out: Path
    """Holds the results. Targets for which the run is the same are given the same folder."""
    outputs: tuple[Path, ...]
    variables: dict[str, str]
    identities: dict[str, str]
    """The tools whose change makes it run again."""
    prebuilt: Path | None = None
    programs: tuple[Path, ...] = ()
    """Programs on PATH that the script names."""


class Module(Struct, frozen=True):
    """A compiled extension."""

    name: str
    file: Path
    """Its base name is the one to ship: `_C.cpython-311-x86_64-linux-gnu.so`, `_C.abi3.so`."""
    abi: str
    uses_framework: bool
    stable_abi: str | None


class KernelLibrary(Struct, frozen=True):
    """In the `split` layout, the plugin's archives for one arch, linked whole."""

    arch: Arch | None
    """None for a backend that has no archs."""
    file: Path


class Target(Struct, frozen=True):
    cell: Cell
    project: Project
    options: Options
    layout: str
    work: Path
    """This target's own folder. Debug, sanitized and editable builds each have another."""
    environment: Environment
    framework: Framework | None
    backend: Backend
    features: tuple[Feature, ...]
    """All that the project declares, whether on or off."""
    toolchains: tuple[Toolchain, ...]
    variables: dict[str, str]
    """Laid over the caller's for generate commands, hooks and the compile."""
    plugin_runs: tuple[PluginRun, ...]
    graph: Graph
    modules: tuple[Module, ...]
    kernel_libraries: tuple[KernelLibrary, ...]

    @property
    def id(self) -> str:
        return self.cell.id
