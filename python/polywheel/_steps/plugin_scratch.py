"""Keeps a plugin's intermediate files only while make and ninja can be trusted with them.

Those tools go by timestamps, and their caches name programs by path. So the files are dropped
when a setting, a tool or the environment changes, a file comes or goes, an edit carries an old
timestamp, or the last run did not finish.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._config.model import PluginTable
from polywheel._plan import build_files
from polywheel._plan.model import PluginRun, Target
from polywheel._steps.removal import is_inside


@dataclass(frozen=True)
class _LastRun:
    setup: str
    sources: dict[str, str]
    finished_ns: int


@dataclass(frozen=True)
class _Trees:
    """CMake build trees that the script made in the project, and the run that last used them."""

    folders: list[str]
    user: str


class Scratch:
    def __init__(self, ctx: Context, target: Target, run: PluginRun, table: PluginTable) -> None:
        self._ctx = ctx
        self._project = target.project
        self._environment = target.environment
        self._table = table
        self._folder = Path(run.variables["POLYWHEEL_PLUGIN_WORK"])
        self._record = self._folder.with_name("last-run.json")
        self._trees_record = target.project.work / "plugin-trees.json"

    @contextlib.contextmanager
    def used(self, setup: str, sources: dict[str, str]) -> Iterator[None]:
        setup = state.key_of(setup, self._environment.python, self._environment.identity)
        last = state.load(self._ctx, self._record, _LastRun)
        self._record.unlink(missing_ok=True)
        trusted = last is not None and last.setup == setup and self._only_new_edits(last, sources)
        trusted = trusted and self._folder.is_dir()
        if not trusted:
            files.fresh_folder(self._folder)
        trees = state.load(self._ctx, self._trees_record, _Trees) or _Trees([], "")
        if not trusted or trees.user != str(self._folder):
            self._reset(trees.folders)
        before = self._caches()
        try:
            yield
        finally:
            written = [tree for tree, seen in self._caches().items() if before.get(tree) != seen]
            folders = sorted({*trees.folders, *written})
            state.save(self._trees_record, _Trees(folders, str(self._folder)))
        state.save(self._record, _LastRun(setup, dict(sources), time.time_ns()))

    def _only_new_edits(self, last: _LastRun, sources: dict[str, str]) -> bool:
        edited = [name for name, digest in sources.items() if last.sources.get(name) != digest]
        return last.sources.keys() == sources.keys() and all(
            os.stat(self._project.root / name).st_mtime_ns > last.finished_ns for name in edited
        )

    def _caches(self) -> dict[str, object]:
        _, trees = build_files.listing(self._ctx, self._project, self._table)
        return {t: state.signature(self._project.root / t / "CMakeCache.txt") for t in trees}

    def _reset(self, trees: list[str]) -> None:
        for tree in trees:
            for name in ("CMakeCache.txt", "CMakeFiles"):
                if is_inside(self._project, path := self._project.root / tree / name):
                    files.remove(path)
