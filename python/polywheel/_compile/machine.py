"""How many processors and how much memory this process may use."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct


class Machine(Struct, frozen=True):
    cpus: int
    memory: int
    """Bytes that can be had without swapping or meeting a cgroup's limit."""


def measure(top: Path = Path("/"), cpus: int | None = None) -> Machine:
    """Read /proc and the cgroups, of either version, under `top`."""
    cpus = cpus or len(os.sched_getaffinity(0))
    available = _field(top / "proc/meminfo", "MemAvailable:") * 1024
    memory = available or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _groups(top, "cpu"):
        quota = _numbers(group / "cpu.max")
        quota = quota or _numbers(group / "cpu.cfs_quota_us") + _numbers(
            group / "cpu.cfs_period_us"
        )
        if len(quota) == 2 and quota[1]:
            cpus = min(cpus, math.ceil(quota[0] / quota[1]))
    for group in _groups(top, "memory"):
        names = ("memory.max", "memory.high", "memory.limit_in_bytes")
        limits = [limit for name in names for limit in _numbers(group / name)]
        used = sum(_numbers(group / "memory.current") + _numbers(group / "memory.usage_in_bytes"))
        # The kernel gives cached files up before it kills anything.
        cached = sum(
            _field(group / "memory.stat", f"total_{name}") or _field(group / "memory.stat", name)
            for name in ("inactive_file", "active_file")
        )
        if limits:
            memory = min(memory, max(0, min(limits) - max(0, used - cached)))
    return Machine(max(1, cpus), memory)


def _groups(top: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and those above it, as a limit on any of them binds."""
    for line in _text(top / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # In a container the mount's top is the group itself, and the rest do not exist.
            mount = top / "sys/fs/cgroup" / (controller if controllers else "")
            parts = Path(path).parts[1:]
            yield from (mount.joinpath(*parts[:depth]) for depth in range(len(parts) + 1))


def _text(path: Path) -> str:
    return path.read_text() if os.access(path, os.R_OK) else ""


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _field(path: Path, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", _text(path), re.MULTILINE)
    return int(found[1]) if found else 0
