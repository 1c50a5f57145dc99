"""Keeps a folder of symlinks, which lays sources and binaries out as a wheel would."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from polywheel._base import files


def sync(folder: Path, wanted: Mapping[str, Path]) -> int:
    """Make `folder` hold exactly the `wanted` symlinks. Return how many paths changed.

    `wanted` maps a path relative to `folder` to the symlink's target.
    """
    # Paths are strings here, because a project may have thousands and `Path` is slow.
    missing = {f"{folder}/{name}": os.fspath(target) for name, target in wanted.items()}
    needed_folders = _folders_above(missing)
    removed = set()

    folder.mkdir(parents=True, exist_ok=True)
    for parent, subfolders, file_names in os.walk(folder):
        for name in (*subfolders, *file_names):
            path = f"{parent}/{name}"
            is_symlink = os.path.islink(path)
            if is_symlink and os.readlink(path) == missing.get(path):
                del missing[path]  # This symlink is already correct.
            elif is_symlink or name not in subfolders:  # A wrong symlink, or a regular file.
                os.unlink(path)
                removed.add(path)
            elif path not in needed_folders and name != "__pycache__":
                # Even an empty folder could be imported, as a namespace package.
                files.remove(Path(path))
                removed.add(path)
        # Editing the list in place tells `os.walk` to descend only into these.
        subfolders[:] = [name for name in subfolders if f"{parent}/{name}" in needed_folders]

    for path, target in missing.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(target, path)
    # A symlink that got another target was removed and made again, and counts once.
    return len(removed | set(missing))


def _folders_above(paths: Iterable[str]) -> set[str]:
    """Return every folder that holds one of these paths, at any depth."""
    folders = set()
    parents = {os.path.dirname(path) for path in paths}
    for parent in parents:
        folders.add(str(Path(parent)))
        folders.update(str(ancestor) for ancestor in Path(parent).parents)
    return folders
