"""Lists and removes what the store holds, for the `cache.*` tasks.

The user chooses the store's folder, so it may hold other people's files too. Only paths that
match `store.AREAS` count as entries, and no symlink is followed.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from polywheel._base import files, store
from polywheel._base.context import Context

# A `.version` file says which version of a remote file a `.partial` download belongs to.
_UNFINISHED_SUFFIXES = (store.PARTIAL, ".version")
# The temporary file of `files.replacing`, which can be left in any area.
_TEMPORARY_FILE = r"\.[0-9a-f]{12}(?=\.partial)"
_ABANDONED_AFTER_SECONDS = 600
_SECONDS_PER_DAY = 86400
# `cache.verify` reads every file of these areas, so their access times do not show use.
_IGNORE_ACCESS_TIMES = ("toolchains", "downloads")


class Item(Struct, frozen=True):
    """An entry, or a whole one of `store.OPAQUE_AREAS`. `cache.list --json` prints these fields."""

    area: str
    name: str
    path: Path
    size: int
    used: float
    """The time of the last use, in seconds since the epoch."""

    @property
    def unfinished(self) -> bool:
        """Whether a process is still making the item, or died while it did."""
        return self.path.suffix in _UNFINISHED_SUFFIXES


def items(ctx: Context) -> list[Item]:
    """List everything in the store that polywheel may remove."""
    listed = []
    for area in store.AREAS:
        listed += items_of(ctx, area)
    for folder in _removable_opaque_areas(ctx):
        listed.append(_measure(folder.name, folder))
    return listed


def items_of(ctx: Context, area: str) -> list[Item]:
    """List the entries of one area, unfinished ones included."""
    folder = store.top_level(ctx, area)
    if not _is_real_folder(folder):
        return []
    entry_name = re.compile(rf"(?:{store.AREAS[area]}|{_TEMPORARY_FILE})(\.partial|\.version)?")
    listed = []
    for path in sorted(folder.iterdir()):
        if entry_name.fullmatch(path.name) and not path.is_symlink():
            listed.append(_measure(area, path))
    return listed


def recently_used(listed: Sequence[Item], days: float) -> set[Path]:
    """Return the paths of the finished items that were used within the last `days`."""
    oldest = time.time() - days * _SECONDS_PER_DAY
    return {item.path for item in listed if item.used > oldest and not item.unfinished}


def remove(ctx: Context, unwanted: Sequence[Item]) -> list[Item]:
    """Remove items, and return the ones removed. An item that another process holds is kept."""
    removed = []
    for item in unwanted:
        with _if_idle(item) as idle:
            if not idle:
                ctx.report.note(f"{item.path} is in use, so it stays")
                continue
            if item.area in store.OPAQUE_AREAS:
                files.remove(item.path)
            else:
                store.evict(item.path)
        removed.append(item)
    return removed


def _removable_opaque_areas(ctx: Context) -> list[Path]:
    """Return the opaque areas, unless the store's folder seems to be shared with other programs.

    A folder named `uv` could belong to anyone. It counts as polywheel's only if the store has a
    regular area and no unknown files.
    """
    candidates = [store.top_level(ctx, name) for name in store.OPAQUE_AREAS]
    folders = [path for path in candidates if _is_real_folder(path)]
    if not folders:
        return []
    expected = {*store.AREAS, *store.OPAQUE_AREAS}
    expected |= {store.NAMED_LOCKS, store.FIRST_FETCH_PINS, store.BUNDLE_PINS}
    has_foreign_files = not expected.issuperset(os.listdir(ctx.store))
    has_an_area = any(store.top_level(ctx, area).is_dir() for area in store.AREAS)
    if has_foreign_files or not has_an_area:
        names = ", ".join(path.name for path in folders)
        ctx.report.note(f"{ctx.store} is not polywheel's alone, so these are left out: {names}")
        return []
    return folders


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _measure(area: str, path: Path) -> Item:
    """Find the size and the last use of an entry."""
    size = 0
    used = 0.0
    for file in _with_all_files(path):
        try:
            status = file.lstat()
        except FileNotFoundError:  # Other processes may be changing the entry.
            continue
        size += status.st_size
        # Not every use updates the mtime, but Linux updates the atime of a read file once a day.
        if area not in _IGNORE_ACCESS_TIMES and not file.is_dir():
            used = max(used, status.st_atime)
        # A use updates the mtime of the entry or of a file directly inside it. Deeper files may
        # have mtimes that came from an archive.
        if file == path or file.parent == path:
            used = max(used, status.st_mtime)
    return Item(area=area, name=path.name, path=path, size=size, used=used)


def _with_all_files(path: Path) -> Iterator[Path]:
    """Yield a path and, if it is a folder, every file below it."""
    yield path
    for folder, _, names in os.walk(path):
        for name in names:
            yield Path(folder, name)


def _if_idle(item: Item) -> contextlib.AbstractContextManager[bool]:
    """Lock an item if no other process holds it, and yield whether that succeeded."""
    if item.path.name.startswith("."):
        # A temporary file of `files.replacing` has no lock, so it counts as idle once it is old.
        return contextlib.nullcontext(time.time() - item.used > _ABANDONED_AFTER_SECONDS)
    if item.unfinished:
        # `ENTRY.partial` and `ENTRY.version` are guarded by the lock of `ENTRY`.
        return store.if_idle(item.path.with_suffix(""))
    return store.if_idle(item.path)
