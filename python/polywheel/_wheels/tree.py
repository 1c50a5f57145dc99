"""Everything that a target installs, and which of its wheels owns each path."""

from __future__ import annotations

import filecmp
import posixpath
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from polywheel._base.errors import BuildError, ConfigError
from polywheel._runtime.choice import folder_of

Kind = Literal["file", "module", "kernels", "plugin", "device"]

FRONT = "the front wheel"
BACKEND = "the backend wheel"
_ELSEWHERE = "_top"


class Entry(Struct, frozen=True):
    source: Path | bytes
    owner: str
    """FRONT, BACKEND or an arch's name. In the `single` layout they are one wheel."""
    origin: str
    """What put it there, in the user's words."""
    kind: Kind = "file"


class Tree(Struct):
    package: str | None
    """The package that gets the loader."""
    backend: str
    split: bool
    entries: dict[str, Entry] = field(default_factory=dict)
    moved: dict[str, str] = field(default_factory=dict)
    """For each path in a backend's or an arch's folder, the path that it stands for."""
    warnings: list[str] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)
    """Modules in the packages that look like the result of an in-place build."""

    @property
    def backend_folder(self) -> str:
        return f"{self.package}/_backends/{folder_of(self.backend)}"

    def place(self, path: str, owner: str) -> str:
        """Return where a path lies. In `split`, backends and archs keep to their own folders."""
        if not self.split or owner == FRONT:
            return path
        top, _, rest = path.partition("/")
        folder = (
            self.backend_folder if owner == BACKEND else f"{self.backend_folder}/{folder_of(owner)}"
        )
        return f"{folder}/{rest}" if top == self.package else f"{folder}/{_ELSEWHERE}/{path}"

    def add(self, path: str, entry: Entry, *, move: bool = False, replace: bool = False) -> str:
        """Add a file and return its path. With `move`, that is in its owner's folder."""
        path = posixpath.normpath(path)
        if path == "." or path.startswith("/") or ".." in path.split("/"):
            raise ConfigError(
                f"{entry.origin} puts a file at {path}, which is outside the wheel",
                hint="give a path relative to the wheel's root, such as `acme/data/`",
            )
        where = self.place(path, entry.owner) if move else path
        if where != path:
            if path in (f"{self.package}/__init__.py", f"{self.package}/_native.py"):
                raise ConfigError(
                    f"{entry.origin} replaces {path}, which the front wheel owns",
                    hint="move what differs into another module, or use the `single` layout",
                )
            self.moved[where] = path
        earlier = self.entries.get(where)
        if earlier:
            apart = self.split and earlier.owner != entry.owner
            if apart or not (replace or _same(earlier.source, entry.source)):
                raise BuildError(
                    f"two {'wheels would own' if apart else 'files would lie at'} {where}",
                    details=[self._describe(each) for each in (earlier, entry)],
                    hint="rename one of them, or leave it out",
                )
        self.entries[where] = entry
        return where

    def _describe(self, entry: Entry) -> str:
        wheel = entry.owner if entry.owner in (FRONT, BACKEND) else f"the {entry.owner} wheel"
        source = f" ({entry.source})" if isinstance(entry.source, Path) else ""
        return f"{entry.origin}{source}{f', in {wheel}' if self.split else ''}"


def _same(one: Path | bytes, other: Path | bytes) -> bool:
    if isinstance(one, Path) and isinstance(other, Path) and one != other:
        return filecmp.cmp(one, other, shallow=False)
    return one == other
