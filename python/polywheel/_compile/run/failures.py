"""Finds why a job failed, and does without whichever speed-up was to blame."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence

from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._compile import drivers
from polywheel._compile.run.jobs import Jobs
from polywheel._compile.run.ninja import Result

# From the shell, from any of the tools, and from sccache. The drivers add their compilers' own.
_OUT_OF_MEMORY = re.compile(r"^Killed$|: out of memory|Compiler killed by signal 9", re.MULTILINE)
_KILLED_STATUS = 128 + 9
# ccache passes a compiler's death on as -1 or -9, and says nothing.
_KILLED_BEHIND_CACHE = (256 - 1, 256 - 9)
_BAD_PCH = re.compile(r"error.*(PCH|precompiled (header|file)|AST file|\.[gp]ch\b)")


class Cause(enum.Enum):
    """Why a job failed. A build recovers from all but the first."""

    SOURCE = enum.auto()
    MEMORY = enum.auto()
    PRECOMPILED_HEADER = enum.auto()
    CACHE = enum.auto()
    DISTCC = enum.auto()


def cause_of(jobs: Jobs, result: Result) -> Cause:
    """Judge a failed job by its status and its messages."""
    output = result.edge.output
    messages = "\n".join(result.lines)
    if output in jobs.to_precompile:
        return Cause.PRECOMPILED_HEADER
    if _ran_out_of_memory(result.status, messages):
        return Cause.MEMORY
    # If the header is abandoned already, the message only happens to mention one.
    pch = jobs.precompiled.get(output)
    if pch and pch.folder not in jobs.abandoned and _BAD_PCH.search(messages):
        return Cause.PRECOMPILED_HEADER
    if output in jobs.assessment.units:
        if jobs.launchers.cache_failed(result.status, messages):
            return Cause.CACHE
        if jobs.launchers.distcc_failed(result.status):
            return Cause.DISTCC
    return Cause.SOURCE


def _ran_out_of_memory(status: int, messages: str) -> bool:
    if status == _KILLED_STATUS or (status in _KILLED_BEHIND_CACHE and not messages):
        return True
    # One compiler may run another, so the words of each are looked for.
    for driver in (*drivers.FAMILIES.values(), *drivers.DEVICE_DRIVERS.values()):
        if any(text in messages for text in driver.out_of_memory_messages):
            return True
    return _OUT_OF_MEMORY.search(messages) is not None


def recover(ctx: Context, jobs: Jobs, failures: Sequence[Result]) -> list[Result]:
    """Take each speed-up that failed out of the jobs, and return those that ran out of memory.

    A failure that is the source's own ends the build.
    """
    # All are judged first, as dropping a launcher would make its other failures look like errors.
    causes = [(result, cause_of(jobs, result)) for result in failures]
    errors = [result for result, cause in causes if cause is Cause.SOURCE]
    if errors:
        raise _build_error(ctx, jobs, errors)

    out_of_memory = []
    for result, cause in causes:
        output = result.edge.output
        reason = _first_error(result)
        if cause is Cause.MEMORY:
            out_of_memory.append(result)
        elif cause is Cause.CACHE and jobs.launchers.cache:
            ctx.report.warn(f"going on without {jobs.launchers.cache_name}: {reason}")
            jobs.launchers = replace(jobs.launchers, cache=None)
        elif cause is Cause.DISTCC and jobs.launchers.distcc:
            ctx.report.warn(f"going on without distcc: {reason}")
            jobs.launchers = replace(jobs.launchers, distcc=None, workers=0)
        elif cause is Cause.PRECOMPILED_HEADER:
            pch = jobs.to_precompile.get(output) or jobs.precompiled.get(output)
            if pch:
                ctx.report.warn(f"going on without precompiling {pch.header}: {reason}")
                jobs.abandon(pch)
    return out_of_memory


def _first_error(result: Result) -> str:
    """Return one line that says why a job failed."""
    for line in result.lines:
        if "error" in line.lower():
            return line
    return f"{result.edge.label} ended with status {result.status}"


def _build_error(ctx: Context, jobs: Jobs, failures: Sequence[Result]) -> BuildError:
    """Return the error for jobs whose sources are at fault."""
    lines = []
    for result in failures:
        verb = "link" if result.edge.output in jobs.assessment.links else "compile"
        lines.append(f"{result.edge.label} did not {verb}")
    if ctx.log:
        lines.append(f"log: {ctx.log}")
    return BuildError(lines[0], details=lines[1:], hint="the compiler's messages are above")
