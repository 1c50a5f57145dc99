"""The places that toolchains come from, behind one interface."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Protocol, cast

from msgspec import Struct

from polywheel._base.context import Context
from polywheel._config.toolchain_tables import SourceTable
from polywheel._toolchains.model import Kind, Pin


class Job(Struct, frozen=True):
    ctx: Context
    table: SourceTable
    platform: str
    base: Path
    """What relative paths start from."""
    scratch: Path
    """An empty folder of this job's own."""


class Source(Protocol):
    def resolve(self, job: Job, request: Pin) -> Pin:
        """Say exactly what a request means today. A URL can only say so by being fetched."""

    def gather(self, job: Job, pin: Pin) -> Pin:
        """Bring a pin's files into the store's downloads, and return the pin in full."""

    def install(self, job: Job, pin: Pin, tree: Path, final: Path) -> tuple[Pin, Path]:
        """Make `tree`, which will be moved to `final`. Return the pin in full, and the root."""


def source_of(kind: Kind) -> Source:
    return cast("Source", importlib.import_module(f"{__name__}.{kind}"))
