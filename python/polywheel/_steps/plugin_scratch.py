"""Keeps a plugin's intermediate files only while make and ninja can be trusted with them.

Those tools go by timestamps, and their caches name programs by path. So the files are dropped
when a setting, a tool or the environment changes, a file comes or goes, an edit carries an old
timestamp, or the last run did not finish. That holds for those that a script keeps in the project.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._config.model import PluginTable, Project
from polywheel._plan import build_files
from polywheel._plan.model import PluginRun, Target
from polywheel._steps.removal import is_inside

_CACHE = "CMakeCache.txt"
_IN_PROJECT = "plugin-intermediates.json"
_DEEPEST_TREE = 3


class _LastRun(Struct, frozen=True):
    setup: str
    sources: dict[str, str]
    finished_ns: int


class _Written(Struct, frozen=True):
    """The intermediate files that the script left in the project, and the run that used them."""

    mtimes: dict[str, int]
    user: str


def own_files(ctx: Context, project: Project) -> set[str]:
    """Return the intermediate files in the project that are as the script left them."""
    mtimes = _written(ctx, project).mtimes
    return {name for name, mtime in mtimes.items() if _mtime(project.root / name) == mtime}


def _written(ctx: Context, project: Project) -> _Written:
    return state.load(ctx, project.work / _IN_PROJECT, _Written) or _Written({}, "")


def _mtime(path: Path) -> int:
    seen = state.signature(path)
    return seen[1] if seen else 0


class Scratch:
    def __init__(self, ctx: Context, target: Target, run: PluginRun, table: PluginTable) -> None:
        self._ctx = ctx
        self._project = target.project
        self._environment = target.environment
        self._table = table
        self._outputs = {path.name for path in run.outputs}
        self._folder = Path(run.variables["POLYWHEEL_PLUGIN_WORK"])
        self._record = self._folder.with_name("last-run.json")

    @contextlib.contextmanager
    def used(self, setup: str, sources: dict[str, str]) -> Iterator[bool]:
        """Surround a run of the script. Yield whether files of the last one were kept."""
        ctx, project = self._ctx, self._project
        setup = state.key_of(setup, self._environment.python, self._environment.identity)
        last = state.load(ctx, self._record, _LastRun)
        self.distrust()
        trusted = last is not None and last.setup == setup and self._only_new_edits(last, sources)
        trusted = trusted and self._folder.is_dir()
        if not trusted:
            files.fresh_folder(self._folder)
        earlier, own = _written(ctx, project), own_files(ctx, project)
        own |= {name for name in earlier.mtimes if name.endswith(_CACHE)}
        if not trusted or earlier.user != str(self._folder):
            self._reset(own)
        before = self._intermediates()
        self._folder.touch()  # The file system's own clock, which is the one that stamps a file.
        began = _mtime(self._folder)
        try:
            yield trusted
        finally:
            # A file that the script only unpacked keeps its old timestamp, and is a vendor's.
            mtimes = {
                name: mtime
                for name, mtime in self._intermediates().items()
                if name in own or (mtime != before.get(name) and mtime >= began)
            }
            state.save(project.work / _IN_PROJECT, _Written(mtimes, str(self._folder)))
        state.save(self._record, _LastRun(setup, dict(sources), time.time_ns()))

    def distrust(self) -> None:
        self._record.unlink(missing_ok=True)

    def _only_new_edits(self, last: _LastRun, sources: dict[str, str]) -> bool:
        edited = [name for name, digest in sources.items() if last.sources.get(name) != digest]
        return last.sources.keys() == sources.keys() and all(
            _mtime(self._project.root / name) > last.finished_ns for name in edited
        )

    def _intermediates(self) -> dict[str, int]:
        """Return the project's CMake caches and the plugin's objects, with their timestamps."""
        root = self._project.root
        names, trees = build_files.listing(self._ctx, self._project, self._table)
        found = [n for n in names if n.endswith(".o") or os.path.basename(n) in self._outputs]
        found += [os.path.join(tree, _CACHE) for tree in trees]
        for depth in range(1, _DEEPEST_TREE + 1):
            found += [str(path.relative_to(root)) for path in root.glob("*/" * depth + _CACHE)]
        return {n: _mtime(root / n) for n in found if is_inside(self._project, root / n)}

    def _reset(self, own: set[str]) -> None:
        script = build_files.script_path(self._ctx, self._project, self._table)
        words = re.findall(r"[\w.+-]+", script.read_text(errors="replace"))
        for name in self._intermediates():
            path = self._project.root / name
            if path.name != _CACHE:
                (files.remove if name in own else _backdate)(path)
            # A tree that the script names is its own, even if someone first ran it by hand.
            elif name in own or (path.is_relative_to(script.parent) and path.parent.name in words):
                for inner in (path, *path.parent.rglob("CMakeFiles")):
                    files.remove(inner)
                for inner in path.parent.rglob("*.o"):
                    _backdate(inner)


def _backdate(path: Path) -> None:
    """Have make build a file again if it knows how. Removing it could lose a vendor's."""
    if os.geteuid() in (0, path.lstat().st_uid) and os.access(path, os.W_OK):
        os.utime(path, (1, 1), follow_symlinks=False)
