"""The parts of the `cache.*` tasks that are specific to toolchains and downloads."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import store_inventory
from polywheel._base.context import Context
from polywheel._base.freshness import sha256
from polywheel._base.store_inventory import Item
from polywheel._config.model import Project
from polywheel._toolchains import checksums, stored
from polywheel._toolchains.lock import lockfile, pins
from polywheel._toolchains.model import Pin


def with_toolchain_name(item: Item) -> Item:
    """Name a toolchain's item `NAME (PLATFORM)`, and return any other item unchanged."""
    entry = _entry_of(item)
    if entry is None:
        return item
    return replace(item, name=f"{entry.name} ({entry.platform})")


def still_needed(
    ctx: Context, project: Project | None, items: Sequence[Item], recently_used: set[Path]
) -> set[Path]:
    """Return the paths that pruning must keep, however old they are.

    These are the toolchains that were recently used or that the project's lock pins, and the lock's
    downloads. A toolchain that is kept also keeps its downloads, which are needed to repair or
    bundle it.
    """
    locked_downloads: set[str] = set()
    if project:
        for pin in lockfile.read(pins.lock_path(ctx, project)):
            locked_downloads.update(pin.downloads)
    paths = set()
    downloads = set(locked_downloads)
    for item in items:
        entry = _entry_of(item)
        if entry is None or item.unfinished:
            continue
        if item.path in recently_used or locked_downloads.issuperset(entry.downloads):
            paths.add(item.path)
            downloads.update(entry.downloads)
    for name in downloads:
        paths.add(stored.download_path(ctx, name))
    return paths


def forget_removed_bundles(ctx: Context) -> None:
    """Drop imported pins whose downloads are gone, so those toolchains are resolved again."""

    def still_stored(imported: list[Pin]) -> list[Pin]:
        return [pin for pin in imported if stored.has_downloads(ctx, pin)]

    path = pins.bundles_lock_path(ctx)
    if path.exists():
        pins.edit(ctx, path, still_stored)


def damage(ctx: Context) -> Iterator[tuple[Item, list[str]]]:
    """Verify every toolchain and download. Yield `(item, faults)`, with no faults if intact."""
    for item in store_inventory.items_of(ctx, stored.TOOLCHAINS):
        if not item.unfinished:
            yield with_toolchain_name(item), _toolchain_faults(item.path)
    for item in store_inventory.items_of(ctx, stored.DOWNLOADS):
        if not item.unfinished:
            yield item, _download_faults(item.path)


def _entry_of(item: Item) -> stored.Entry | None:
    """Return an item's record if it is a toolchain."""
    if item.area != stored.TOOLCHAINS:
        return None
    return stored.read_entry(item.path)


def _toolchain_faults(folder: Path) -> list[str]:
    """Return what is wrong with a stored toolchain's record or files."""
    if stored.read_entry(folder) is None:
        return ["its record is missing or damaged"]
    return checksums.differences(folder)


def _download_faults(path: Path) -> list[str]:
    """Check a download against its name, which is its SHA-256 or a git commit."""
    if path.name.startswith("git-"):
        # A commit does not give the digest of its archive, so rely on gzip's own checksum.
        if not _is_intact_gzip(path):
            return ["it is damaged or cut short"]
    elif sha256(path) != path.name:
        return ["its SHA-256 is wrong"]
    return []


def _is_intact_gzip(path: Path) -> bool:
    """Say whether a gzip file is undamaged and not empty."""
    try:
        with gzip.open(path) as file:
            # Seeking to the end decompresses everything, and verifies gzip's checksum.
            uncompressed_size = file.seek(0, os.SEEK_END)
            return uncompressed_size > 0
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
