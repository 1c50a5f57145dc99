"""Makes a project's import names come from one folder, whatever else is on `sys.path`."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class _ExactLoader(SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, int]:
        # Bytecode is checked against whole seconds, which would miss a quick second edit.
        found = os.stat(path)
        return {"mtime": found.st_ctime_ns & 0xFFFFFFFF, "size": found.st_size}


class _Finder:
    def __init__(self, folder: str, sources: dict[str, list[str]]) -> None:
        self._folder = folder
        self._sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        top, *inner = name.split(".")
        if top not in self._sources:
            return None
        if not os.path.isdir(self._folder):
            raise ImportError(
                f"{top} is an editable install whose build is gone from {self._folder}; "
                "install it again"
            )
        own = os.path.join(self._folder, *[top, *inner][:-1])
        if path is not None and own not in path:
            return None
        spec = PathFinder.find_spec(name, [own])
        if spec is None and inner:
            # A module that was added since the last build. An old in-place binary does not count.
            folders = [os.path.join(source, *inner[:-1]) for source in self._sources[top]]
            spec = PathFinder.find_spec(name, folders)
            if spec is None or spec.origin is None or spec.origin.endswith(".py"):
                return spec
            return None
        if spec is None or spec.origin is None:
            return None  # A namespace package has parts elsewhere too.
        if isinstance(spec.loader, SourceFileLoader) and self._sources[top]:
            spec.loader = _ExactLoader(name, spec.origin)
        return spec


def install(folder: str, sources: dict[str, list[str]]) -> None:
    """`sources` has each top-level name, with the source folders where new modules may appear."""
    sys.meta_path.insert(0, _Finder(folder, sources))
