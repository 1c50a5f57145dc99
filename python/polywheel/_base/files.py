"""Writing and removing files so that an interruption leaves nothing half done."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name beside `path`, which takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        remove(scratch)


def write(path: Path, content: str | bytes) -> bool:
    """Write a file whole, unless it already holds this. Return whether it changed."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    with contextlib.suppress(FileNotFoundError):
        if path.read_bytes() == data:
            return False
    with replacing(path) as scratch:
        scratch.write_bytes(data)
    return True


def remove(path: Path) -> None:
    """Remove a file, link or tree if it exists. A link's target is left alone."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        # Copies of read-only trees keep their modes, and such a folder cannot be emptied.
        path.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def fresh_folder(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path
