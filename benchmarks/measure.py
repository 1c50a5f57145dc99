"""Times commands, and holds results as ratios to a peer."""

from __future__ import annotations

import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).parents[1]


@dataclass(frozen=True)
class Row:
    """One line of the report. `met` is None where there is no target."""

    case: str
    result: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """Of the command's own process, not its children."""
    output: str


def faster(case: str, ours: float, peer: str, theirs: float, target: float | None = None) -> Row:
    ratio = theirs / ours
    result = f"{ratio:.2f}x {peer} ({ours:.2f} s against {theirs:.2f} s)"
    return Row(case, result, f"{target:g}x", ratio >= target) if target else Row(case, result)


def at_most(case: str, value: float, limit: float, unit: str) -> Row:
    return Row(case, f"{value:.2f} {unit}", f"at most {limit:g} {unit}", value <= limit)


def environment(**changes: object) -> dict[str, str]:
    """Return the caller's variables with this interpreter first on PATH and bytecode allowed."""
    env = dict(os.environ)
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # It doubles the time of `import torch`.
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    return env | {name: str(value) for name, value in changes.items()}


def timed(argv: Sequence[object], cwd: Path, env: Mapping[str, str] | None = None) -> Run:
    """Run a command that must succeed."""
    words = [str(word) for word in argv]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        began = time.perf_counter()
        child = subprocess.Popen(words, cwd=cwd, env=env or environment(), stdout=log, stderr=log)
        peak = _watch(child)
        seconds = time.perf_counter() - began
        log.seek(0)
        output = log.read()
    if child.returncode:
        raise RuntimeError(f"{' '.join(words)} failed in {cwd}:\n{output[-6000:]}")
    return Run(seconds, peak, output)


def median(measure: Callable[[], float], repeats: int = 5) -> float:
    return statistics.median(measure() for _ in range(repeats))


def _watch(child: subprocess.Popen[bytes]) -> float:
    """Wait for a process, and return the last high-water mark of its memory that was seen."""
    peak = 0.0
    ended = os.pidfd_open(child.pid)
    while not select.select([ended], [], [], 0.02)[0]:
        for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peak = int(line.split()[1]) * 1024 / 1e6
    os.close(ended)
    child.wait()
    return peak
