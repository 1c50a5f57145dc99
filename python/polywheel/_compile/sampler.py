"""Watches the memory of running jobs from outside, so that a compile needs no wrapper."""

from __future__ import annotations

import os
import re
import threading
from types import TracebackType

_JOB = re.compile(rb"-c\0polywheel_job=(\d+);")
_MEMORY = re.compile(rb"^Vm(?:HWM|RSS):\s+(\d+)", re.MULTILINE)
_INTERVAL_SECONDS = 0.1


class Sampler:
    def __init__(self) -> None:
        self.peaks: dict[int, int] = {}
        """The most bytes that each job's processes were seen to hold together."""
        self._parents: dict[str, str] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Sampler:
        self._thread.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        # Long compiles change slowly, and the kernel keeps each process's high-water mark.
        interval = _INTERVAL_SECONDS / 2
        while not self._stop.wait(interval):
            self._sample()
            interval = min(interval * 1.1, 4 * _INTERVAL_SECONDS)

    def _sample(self) -> None:
        pids = filter(str.isdigit, os.listdir("/proc"))
        self._parents = {pid: self._parents.get(pid) or _parent(pid) for pid in pids}
        children: dict[str, list[str]] = {}
        for pid, parent in self._parents.items():
            children.setdefault(parent, []).append(pid)
        together: dict[int, int] = {}
        family: list[tuple[str, int | None]] = [(str(os.getpid()), None)]
        for pid, job in family:
            if job is None:
                named = _JOB.search(_read(pid, "cmdline"))
                job = int(named[1]) if named else None
            elif sizes := _MEMORY.findall(_read(pid, "status")):
                together[job] = together.get(job, 0) + int(sizes[-1]) * 1024
                self.peaks[job] = max(self.peaks.get(job, 0), together[job], int(sizes[0]) * 1024)
            family += [(child, job) for child in children.pop(pid, ())]


def _parent(pid: str) -> str:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return fields[1].decode() if fields else ""


def _read(pid: str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:  # It ended since the listing, or belongs to another user.
        return b""
