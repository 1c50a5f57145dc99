"""A toolchain as it is asked for, as the lock pins it, and as a plan holds it."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from polywheel._config.table import Table
from polywheel._config.toolchain_tables import SourceTable, ToolchainTable

Kind = Literal["url", "conda", "pypi", "git"]
ANY_PLATFORM = "any"
STORE = "the store"
"""The origin of a toolchain that polywheel fetched."""


class Wanted(Struct, frozen=True):
    """One toolchain for one platform, with the project's tables laid over the catalog's."""

    name: str
    backend: str
    platform: str
    table: ToolchainTable
    """How it is used. Its source keys are not to be read."""
    source: SourceTable | None
    """None when nothing is known for this platform."""
    owner: str
    """The table that gave the source."""
    per_platform: bool
    """The source was given for this platform alone."""
    base: Path
    """What relative paths start from."""


class PinnedFile(Table, frozen=True, kw_only=True):
    channel: str = ""
    file: str
    sha256: str


class Pin(Table, frozen=True, kw_only=True):
    """What a request turned out to mean. This is an entry of `polywheel.lock`."""

    name: str
    platform: str
    source: Kind
    request: tuple[str, ...]
    python: str = ""
    commit: str = ""
    files: tuple[PinnedFile, ...] = ()

    @property
    def question(self) -> tuple[str, str, tuple[str, ...]]:
        return self.platform, self.source, self.request

    @property
    def downloads(self) -> tuple[str, ...]:
        """The names of its files in the store. There are none until it is resolved."""
        return (f"git-{self.commit}",) if self.commit else tuple(f.sha256 for f in self.files)


class Toolchain(Struct, frozen=True):
    name: str
    root: Path
    identity: str
    """Changes whenever its content does."""
    origin: str
    """Where it came from, in the user's words: `the store`, `LLVM_SYSPATH`."""
    variables: dict[str, str] = field(default_factory=dict)
    """Exports that replace the caller's."""
    search_paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Folders to put first in list variables such as PATH and PYTHONPATH."""
    files: dict[str, str] = field(default_factory=dict)
    """Files to ship: a path in the wheel, and an absolute path or pattern."""
    links: dict[str, str] = field(default_factory=dict)
    """Links to make: a path in the project, and an absolute path."""
    plugin: Path | None = None
    """A prebuilt plugin."""
