"""The machines that toolchains are fetched for."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from polywheel._base.errors import ConfigError, ToolchainError
from polywheel._toolchains.model import Wanted

FOREIGN_GLIBC = "2.28"
"""What another machine is taken to have when packages are chosen for it."""

_SPELLINGS = {
    "linux-x86_64": ("x86-64", "amd64", "x64", "64"),
    "linux-aarch64": ("aarch64", "arm64"),
}
_ELF_MACHINES = {b"\x3e\0": "linux-x86_64", b"\xb7\0": "linux-aarch64"}


def host() -> str:
    return f"{os.uname().sysname.lower()}-{os.uname().machine}"


def named(text: str, origin: str) -> str:
    """Return a platform's usual name, given any of its spellings."""
    processor = text.strip().lower().replace("_", "-").replace("/", "-").removeprefix("linux-")
    for platform, spellings in _SPELLINGS.items():
        if processor in spellings:
            return platform
    raise ConfigError(
        f"{origin} names the platform {text!r}, which is not known",
        hint=f"use {' or '.join(_SPELLINGS)}",
    )


def glibc() -> str | None:
    """Return this machine's glibc version, or None where the C library is another."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (OSError, ValueError):
        return None


def older(version: str, other: str) -> bool:
    first, second = (tuple(map(int, re.findall(r"\d+", text))) for text in (version, other))
    return first < second


def of_programs(root: Path) -> tuple[str, ...]:
    """Return the platforms that a tree's own programs and libraries were compiled for."""
    found = set()
    for path in (*root.glob("*"), *root.glob("bin/*")):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(20)
            if head.startswith(b"\x7fELF") and head[18:] in _ELF_MACHINES:
                found.add(_ELF_MACHINES[head[18:]])
    return tuple(sorted(found))


def check_programs(wanted: Wanted, programs: Sequence[str]) -> None:
    """A name need not say what an archive runs on. Others than these may hold a device's files."""
    runs_there = wanted.table.platforms or wanted.name == "llvm"
    if runs_there and programs and wanted.platform not in programs:
        raise ToolchainError(
            f"{wanted.name} holds programs for {programs[0]}, and is wanted for {wanted.platform}",
            hint=f"give [tool.polywheel.toolchains.{wanted.name}.platforms.{wanted.platform}] "
            "a source",
        )
