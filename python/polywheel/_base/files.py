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
    """Yield a temporary path, which is renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A rename is atomic only within one file system, so the two paths share a folder.
    # `store_inventory` and `_wheels/manifest.py` recognise leftovers by this form of name.
    temporary = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        remove(temporary)


def write(path: Path, content: str | bytes) -> bool:
    """Write a file atomically, unless it has this content already. Return whether it changed."""
    if isinstance(content, str):
        # The text may hold file names that are not UTF-8, and they must keep their bytes.
        content = content.encode(errors="surrogateescape")
    with contextlib.suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return False
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    return True


def remove(path: Path) -> None:
    """Remove a file, symlink or folder if it exists. A symlink's target is left alone."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        # A copy of a read-only tree has read-only folders, whose files cannot be removed.
        _make_folders_writable(path)
        shutil.rmtree(path)


def _make_folders_writable(root: Path) -> None:
    """Give the owner full access to a folder and to every folder under it."""
    root.chmod(stat.S_IRWXU)
    for parent, subfolders, _ in os.walk(root):
        for name in subfolders:
            folder = Path(parent, name)
            # chmod follows symlinks, and the target may be outside `root`.
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)


def fresh_folder(path: Path) -> Path:
    """Make an empty folder in place of whatever is at `path`, and return it."""
    remove(path)
    path.mkdir(parents=True)
    return path
