"""Interpreters and environments, as a plan holds them."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr

from polywheel._envs.packages import framework_of, name_of


class Interpreter(Struct, frozen=True):
    executable: Path
    version: tuple[int, int, int]
    abi_tag: str
    """`cp311`, or `cp313t` when free-threaded."""
    ext_suffix: str
    include_dirs: tuple[str, ...]
    cflags: tuple[str, ...]
    """CPython's own compile flags, less `-g`."""
    site_dirs: tuple[Path, ...] = ()
    """Where it looks for packages, in order. Some may not exist."""

    @property
    def label(self) -> str:
        """`py311`, as in a target's id."""
        return "py" + self.abi_tag.removeprefix("cp")


class EnvironmentSpec(Struct, frozen=True):
    python: Interpreter
    requirements: tuple[str, ...] = ()
    index: str | None = None
    """Where the framework comes from. Other packages come from the usual places."""
    layered: bool = False
    """See the interpreter's own packages, and never replace its framework."""

    def __post_init__(self) -> None:
        names = set(map(name_of, self.requirements))
        if "paddle" in map(framework_of, names) and "setuptools" not in names:
            # Paddle imports it and does not declare it.
            force_setattr(self, "requirements", (*self.requirements, "setuptools"))


class Environment(Struct, frozen=True):
    python: Path
    bin_dirs: tuple[Path, ...]
    """Folders to put first on PATH."""
    site_dirs: tuple[Path, ...]
    """Where its packages lie, its own first."""
    identity: str
    """Changes whenever a package in it does."""
