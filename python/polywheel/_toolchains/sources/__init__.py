"""The places that toolchains come from. Each kind of source is a module that follows `Source`."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Protocol, cast

from msgspec import Struct

from polywheel._base.context import Context
from polywheel._config.toolchain_tables import SourceTable
from polywheel._toolchains import addresses
from polywheel._toolchains.model import Pin, SourceKind, ToolchainSpec


class FetchJob(Struct, frozen=True, kw_only=True):
    """All that a source needs to fetch one toolchain."""

    ctx: Context
    spec: ToolchainSpec
    source: SourceTable
    """The same as `spec.source`, but never None."""
    temporary_folder: Path
    """An empty folder that no other process uses."""

    @property
    def is_for_host(self) -> bool:
        """Whether the toolchain is to run on this machine's platform."""
        return self.spec.platform == self.ctx.host

    def absolute(self, address: str) -> str:
        """Return an address from the toolchain's table as a URL or an absolute path."""
        return addresses.absolute(self.ctx, address, self.spec.base_folder)


class Source(Protocol):
    """The functions that the module of each kind of source has."""

    def resolve(self, job: FetchJob, pin: Pin) -> Pin:
        """Look up the files or commit that the pin's request means today, and return a pin of them.

        A pin with neither files nor a commit is unresolved. A URL's pin is returned unchanged.
        """

    def download(self, job: FetchJob, pin: Pin) -> Pin:
        """Download a pin's files into the store, and return the resolved pin."""

    def install(self, job: FetchJob, pin: Pin, tree: Path, final_tree: Path) -> tuple[Pin, Path]:
        """Download a pin's files and unpack them into `tree`, which later moves to `final_tree`.

        Return `(resolved_pin, root)`, where `root` is `tree` or a folder in it.
        """


def source_module(kind: SourceKind) -> Source:
    """Import a source's module on demand, since each needs libraries that the others do not."""
    return cast("Source", importlib.import_module(f"{__name__}.{kind}"))
