"""A toolchain, as a plan holds it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Toolchain:
    name: str
    root: Path
    identity: str
    """Changes whenever its content does."""
    origin: str
    """Where it came from, in the user's words: `the store`, `LLVM_SYSPATH`."""
    variables: dict[str, str] = field(default_factory=dict)
    """Exports that replace the caller's."""
    search_paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Folders to put first in list variables such as PATH and PYTHONPATH."""
    files: dict[str, str] = field(default_factory=dict)
    """Files to ship: a path in the wheel, and an absolute path or pattern."""
