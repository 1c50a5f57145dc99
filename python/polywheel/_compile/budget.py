"""Decides how many compiles run at once, and how many threads each nvcc gets."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from polywheel._base.context import Context
from polywheel._compile.machine import Machine

GIB = 1 << 30
_HEADROOM = 0.85
_MOST_THREADS = 4


class Demand(Struct, frozen=True):
    memory: int
    """Bytes for each of its threads."""
    archs: int = 0
    """How many threads it could keep busy, if it is a run of nvcc."""


class Budget(Struct, frozen=True):
    jobs: int
    threads: int
    heavy_jobs: int
    """How many of the jobs may be heavy ones."""
    heavy_above: int
    summary: str
    warning: str | None

    def is_heavy(self, demand: Demand) -> bool:
        return _cost(demand, self.threads) > self.heavy_above


def expected_memory(language: str, framework: bool) -> int:
    """Guess, on the high side, what a compile that has never run will take."""
    if language == "c":
        return GIB // 4
    if language == "c++":
        return 2 * GIB if framework else GIB // 2
    return 5 * GIB // 2 if framework else 3 * GIB // 2


def allot(
    machine: Machine, demands: Sequence[Demand], jobs: int | None, threads: int | None
) -> Budget:
    """Fit the demands to the machine. `jobs` and `threads` are the user's, and are kept."""
    usable = int(machine.memory * _HEADROOM)
    threaded = [demand for demand in demands if demand.archs]
    chosen = threads or _threads(machine, threaded, jobs, usable)
    costs = sorted((_cost(demand, chosen) for demand in demands), reverse=True)
    width = jobs or max(1, machine.cpus // (chosen if threaded else 1))
    heavy_jobs, share = width, max(costs, default=0)
    if not jobs:
        while not (heavy_jobs := _heavy_that_fit(costs, width, usable)) and width > 1:
            width -= 1
        heavy_jobs, share = max(1, heavy_jobs), usable // width
        if min(costs, default=0) > share:
            width = heavy_jobs

    summary = f"{width} job{'s' * (width != 1)}"
    summary += f" x {chosen} nvcc thread{'s' * (chosen != 1)}" if threaded else ""
    summary += f", at most {heavy_jobs} of them large" if heavy_jobs < width else ""
    summary += " as asked" if jobs else ""
    summary += f" ({machine.cpus} CPUs, {machine.memory / GIB:.1f} GiB free)"
    need = sum(costs[:heavy_jobs])
    warning = None
    if (jobs or (threads and threaded)) and need > usable:
        warning = (
            f"{summary} may need {need / GIB:.1f} GiB of memory; unset MAX_JOBS, --jobs "
            "and NVCC_THREADS to have them fitted"
        )
    return Budget(width, chosen, heavy_jobs, share, summary, warning)


def announce(ctx: Context, budget: Budget) -> None:
    ctx.report.note(budget.summary)
    if budget.warning:
        ctx.report.warn(budget.warning)


def _cost(demand: Demand, threads: int) -> int:
    return demand.memory * max(1, min(threads, demand.archs))


def _threads(machine: Machine, threaded: Sequence[Demand], jobs: int | None, usable: int) -> int:
    """Use threads only for processors that whole files leave idle: they keep fewer of them busy."""
    if not threaded:
        return 1
    running = min(len(threaded), jobs or machine.cpus)
    fitting = usable // (running * max(1, *(demand.memory for demand in threaded)))
    archs = max(demand.archs for demand in threaded)
    return max(1, min(archs, _MOST_THREADS, machine.cpus // running, fitting))


def _heavy_that_fit(costs: Sequence[int], width: int, usable: int) -> int:
    """Return how many jobs above an even share may run while light ones fill the other places."""
    heavy = [cost for cost in costs if cost > usable // width]
    light = costs[len(heavy) :]
    for count in range(width, 0, -1):
        running = heavy[:count]
        if sum(running) + sum(light[: width - len(running)]) <= usable:
            return count
    return 0
