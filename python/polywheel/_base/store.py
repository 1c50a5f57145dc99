"""The store: the user's folder of things that many builds share.

The store has an *area* for each kind of thing, such as `envs` or `pch`, and each file or folder
in an area is an *entry*. Many processes use the store at once, so all of them keep three rules:

- `ENTRY.lock` guards an entry. Its maker holds the lock alone, and its users may share it.
- An entry is made as `ENTRY.partial` and then renamed, so it exists only when it is whole.
- An entry is evicted only while nobody holds its lock, and it loses its name first.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from polywheel._base import files, locks
from polywheel._base.context import Context

PARTIAL = ".partial"


def entry(ctx: Context, area: str, name: str) -> Path:
    """Return the path of an entry, whether or not it exists."""
    return ctx.store / area / name


def lock_file(path: Path) -> Path:
    """Return the lock that guards an entry and its unfinished copy."""
    return path.with_name(path.name.removesuffix(PARTIAL) + ".lock")


def locked(ctx: Context, path: Path, what: str) -> contextlib.AbstractContextManager[None]:
    """Keep other processes away from an entry. `what` names it in the message about waiting."""
    return locks.locked(ctx, lock_file(path), what)


@contextlib.contextmanager
def in_use(ctx: Context, folder: Path, what: str) -> Iterator[Path]:
    """Yield an entry's folder, marked as just used and safe from eviction meanwhile."""
    with locks.locked(ctx, lock_file(folder), what, shared=True):
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        yield folder


@contextlib.contextmanager
def temporary_folder(ctx: Context, path: Path, what: str) -> Iterator[Path]:
    """Lock an entry, and yield an empty folder in which to make it.

    The folder's name is fixed, so what a killed process left is removed by the next one.
    """
    folder = path.with_name(path.name + PARTIAL)
    with locked(ctx, path, what):
        try:
            yield files.fresh_folder(folder)
        finally:
            files.remove(folder)


def publish(ctx: Context, path: Path, what: str, fill: Callable[[Path], object]) -> Path:
    """Return an entry's folder. If it is absent, one process calls `fill` to make it."""
    if not path.is_dir():
        with temporary_folder(ctx, path, what) as folder:
            # Another process may have made it while this one waited for the lock.
            if not path.is_dir():
                fill(folder)
                folder.rename(path)
    return path


def if_idle(path: Path) -> contextlib.AbstractContextManager[bool]:
    """Lock an entry if nobody is making or using it, and yield whether that succeeded."""
    return locks.try_locked(lock_file(path))


def evict(path: Path) -> None:
    """Remove an entry. The caller holds its lock."""
    if path.is_dir() and not path.is_symlink() and path.suffix != PARTIAL:
        # Removing a tree takes time, and half of one must never be taken for the entry.
        renamed = path.with_name(path.name + PARTIAL)
        files.remove(renamed)
        path = path.rename(renamed)
    files.remove(path)
