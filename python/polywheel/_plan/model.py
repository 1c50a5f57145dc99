"""The plan of one target: everything that was decided from its request."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from polywheel._backends.hipify import Translation
from polywheel._backends.model import Arch, Backend, Feature
from polywheel._base.platforms import Platform
from polywheel._compile.model import Graph
from polywheel._config.model import Project
from polywheel._envs.model import Environment
from polywheel._frameworks.model import Framework
from polywheel._plan.options import Options as Options  # SHIM
from polywheel._plan.request import BuildMode, Packaging, Request
from polywheel._plan.request import Cell as Cell  # SHIM
from polywheel._toolchains.model import Toolchain


class PluginRun(Struct, frozen=True, kw_only=True):
    """One run of the plugin script."""

    archs: tuple[Arch, ...]
    """One arch in the `split` layout, and all of them in `single`."""
    out: Path
    """Holds the results. Targets for which the run is the same are given the same folder."""
    outputs: tuple[Path, ...]
    variables: dict[str, str]
    identities: dict[str, str]
    """A key for each tool and variable whose change makes the script run again."""
    prebuilt: Path | None = None
    """A vendor's built plugin, which is copied in place of running the script."""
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
    sources: tuple[str, ...] = ()
    """As the project has them, even where translations of them are compiled."""


class KernelLibrary(Struct, frozen=True):
    """In the `split` layout, the plugin's archives for one arch, linked whole."""

    arch: Arch | None
    """None for a backend that has no archs."""
    file: Path


class Target(Struct, frozen=True, kw_only=True):
    """Every decision about one cell's build. The steps read it and decide nothing."""

    request: Request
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
    translations: tuple[Translation, ...]
    """The runs of hipify that write some of the graph's sources."""
    graph: Graph
    """What the compile step builds."""
    search_folders: tuple[tuple[str, str], ...]
    """Each header or library folder that the config names for this target, after its key."""
    modules: tuple[Module, ...]
    kernel_libraries: tuple[KernelLibrary, ...]

    @property
    def project(self) -> Project:
        return self.request.project

    @property
    def cell(self) -> Cell:
        return self.request.cell

    @property
    def id(self) -> str:
        return self.request.cell.id

    @property
    def platform(self) -> Platform:
        return self.request.cell.platform

    @property
    def mode(self) -> BuildMode:
        return self.request.mode

    @property
    def packaging(self) -> Packaging:
        return self.request.packaging
