"""Lists, checks and removes what the store holds, and nothing that polywheel did not put there."""

from __future__ import annotations

import contextlib
import fcntl
import gzip
import os
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.freshness import sha256
from polywheel._config.model import Project
from polywheel._toolchains import checksums, lockfile, pins, stored

_KEYED = r"([\w.+]+-)*[0-9a-f]{20}(-[0-9a-f]{8}|\.json)?"
_AREAS = {
    "toolchains": "[0-9a-f]{32}|[0-9a-f]{20}(?=.partial)",
    "downloads": r"[0-9a-f]{64}|git-[0-9a-f]{40,64}|[0-9a-f]{20}(?=\.)",
    **dict.fromkeys(("envs", "headers", "pch", "dropin", "facts"), _KEYED),
}
_UNFINISHED = (".partial", ".version")
_ABANDONED_AFTER = 600
# Other programs lay these out, so their names prove nothing.
_WHOLE = ("uv", "pycache", "repodata", "wheelhouse")
_ALSO_OURS = ("locks", lockfile.NAME, "imported.lock")


class Item(Struct, frozen=True):
    area: str
    name: str
    path: Path
    size: int
    used: float

    @property
    def unfinished(self) -> bool:
        return self.path.suffix in _UNFINISHED


def items(ctx: Context) -> list[Item]:
    found = [_item(area, path) for area in _AREAS for path in _entries(ctx, area)]
    whole = [ctx.store / name for name in _WHOLE if _is_folder(ctx.store / name)]
    strangers = set(os.listdir(ctx.store) if whole else ()) - {*_AREAS, *_WHOLE, *_ALSO_OURS}
    if strangers or (whole and not any((ctx.store / area).is_dir() for area in _AREAS)):
        ctx.report.note(
            f"{ctx.store} is not polywheel's alone, so these are left out: "
            + ", ".join(path.name for path in whole)
        )
        return found
    return found + [_item(path.name, path) for path in whole]


def unused(ctx: Context, project: Project | None, days: float) -> list[Item]:
    """Return leftovers and what has gone unused, less all that the project's lock names."""
    locked = lockfile.read(pins.in_force(ctx, project)) if project else []
    protected = {name for pin in locked for name in pin.downloads}
    everything, oldest = items(ctx), time.time() - days * 86400
    kept = {item.path for item in everything if item.used > oldest and not item.unfinished}
    needed = set(protected)
    for item in everything:
        entry = stored.read_entry(item.path) if item.area == "toolchains" else None
        if entry and not item.unfinished and (item.path in kept or protected >= {*entry.downloads}):
            kept.add(item.path)
            needed.update(entry.downloads)
    kept.update(stored.download_path(ctx, name) for name in needed)
    return [item for item in everything if item.path not in kept]


def remove(ctx: Context, doomed: Sequence[Item]) -> list[Item]:
    """Remove items, and return those that went. One that another process holds stays."""
    removed = []
    for item in doomed:
        with _unless_busy(item) as free:
            if not free:
                ctx.report.note(f"{item.path} is in use, so it stays")
                continue
            if item.area in _WHOLE:
                files.remove(item.path)
            else:
                stored.discard(item.path)
        removed.append(item)
    _forget_bundled(ctx)
    return removed


def damage(ctx: Context) -> Iterator[tuple[Item, list[str]]]:
    """Read every toolchain and download, and yield each with what is wrong with it."""
    for area in ("toolchains", "downloads"):
        for item in (_item(area, path) for path in _entries(ctx, area)):
            if item.unfinished:
                continue
            if item.path.name.startswith("git-"):
                yield item, _snapshot_damage(item.path)
            elif area == "downloads":
                yield item, ["its SHA-256 is wrong"] * (sha256(item.path) != item.path.name)
            elif stored.read_entry(item.path) is None:
                yield item, ["its record is missing or damaged"]
            else:
                yield item, checksums.differences(item.path)


def _snapshot_damage(path: Path) -> list[str]:
    """A checkout has no SHA-256 of its own, so gzip's checksum has to serve."""
    with contextlib.suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as file:
        if file.seek(0, os.SEEK_END):
            return []
    return ["it is damaged or cut short"]


def _forget_bundled(ctx: Context) -> None:
    """A bundle's pins outrank asking a registry only for as long as its files are here."""
    if pins.of_bundles(ctx).exists():
        pins.edit(ctx, pins.of_bundles(ctx), lambda old: [p for p in old if stored.holds(ctx, p)])


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _entries(ctx: Context, area: str) -> list[Path]:
    folder = ctx.store / area
    ours = re.compile(rf"(?:{_AREAS[area]}|\.[0-9a-f]{{12}}(?=\.partial))(\.partial|\.version)?")
    paths = sorted(folder.iterdir()) if _is_folder(folder) else []
    return [path for path in paths if ours.fullmatch(path.name) and not path.is_symlink()]


def _item(area: str, path: Path) -> Item:
    """Describe an entry. Other processes may be changing it meanwhile."""
    size, used = 0, 0.0
    inside = (Path(top, name) for top, _, names in os.walk(path) for name in names)
    for file in (path, *inside):
        with contextlib.suppress(FileNotFoundError):
            status = file.lstat()
            size += status.st_size
            # Nothing marks the use of these, but the system notes once a day that they were read.
            if area not in ("toolchains", "downloads") and not file.is_dir():
                used = max(used, status.st_atime)
            if file == path or file.parent == path:
                used = max(used, status.st_mtime)
    entry = stored.read_entry(path) if area == "toolchains" else None
    name = f"{entry.name} ({entry.platform})" if entry else path.name
    return Item(area, name, path, size, used)


@contextlib.contextmanager
def _unless_busy(item: Item) -> Iterator[bool]:
    path = item.path.with_suffix("") if item.unfinished else item.path
    lock = stored.lock_of(path)
    if not lock.is_file():
        # A scratch file of `files.replacing` has no lock, so only its age says that it is left.
        yield not path.name.startswith(".") or time.time() - item.used > _ABANDONED_AFTER
        return
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            free = True
        except BlockingIOError:
            free = False
        yield free
