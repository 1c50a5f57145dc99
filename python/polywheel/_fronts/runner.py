"""Runs a step for a nox session or an invoke task, and closes with the summary."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polywheel._base.context import Context
from polywheel._base.events import amount
from polywheel._fronts import arguments
from polywheel._fronts.boundary import boundary, open_project
from polywheel._fronts.console import Console

if TYPE_CHECKING:
    from polywheel._steps.pipeline import Outcome

STEPS = {
    "clean": "Remove what was built, and what `clean` in the config names.",
    "fetch": "Make the build environment and download the toolchains.",
    "plugin": "Run the plugin's build script.",
    "compile": "Compile the extensions.",
    "wheel": "Stage, audit and pack the wheels.",
    "test": "Test the wheels in an environment of their own.",
    "build": "Run the whole chain, from fetch to test.",
}


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Spare the collector from walking modules, which is a fifth of a build with no change."""
    gc.freeze()
    yield
    gc.freeze()


def run_step(step: str, *, verbose: bool = False, start: Path | None = None, **flags: Any) -> None:
    """`flags` are those of `arguments.options`."""
    with boundary(verbose) as ctx:
        with importing():
            from polywheel._plan import matrix
            from polywheel._plan.request import steps_up_to
            from polywheel._steps import pipeline, work_area

        options = arguments.options(**flags)
        ctx, project = open_project(ctx, start)
        if step == "clean":
            from polywheel._steps.clean import clean

            with work_area.held(ctx, project):
                former = () if options.backends else work_area.claimed(project)
                for backend in dict.fromkeys((*matrix.backend_names(project, options), *former)):
                    clean(ctx, project, backend)
            return
        until = "test" if step == "build" else step
        if options.pytest_args and until != "test":
            # nox hands the same arguments to every session of a run, so this is no error.
            ctx.report.warn(f"{step} runs no tests, and ignores {' '.join(options.pytest_args)}")
        outcomes = pipeline.run(
            ctx, project, matrix.requests(ctx, project, options, steps_up_to(until))
        )
        _summarise(ctx, outcomes)
        if any(outcome.error for outcome in outcomes):
            raise SystemExit(1)


def _summarise(ctx: Context, outcomes: list[Outcome]) -> None:
    console = ctx.report
    assert isinstance(console, Console)
    lines = [] if outcomes else ["this shard has no target"]
    for outcome in outcomes:
        seconds = console.seconds.get(outcome.request.cell.id, {})
        result = "FAILED" if outcome.error else outcome.tests or "ok"
        lines.append(f"{outcome.request.cell.id}: {result}")
        lines.append("  " + ", ".join(f"{step} {time:.2f} s" for step, time in seconds.items()))
        lines += [f"  {os.path.relpath(w.path)}  {amount(w.size)}" for w in outcome.wheels]
    print("", *lines, sep="\n", file=sys.stdout, flush=True)
    failures: dict[str, list[str]] = {}
    for outcome in outcomes:
        if outcome.error:
            failures.setdefault(str(outcome.error), []).append(outcome.request.cell.id)
    for text, targets in failures.items():
        console.error(f"{', '.join(targets)}: {text}" if len(outcomes) > 1 else text)
