"""The frameworks that polywheel knows, behind one interface."""

from __future__ import annotations

from typing import Protocol

from polywheel._config.model import ExtensionTable
from polywheel._frameworks import paddle, torch
from polywheel._frameworks.model import Contribution, Framework


class Kind(Protocol):
    @property
    def VERSION_FILE(self) -> str:
        """Names the release and its commit. Relative to the package, like the libraries."""

    @property
    def LIBRARY_DIRS(self) -> tuple[str, ...]: ...

    @property
    def INCLUDE_DIRS(self) -> tuple[str, ...]:
        """Relative to the package's `include`. A release may lack some."""

    @property
    def OUTSIDE(self) -> tuple[str, ...]:
        """Patterns of the SONAMEs that it brings, which no wheel may bundle."""

    @property
    def PROBE(self) -> str:
        """Code that imports it and leaves its facts in `answer`."""

    def contribution(
        self, framework: Framework, name: str, table: ExtensionTable, device_language: str | None
    ) -> Contribution: ...


KINDS: dict[str, Kind] = {"torch": torch, "paddle": paddle}
