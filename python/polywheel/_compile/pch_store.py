"""The user's store of precompiled headers, which is kept under a size cap."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.locks import locked

_DEFAULT_CAP_MB = 5000


def area(ctx: Context) -> Path:
    return ctx.store / "pch"


def cap(ctx: Context) -> int:
    return (ctx.count("POLYWHEEL_PCH_MAX_MB") or _DEFAULT_CAP_MB) * 1_000_000


@contextlib.contextmanager
def using(ctx: Context, name: str) -> Iterator[Path]:
    """Yield an entry's folder, marked as just used and safe from removal meanwhile."""
    folder = area(ctx) / name
    with locked(ctx, folder.with_name(f"{name}.lock"), "a precompiled header", shared=True):
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        yield folder


def trim(ctx: Context) -> None:
    """Remove the entries used longest ago until the rest fit. One that is in use stays."""
    entries = []
    for folder in filter(Path.is_dir, area(ctx).iterdir()):
        with contextlib.suppress(FileNotFoundError):  # Another build is trimming too.
            size = sum(path.stat().st_size for path in folder.iterdir())
            entries.append((folder.stat().st_mtime_ns, size, folder))
    excess = sum(size for _, size, _ in entries) - cap(ctx)
    for _, size, folder in sorted(entries):
        with folder.with_name(f"{folder.name}.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            for leftover in folder.glob("*.partial"):
                leftover.unlink()
            if excess > 0:
                files.remove(folder)
                excess -= size
