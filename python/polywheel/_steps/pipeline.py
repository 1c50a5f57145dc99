"""The chain of steps, from fetch to test, for every target of a run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from msgspec import Struct

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import PolywheelError
from polywheel._config.model import Project
from polywheel._plan import matrix, wheel_names
from polywheel._plan.model import Cell, Options, Target
from polywheel._plan.targets import plan_target
from polywheel._steps import hooks, work_area
from polywheel._steps.compile import compile_target
from polywheel._steps.fetch import fetch
from polywheel._steps.generate import generate
from polywheel._steps.plugin import plugin
from polywheel._steps.wheel import check_shared, wheel
from polywheel._toolchains import symlinks
from polywheel._wheels import manifest
from polywheel._wheels.model import Wheel


class Outcome(Struct):
    """How far one target got."""

    cell: Cell
    target: Target | None = None
    wheels: tuple[Wheel, ...] = ()
    tests: str | None = None
    error: PolywheelError | None = None


def run(ctx: Context, project: Project, options: Options, until: str) -> list[Outcome]:
    """Bring every target up to a step. One that fails does not stop the others."""
    outcomes = [Outcome(cell) for cell in matrix.cells(ctx, project, options)]
    with work_area.held(ctx, project):
        planned: list[Target] = []
        for outcome in outcomes:
            with _noting_failure(outcome):
                work_area.claim(project, outcome.cell.backend)
                fetched = fetch(ctx, project, options, outcome.cell, building=until != "fetch")
                if until != "fetch":
                    given = (ctx, project, options, outcome.cell, *fetched)
                    outcome.target = _checked(ctx, plan_target(*given, earlier=planned))
                    planned.append(outcome.target)
        wheel_names.check_distinct(planned)
        for outcome in outcomes:
            if outcome.target:
                with _noting_failure(outcome):
                    target = _build(ctx, outcome.target, planned, until)
                    if until in ("wheel", "test"):
                        others = [made for other in outcomes for made in other.wheels]
                        outcome.wheels = wheel(ctx, target)
                        check_shared(target, outcome.wheels, others)
                        manifest.record(ctx, target, outcome.wheels, None)
                    if until == "test":
                        _test(ctx, target, outcome)
    return outcomes


@contextlib.contextmanager
def built(ctx: Context, project: Project, options: Options, cell: Cell) -> Iterator[Target]:
    """Compile one target, and keep the checkout to ourselves while the caller uses it."""
    with work_area.held(ctx, project):
        work_area.claim(project, cell.backend)
        fetched = fetch(ctx, project, options, cell, building=True)
        target = plan_target(ctx, project, options, cell, *fetched)
        yield _build(ctx, target, (), "compile")


def _checked(ctx: Context, target: Target) -> Target:
    """Refuse a bad table of declared wheels before anything is compiled."""
    if target.project.settings.wheels:
        from polywheel._wheels.declared import declared_names

        declared_names(ctx, target)
    return target


def _build(ctx: Context, target: Target, planned: Sequence[Target], until: str) -> Target:
    for note in target.backend.notes:
        ctx.report.note(note)
    settings = target.project.settings
    symlinks.sync(ctx, target.project, target.cell.backend, target.toolchains)
    files.remove(hooks.added_files(target))
    hooks.call(ctx, target, "after_fetch")
    generate(ctx, target)
    if settings.generate or settings.hooks:
        given = (target.project, target.options, target.cell, target.environment, target.toolchains)
        target = plan_target(ctx, *given, generated=True, earlier=planned)
    plugin(ctx, target, hooks.call(ctx, target, "before_plugin"))
    if until != "plugin":
        compile_target(ctx, target)
        hooks.call(ctx, target, "after_compile")
    return target


def _test(ctx: Context, target: Target, outcome: Outcome) -> None:
    from polywheel._steps.testing import test

    wheels = outcome.wheels
    if target.project.settings.wheels:
        from polywheel._wheels.declared import installable

        wheels = installable(target, wheels)
    try:
        outcome.tests = test(ctx, target, wheels)
    finally:
        manifest.record(ctx, target, outcome.wheels, outcome.tests or "failed")


@contextlib.contextmanager
def _noting_failure(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except PolywheelError as error:
        outcome.error = error
