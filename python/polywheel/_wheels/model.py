"""A wheel, before and after it is packed."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct


class Wheel(Struct, frozen=True):
    path: Path
    size: int
    sha256: str
    payload: str = ""
    """For a front wheel, a key of the files that every target must agree on: all but its extras."""

    @property
    def distribution(self) -> str:
        """The name as the file spells it, with `_` for `-`."""
        return self.path.name.split("-")[0]

    @property
    def version(self) -> str:
        return self.path.name.split("-")[1]
