"""The one interface behind which every backend stands."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from polywheel._backends.model import Arch, Backend
from polywheel._base.context import Context
from polywheel._base.platforms import Platform
from polywheel._compile.model import Compilers
from polywheel._config.backend_tables import BackendTable
from polywheel._config.extensions import Extension, runs_plugin_script
from polywheel._config.model import Project
from polywheel._frameworks.model import Framework
from polywheel._sdk.model import Place, Search
from polywheel._toolchains.model import Toolchain


class BackendQuery(Struct, frozen=True):
    """One backend, with all that is known when its SDK is looked for."""

    ctx: Context
    project: Project | None
    platform: Platform
    """What the backend's binaries are to run on."""
    name: str
    table: BackendTable
    """The vendor's data, with the project's table laid over it."""
    framework: Framework | None = None
    toolchains: tuple[Toolchain, ...] = ()
    site_dirs: tuple[Path, ...] = ()
    """Where the build environment's packages lie."""
    extensions: tuple[Extension, ...] = ()
    """The extensions that are to be built for it."""

    @property
    def root(self) -> Path:
        """The folder to which the table's paths are relative."""
        return self.project.root if self.project else Path.cwd()

    @property
    def only_ships_files(self) -> bool:
        """Whether it packs ready-made device files and compiles nothing, and so needs no SDK."""
        runs_plugin = self.project is not None and runs_plugin_script(self.project, self.name)
        table = self.project.settings.backends.get(self.name) if self.project else None
        return bool(table and table.device_files) and not self.extensions and not runs_plugin

    @property
    def fetch_sdk(self) -> bool | None:
        """Whether to always or never use a fetched toolkit. None: when none here fits."""
        switch = self.ctx.switch("POLYWHEEL_FETCH_SDK")
        return self.table.fetch_sdk if switch is None else switch


class Survey(Struct, frozen=True):
    """What this machine has of a backend's SDK."""

    searches: tuple[Search, ...] = ()
    fetchable: str | None = None
    """The catalog entry that would supply what is missing."""
    fix: str = ""
    """What to do about it, where setting a variable is not the usual way."""

    @property
    def complete(self) -> bool:
        return not any(one.missing for one in self.searches)

    @property
    def evidence(self) -> Place | None:
        """Where a part is, or is said to be. A stray header among the system's does not count."""
        for one in self.searches:
            seen = one.found or one.refused
            if seen and (seen.place.explicit or seen.place.root):
                return seen.place
        return None


class Kind(Protocol):
    """What cannot be said as data. The modules cpu, cuda, rocm and vendor each are one."""

    def survey(self, query: BackendQuery) -> Survey:
        """Look for the SDK. Its absence is no error."""

    def parse_archs(self, table: BackendTable, words: Sequence[str]) -> tuple[Arch, ...]:
        """Return archs in one spelling and order, or raise ArchError."""

    def devices(self, ctx: Context, table: BackendTable) -> list[str]:
        """Return the arch of each device that this process may use."""

    def wheel_suffix(self, name: str, table: BackendTable) -> str:
        """Return the likely `Backend.wheel_suffix`, from the config alone."""

    def complete(
        self, query: BackendQuery, survey: Survey, backend: Backend, compilers: Compilers
    ) -> Backend:
        """Add this kind's own compiler, names and variables to what the SDK's parts gave."""
