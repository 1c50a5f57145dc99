"""The frameworks that polywheel knows, behind one interface."""

from __future__ import annotations

from typing import Protocol

from polywheel._config.extensions import Extension, FrameworkFlags
from polywheel._frameworks import paddle, torch
from polywheel._frameworks.model import Framework


class Kind(Protocol):
    """What the module of each framework defines."""

    @property
    def VERSION_FILE(self) -> str:
        """The file in its package that names the release and its commit."""

    @property
    def LIBRARY_DIRS(self) -> tuple[str, ...]:
        """The folders in its package that hold its libraries."""

    @property
    def INCLUDE_DIRS(self) -> tuple[str, ...]:
        """Its header folders, relative to the package's `include`. A release may lack some."""

    @property
    def OUTSIDE(self) -> tuple[str, ...]:
        """Patterns of the SONAMEs that it brings, which no wheel may bundle."""

    @property
    def PROBE(self) -> str:
        """Code that imports it and leaves a description of the build in `answer`."""

    def extension_flags(
        self, framework: Framework, extension: Extension, device_language: str | None
    ) -> FrameworkFlags:
        """Return the macros and libraries that are particular to this framework."""


KINDS: dict[str, Kind] = {"torch": torch, "paddle": paddle}
