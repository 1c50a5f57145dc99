"""Everything that a target installs, and which of its wheels owns each path."""

from __future__ import annotations

import filecmp
import posixpath
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from polywheel._base.errors import BuildError, ConfigError
from polywheel._runtime.choice import folder_of

FRONT = "the front wheel"
BACKEND = "the backend wheel"
# Within a backend's or an arch's folder, it holds what belongs outside the main package.
_OUTSIDE_PACKAGE = "_top"


class ShippedFile(Struct, frozen=True, kw_only=True):
    """One file of a wheel."""

    source: Path | bytes
    owner: str
    """FRONT, BACKEND or an arch's name. In the `single` layout they are all one wheel."""
    origin: str
    """What put it there, in the user's words."""
    kind: Literal["file", "module", "kernels", "plugin", "device"] = "file"

    @property
    def is_of_arch(self) -> bool:
        return self.owner not in (FRONT, BACKEND)


class Contents(Struct, kw_only=True):
    """The files of all the wheels of a layout. Collecting lists them and staging completes them."""

    package: str | None
    """The package that gets the loader."""
    backend: str
    is_split: bool
    files: dict[str, ShippedFile] = field(default_factory=dict)
    """By path in the wheel."""
    moved: dict[str, str] = field(default_factory=dict)
    """For each path in a backend's or an arch's folder, the path that it stands for."""
    warnings: list[str] = field(default_factory=list)
    """Kept until staging, so that a build with no change does not repeat them."""
    left_out: list[Path] = field(default_factory=list)
    """Modules in the packages that look like the result of an in-place build."""

    @property
    def backend_folder(self) -> str:
        return f"{self.package}/_backends/{folder_of(self.backend)}"

    def sources(self, owner: str | None = None) -> dict[str, Path | bytes]:
        """Return the source for each path, or for each path of one owner."""
        return {
            path: file.source
            for path, file in self.files.items()
            if owner is None or file.owner == owner
        }

    def file_on_disk(self, path: str) -> Path:
        """Return the source for a path that is known not to be generated text."""
        source = self.files[path].source
        assert isinstance(source, Path)
        return source

    def paths_at_risk(self) -> list[str]:
        """Return the paths of this backend's wheels that another backend's could own as well."""
        if not self.is_split:
            return []
        own_folder = f"{self.backend_folder}/"
        paths = []
        for path, file in self.files.items():
            if file.owner != FRONT and not path.startswith(own_folder):
                paths.append(path)
        return paths

    def place(self, path: str, owner: str) -> str:
        """Return where a path lies. In `split`, backends and archs keep to their own folders."""
        if not self.is_split or owner == FRONT:
            return path
        folder = self.backend_folder
        if owner != BACKEND:
            folder += f"/{folder_of(owner)}"
        top, _, rest = path.partition("/")
        if top == self.package:
            return f"{folder}/{rest}"
        return f"{folder}/{_OUTSIDE_PACKAGE}/{path}"

    def add(
        self, path: str, file: ShippedFile, *, move: bool = False, replace: bool = False
    ) -> str:
        """Add a file, and return the path that it got.

        With `move` it goes to its owner's folder. With `replace` it may take the place of another
        file of the same wheel.
        """
        path = posixpath.normpath(path)
        if path == "." or path.startswith("/") or ".." in path.split("/"):
            raise ConfigError(
                f"{file.origin} puts a file at {path}, which is outside the wheel",
                hint="give a path relative to the wheel's root, such as `acme/data/`",
            )
        final_path = self.place(path, file.owner) if move else path
        if final_path != path:
            # These two run before the loader has chosen a backend.
            if path in (f"{self.package}/__init__.py", f"{self.package}/_native.py"):
                raise ConfigError(
                    f"{file.origin} replaces {path}, which the front wheel owns",
                    hint="move what differs into another module, or use the `single` layout",
                )
            self.moved[final_path] = path
        if final_path in self.files:
            self._check_may_replace(final_path, file, replace)
        self.files[final_path] = file
        return final_path

    def _check_may_replace(self, path: str, file: ShippedFile, replace: bool) -> None:
        """Refuse a second file at a path, unless it is the same or is meant to win."""
        earlier = self.files[path]
        if self.is_split and earlier.owner != file.owner:
            problem = f"two wheels would own {path}"
        elif replace or _have_same_content(earlier.source, file.source):
            return
        else:
            problem = f"two files would lie at {path}"
        raise BuildError(
            problem,
            details=[self._describe(earlier), self._describe(file)],
            hint="rename one of them, or leave it out",
        )

    def _describe(self, file: ShippedFile) -> str:
        """Say where a file came from, and in `split` which wheel has it."""
        text = file.origin
        if isinstance(file.source, Path):
            text += f" ({file.source})"
        if not self.is_split:
            return text
        if file.is_of_arch:
            return f"{text}, in the {file.owner} wheel"
        return f"{text}, in {file.owner}"


def _have_same_content(first: Path | bytes, second: Path | bytes) -> bool:
    if first == second:
        return True
    if isinstance(first, Path) and isinstance(second, Path):
        return filecmp.cmp(first, second, shallow=False)
    return False
