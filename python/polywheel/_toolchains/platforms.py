"""The platforms that toolchains are fetched for, and whether a toolchain suits one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from polywheel._base.errors import ConfigError, ToolchainError
from polywheel._base.platforms import Platform
from polywheel._toolchains.model import ToolchainSpec

X86_64 = Platform("linux", "x86_64")
AARCH64 = Platform("linux", "aarch64")

FOREIGN_GLIBC = "2.28"
"""The glibc version to assume when choosing packages for a platform other than this machine's."""

_PROCESSOR_SPELLINGS = {
    X86_64: ("x86-64", "amd64", "x64", "64"),
    AARCH64: ("aarch64", "arm64"),
}
# The values of the ELF header's `e_machine`, which is two little-endian bytes at this offset.
_ELF_MACHINES = {b"\x3e\0": X86_64, b"\xb7\0": AARCH64}
_ELF_MACHINE_OFFSET = 18


def parse(text: str, origin: str) -> Platform:
    """Parse a platform's name, such as `linux-x86_64`, `amd64` or `linux/arm64`.

    `origin` is the config key or flag that held the text, for the error message.
    """
    processor = text.strip().lower().replace("_", "-").replace("/", "-").removeprefix("linux-")
    for platform, spellings in _PROCESSOR_SPELLINGS.items():
        if processor in spellings:
            return platform
    raise ConfigError(
        f"{origin} names the platform {text!r}, which is not known",
        hint=f"use {' or '.join(platform.name for platform in _PROCESSOR_SPELLINGS)}",
    )


def host_glibc() -> str | None:
    """Return this machine's glibc version, or None if its C library is not glibc."""
    try:
        description = os.confstr("CS_GNU_LIBC_VERSION") or ""  # Such as `glibc 2.35`.
    except (OSError, ValueError):
        return None
    _name, _, version = description.partition(" ")
    return version or None


def glibc_numbers(version: str) -> list[int]:
    """Return a glibc version in a form that can be compared.

    `packaging.version` would refuse a vendor's suffix, as in `2.20-2014.11`.
    """
    return [int(number) for number in re.findall(r"\d+", version)]


def of_programs(root: Path) -> tuple[str, ...]:
    """Return the platform names of the ELF files in a toolchain's top folder and its `bin`."""
    names = set()
    for path in (*root.glob("*"), *root.glob("bin/*")):
        if not path.is_file():
            continue
        with path.open("rb") as file:
            header = file.read(_ELF_MACHINE_OFFSET + 2)
        platform = _ELF_MACHINES.get(header[_ELF_MACHINE_OFFSET:])
        if header.startswith(b"\x7fELF") and platform:
            names.add(platform.name)
    return tuple(sorted(names))


def check_programs(spec: ToolchainSpec, program_platforms: Sequence[str]) -> None:
    """Reject host tools that were built for another CPU, which an archive's name may not show.

    Only an LLVM and a table with `platforms` are known to hold host tools. Any other toolchain
    may legitimately hold files for another processor, as a sysroot does.
    """
    holds_host_tools = spec.table.platforms or spec.name == "llvm"
    needed = spec.platform.name
    if holds_host_tools and program_platforms and needed not in program_platforms:
        raise ToolchainError(
            f"{spec.name} holds programs for {program_platforms[0]}, and is wanted for {needed}",
            hint=f"give [tool.polywheel.toolchains.{spec.name}.platforms.{needed}] a source",
        )
