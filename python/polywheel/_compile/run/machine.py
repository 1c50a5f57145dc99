"""How many processors and how much memory this process may use."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct


class Machine(Struct, frozen=True):
    """The resources that a build has."""

    cpus: int
    memory: int
    """Bytes available without swapping or exceeding a cgroup's limit."""


def measure(top: Path = Path("/"), cpus: int | None = None) -> Machine:
    """Return the available processors and memory, within the limits of cgroups v1 or v2.

    Tests pass `top`, a fake root for /proc and /sys, and `cpus`, a fake processor count.
    """
    cpus = cpus or len(os.sched_getaffinity(0))
    for group in _cgroups(top, "cpu"):
        cpu_limit = _cpu_limit(group)
        if cpu_limit is not None:
            cpus = min(cpus, cpu_limit)

    memory = _field(top / "proc/meminfo", "MemAvailable:") * 1024
    if not memory:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _cgroups(top, "memory"):
        memory_left = _memory_left(group)
        if memory_left is not None:
            memory = min(memory, memory_left)
    return Machine(cpus=max(1, cpus), memory=memory)


def _cgroups(top: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and its ancestors, whose limits all apply."""
    for line in _text(top / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2 has one hierarchy for all controllers.
            group = top / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            group = top / "sys/fs/cgroup" / controller
        else:
            continue
        # In a container, the mount's root is the process's own cgroup and the deeper folders do not
        # exist.
        yield group
        for name in Path(path).parts[1:]:
            group = group / name
            yield group


def _cpu_limit(group: Path) -> int | None:
    """Return how many processors a cgroup's quota amounts to, if it has one."""
    numbers = _numbers(group, "cpu.max")  # cgroups v2
    if not numbers:
        numbers = _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")  # cgroups v1
    if len(numbers) != 2:  # An unlimited quota is `max` or -1, which `_numbers` skips.
        return None
    quota, period = numbers
    if not period:
        return None
    return math.ceil(quota / period)


def _memory_left(group: Path) -> int | None:
    """Return the bytes that a cgroup may still take, if it has a limit."""
    limits = _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    if not limits:
        return None
    used = sum(_numbers(group, "memory.current", "memory.usage_in_bytes"))
    # The file cache counts as free, because the kernel reclaims it before it kills a process. In
    # cgroups v1, only the `total_` fields include child groups.
    statistics = group / "memory.stat"
    for name in ("inactive_file", "active_file"):
        used -= _field(statistics, f"total_{name}") or _field(statistics, name)
    return max(0, min(limits) - max(0, used))


def _text(path: Path) -> str:
    """Return a file's text, or an empty string if it cannot be read."""
    if os.access(path, os.R_OK):
        return path.read_text()
    return ""


def _numbers(folder: Path, *names: str) -> list[int]:
    """Return the non-negative integers in these files, skipping any file that is missing."""
    words = []
    for name in names:
        words += _text(folder / name).split()
    return [int(word) for word in words if word.isdigit()]


def _field(path: Path, name: str) -> int:
    """Return the number after a name at the start of a line, or 0."""
    line = re.search(rf"^{name}\s+(\d+)", _text(path), re.MULTILINE)
    return int(line[1]) if line else 0
