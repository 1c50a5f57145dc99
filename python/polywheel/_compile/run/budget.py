"""Decides how many compiles run at once, and how many threads a multithreaded compiler gets."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from polywheel._base.context import Context
from polywheel._compile.drivers import THREADED_COMPILER, THREADS_VARIABLE
from polywheel._compile.drivers.base import GIB
from polywheel._compile.run.machine import Machine

# The share of the free memory that compiles may take.
_USABLE_SHARE = 0.85
_MOST_THREADS = 4


class Demand(Struct, frozen=True):
    """The memory and threads that one job needs."""

    memory: int
    """Bytes per thread."""
    archs: int = 0
    """How many archs it can compile in parallel, one per thread. 0 if it has no threads."""

    def threads_used(self, threads: int) -> int:
        """Return how many threads the job runs when it is allowed this many."""
        return max(1, min(threads, self.archs))

    def total_memory(self, threads: int) -> int:
        """Return the bytes that the job takes when it is allowed this many threads."""
        return self.memory * self.threads_used(threads)


class Budget(Struct, frozen=True):
    """How much may run at once."""

    jobs: int
    threads: int
    """The most threads for one compile, if its compiler has threads."""
    heavy_jobs: int
    """How many of the jobs may be heavy ones."""
    heavy_above: int
    """A job that takes more bytes than this is heavy."""
    summary: str
    warning: str | None

    def is_heavy(self, demand: Demand) -> bool:
        """Say whether a job counts against `heavy_jobs`."""
        return demand.total_memory(self.threads) > self.heavy_above


def allot(
    machine: Machine, demands: Sequence[Demand], asked_jobs: int | None, asked_threads: int | None
) -> Budget:
    """Fit the demands to the machine. The user's counts are kept, with a warning if too high."""
    usable = int(machine.memory * _USABLE_SHARE)
    threaded = [demand for demand in demands if demand.archs]
    threads = asked_threads or _fit_threads(machine, threaded, asked_jobs, usable)
    costs = sorted((demand.total_memory(threads) for demand in demands), reverse=True)

    if asked_jobs:
        jobs = heavy_jobs = asked_jobs
        heavy_above = max(costs, default=0)  # No job is heavy, so none is held back.
    else:
        most_jobs = machine.cpus
        if threaded:
            most_jobs //= threads
        jobs, heavy_jobs = _fit_jobs(costs, most_jobs, usable)
        heavy_above = usable // jobs
        # If every job is heavy, there are no light jobs to fill the other slots.
        if min(costs, default=0) > heavy_above:
            jobs = heavy_jobs

    summary = _counted(jobs, "job")
    if threaded:
        summary += " x " + _counted(threads, f"{THREADED_COMPILER} thread")
    if heavy_jobs < jobs:
        summary += f", at most {heavy_jobs} of them large"
    if asked_jobs:
        summary += " as asked"
    summary += f" ({machine.cpus} CPUs, {machine.memory / GIB:.1f} GiB free)"

    warning = None
    peak = sum(costs[:heavy_jobs])
    user_chose = asked_jobs or (asked_threads and threaded)
    if user_chose and peak > usable:
        warning = (
            f"{summary} may need {peak / GIB:.1f} GiB of memory; unset MAX_JOBS, --jobs "
            f"and {THREADS_VARIABLE} to have them fitted"
        )
    return Budget(
        jobs=jobs,
        threads=threads,
        heavy_jobs=heavy_jobs,
        heavy_above=heavy_above,
        summary=summary,
        warning=warning,
    )


def announce(ctx: Context, budget: Budget) -> None:
    """Tell the user the budget."""
    ctx.report.note(budget.summary)
    if budget.warning:
        ctx.report.warn(budget.warning)


def _counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"


def _fit_threads(
    machine: Machine, threaded: Sequence[Demand], asked_jobs: int | None, usable: int
) -> int:
    """Return the threads for each compile.

    Separate jobs keep processors busier than threads do, so threads use only spare processors.
    """
    if not threaded:
        return 1
    running = min(len(threaded), asked_jobs or machine.cpus)
    largest = max(demand.memory for demand in threaded)
    by_memory = usable // (running * max(1, largest))
    by_processors = machine.cpus // running
    by_archs = max(demand.archs for demand in threaded)
    return max(1, min(by_archs, by_processors, by_memory, _MOST_THREADS))


def _fit_jobs(costs: Sequence[int], most_jobs: int, usable: int) -> tuple[int, int]:
    """Return the most jobs that fit in memory, and how many of those may be heavy."""
    for jobs in range(most_jobs, 0, -1):
        heavy_jobs = _heavy_jobs_that_fit(costs, jobs, usable)
        if heavy_jobs:
            return jobs, heavy_jobs
    return 1, 1


def _heavy_jobs_that_fit(costs: Sequence[int], jobs: int, usable: int) -> int:
    """Return how many jobs may be heavy while light jobs fill the other slots.

    A job is heavy if it needs more than `usable // jobs` bytes. `costs` holds the memory of each
    job in descending order, so each sum is the worst case. 0 means that so many `jobs` do not fit.
    """
    heavy = [cost for cost in costs if cost > usable // jobs]
    light = costs[len(heavy) :]
    for count in range(jobs, 0, -1):
        running = heavy[:count]
        if sum(running) + sum(light[: jobs - len(running)]) <= usable:
            return count
    return 0
