"""The compile step: hands a target's graph to the engine."""

from __future__ import annotations

from msgspec.structs import replace

from polywheel._backends.translate import translated
from polywheel._base.context import Context
from polywheel._compile import engine
from polywheel._plan.model import Target
from polywheel._steps import work_area
from polywheel._steps.step import running


def compile_target(ctx: Context, target: Target) -> None:
    with running(ctx, "compile", target.id, target.work) as step:
        if not target.graph.binaries:
            step.status = "skipped: there is no extension for this backend"
            return
        ctx = step.ctx.with_env(target.variables)
        setting = (target.project, target.backend, target.environment, target.framework)
        binaries = tuple(
            translated(ctx, *setting, binary, target.graph.work) for binary in target.graph.binaries
        )
        work_area.link_compile_commands(target)
        done = engine.build(ctx, replace(target.graph, binaries=binaries), step.starting)
        step.status = done or step.status
