"""The fetch step: the build environment and the toolchains of a cell."""

from __future__ import annotations

from polywheel._base.context import Context
from polywheel._config.model import Project
from polywheel._envs import environments
from polywheel._envs.model import Environment
from polywheel._plan import facts
from polywheel._plan.model import Cell, Options
from polywheel._plan.targets import work_folder
from polywheel._steps.step import running
from polywheel._toolchains.fetch import ensure
from polywheel._toolchains.model import Toolchain


def fetch(
    ctx: Context, project: Project, options: Options, cell: Cell, building: bool = False
) -> tuple[Environment, tuple[Toolchain, ...]]:
    with running(ctx, "fetch", cell.id, work_folder(project, options, cell)) as step:
        ctx = step.ctx
        if options.pip:
            environment = environments.running(ctx)
        else:
            environment = environments.ensure(ctx, cell.request, step.starting)

        def bring(sdks: tuple[str, ...]) -> tuple[Toolchain, ...]:
            wanted = facts.wanted_toolchains(ctx, project, cell, sdks)
            sites = environment.site_dirs
            return ensure(ctx, project, wanted, step.starting, options.locked, sites=sites)

        if building:
            facts.check_sdk_first(ctx, project, cell, environment)
        # What the project declares comes first, as it may hold the SDK that would be fetched.
        declared = bring(())
        sdks = facts.missing_sdks(ctx, project, cell, environment, declared)
        return environment, bring(sdks) if sdks else declared
