"""Keeps a folder of symbolic links, which lays sources and binaries out as a wheel would."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from polywheel._base import files


def sync(folder: Path, wanted: Mapping[str, Path]) -> int:
    """Make the folder hold exactly these links, by relative path. Return how many changed."""
    missing = {f"{folder}/{name}": os.fspath(target) for name, target in wanted.items()}
    holders = map(Path, set(map(os.path.dirname, missing)))
    needed = {str(parent) for holder in holders for parent in (holder, *holder.parents)}
    changed = set()
    folder.mkdir(parents=True, exist_ok=True)
    for parent, folders, names in os.walk(folder):
        for name in (*folders, *names):
            path = f"{parent}/{name}"
            if os.path.islink(path) and os.readlink(path) == missing.get(path):
                del missing[path]
            elif name not in folders or os.path.islink(path):
                os.unlink(path)
                changed.add(path)
            elif path not in needed and name != "__pycache__":
                # Even an empty folder could be imported, as a namespace package.
                files.remove(Path(path))
                changed.add(path)
        folders[:] = [name for name in folders if f"{parent}/{name}" in needed]
    for path, target in missing.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(target, path)
    return len(changed | set(missing))
