"""Measures the memory of running jobs through /proc, so that a compile needs no wrapper."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator
from types import TracebackType

# The start of the command line of a job's shell, as the rule in `ninja.py` writes it. Group 1 is
# the job's number, which is its index among the edges.
_JOB_SHELL = re.compile(rb"-c\0polywheel_job=(\d+);")
# A process's peak and then its present resident size, in KiB.
_MEMORY = re.compile(rb"^Vm(?:HWM|RSS):\s+(\d+)", re.MULTILINE)
_FIRST_INTERVAL_SECONDS = 0.05
_LONGEST_INTERVAL_SECONDS = 0.4


class MemorySampler:
    """Samples /proc in a thread, for as long as its `with` block runs."""

    def __init__(self) -> None:
        self.peaks: dict[int, int] = {}
        """By job number, the most bytes that the job's processes were seen to hold together."""
        self._parents: dict[str, str] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> MemorySampler:
        self._thread.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        """Sample until told to stop, less and less often."""
        # Long compiles change slowly, and the kernel keeps each process's high-water mark.
        interval = _FIRST_INTERVAL_SECONDS
        while not self._stop.wait(interval):
            self._sample()
            interval = min(interval * 1.1, _LONGEST_INTERVAL_SECONDS)

    def _sample(self) -> None:
        """Update each job's peak from its processes' total size and their individual peaks."""
        totals: dict[int, int] = {}
        for job, pid in self._job_processes():
            sizes = _MEMORY.findall(_read(pid, "status"))
            if not sizes:
                continue
            process_peak = int(sizes[0]) * 1024
            resident = int(sizes[-1]) * 1024
            totals[job] = totals.get(job, 0) + resident
            self.peaks[job] = max(self.peaks.get(job, 0), totals[job], process_peak)

    def _job_processes(self) -> Iterator[tuple[int, str]]:
        """Yield `(job_number, pid)` for each descendant of a job's shell."""
        children = self._children()
        descendants: list[tuple[str, int | None]] = [(str(os.getpid()), None)]
        for pid, job in descendants:  # The list grows as it is read.
            if job is not None:
                yield job, pid
            else:
                shell = _JOB_SHELL.search(_read(pid, "cmdline"))
                if shell:
                    job = int(shell[1])
            for child in children.pop(pid, ()):
                descendants.append((child, job))

    def _children(self) -> dict[str, list[str]]:
        """Map each process id to its children's ids. Parents are cached between samples."""
        parents = {}
        children: dict[str, list[str]] = {}
        for pid in filter(str.isdigit, os.listdir("/proc")):
            parents[pid] = self._parents.get(pid) or _parent(pid)
            children.setdefault(parents[pid], []).append(pid)
        self._parents = parents
        return children


def _parent(pid: str) -> str:
    """Return the id of a process's parent, or an empty string if the process is gone."""
    # The state and the parent follow the program's name, which is in brackets and may hold blanks.
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return fields[1].decode() if fields else ""


def _read(pid: str, name: str) -> bytes:
    """Return the start of one of a process's files in /proc."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:  # It ended since the listing, or belongs to another user.
        return b""
