"""An import finder that takes a project's modules from one folder, whatever is on `sys.path`.

polywheel copies this file into an environment, and adds a call to `install` at its end.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

# Every start of the environment's Python runs this file, so it avoids importing `typing`.
# Type checkers treat any constant with this name as True.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class _NanosecondLoader(SourceFileLoader):
    """A loader that notices every edit to a source, however soon it follows the last."""

    def path_stats(self, path: str) -> dict[str, int]:
        """Return the values by which Python tells whether cached bytecode is current."""
        # Python's default is the mtime in whole seconds, which misses two edits within one second.
        # Use the ctime in nanoseconds instead, cut to the 32 bits that a `.pyc` file stores.
        status = os.stat(path)
        return {"mtime": status.st_ctime_ns & 0xFFFFFFFF, "size": status.st_size}


class _Finder:
    """The entry in `sys.meta_path`. See `install` for its arguments."""

    def __init__(self, folder: str, sources: dict[str, list[str]]) -> None:
        self._folder = folder
        self._sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """Find one of the project's modules. None leaves the search to Python's own finders."""
        parts = name.split(".")
        top_level = parts[0]
        if top_level not in self._sources:
            return None
        if not os.path.isdir(self._folder):
            raise ImportError(
                f"{top_level} is an editable install whose build is gone from {self._folder}; "
                "install it again"
            )
        parent_folder = os.path.join(self._folder, *parts[:-1])
        if path is not None and parent_folder not in path:
            return None  # The parent package was imported from somewhere else.

        spec = PathFinder.find_spec(name, [parent_folder])
        if spec is None and len(parts) > 1:
            return self._find_in_sources(name)
        if spec is None or spec.origin is None:
            return None  # Not found, or a namespace package, which may have parts elsewhere too.
        is_editable = bool(self._sources[top_level])
        if is_editable and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _NanosecondLoader(name, spec.origin)
        return spec

    def _find_in_sources(self, name: str) -> ModuleSpec | None:
        """Find a submodule that was added to the sources since the last build."""
        top_level, *subpackages, _ = name.split(".")
        folders = [os.path.join(source, *subpackages) for source in self._sources[top_level]]
        spec = PathFinder.find_spec(name, folders)
        if spec is not None and spec.origin is not None and not spec.origin.endswith(".py"):
            return None  # A binary among the sources is left over from an in-place build.
        return spec


def install(folder: str, sources: dict[str, list[str]]) -> None:
    """Register a finder that imports the project's modules from `folder`.

    `sources` maps each top-level name to the source folders in which modules added since the last
    build are found. For an installed wheel, as opposed to an editable install, those lists are
    empty.
    """
    sys.meta_path.insert(0, _Finder(folder, sources))
