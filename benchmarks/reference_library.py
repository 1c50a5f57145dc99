"""A copy of polywheel-ops that a benchmark may build and edit."""

from __future__ import annotations

import shutil
from pathlib import Path

from benchmarks.measure import REPO

_FOLDERS = ("csrc", "plugin", "python/polywheel_ops", "tests/ops")
_FILES = ("pyproject.toml", "README.md", "LICENSE", "noxfile.py", "tasks.py")


def checkout(root: Path) -> Path:
    for folder in _FOLDERS:
        shutil.copytree(REPO / folder, root / folder)
    for name in _FILES:
        shutil.copy(REPO / name, root)
    return root
