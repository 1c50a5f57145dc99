"""The fetch step: the build environment and the toolchains of a cell."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import CommandError, SdkError
from polywheel._config.model import Project
from polywheel._envs import environments
from polywheel._envs.model import Environment
from polywheel._plan import facts
from polywheel._plan.model import Cell, Options
from polywheel._plan.targets import work_folder
from polywheel._steps.step import running
from polywheel._toolchains.failures import OfflineError
from polywheel._toolchains.fetch import ensure, present
from polywheel._toolchains.model import Toolchain


def fetch(
    ctx: Context, project: Project, options: Options, cell: Cell, building: bool = False
) -> tuple[Environment, tuple[Toolchain, ...]]:
    with running(ctx, "fetch", cell.id, work_folder(project, options, cell)) as step:
        ctx = step.ctx

        def bring(sdks: tuple[str, ...], sites: Sequence[Path]) -> tuple[Toolchain, ...]:
            wanted = facts.wanted_toolchains(ctx, project, cell, sdks)
            return ensure(ctx, project, wanted, step.starting, options.locked, sites=sites)

        try:
            if options.pip:
                environment = environments.running(ctx)
            else:
                environment = environments.ensure(ctx, cell.environment_spec, step.starting)
        except CommandError as error:
            try:
                if ctx.offline:  # Name all that is missing, so that one trip brings it.
                    bring((), ())
            except OfflineError as more:
                error.details += ("the store also lacks these toolchains:", *more.details)
            raise

        if building:
            facts.check_sdk_first(ctx, project, cell, environment)
        # What the project declares comes first, as it may hold the SDK that would be fetched.
        sites = environment.site_dirs
        try:
            declared = bring((), sites)
        except OfflineError:
            wanted = facts.wanted_toolchains(ctx, project, cell)
            here = tuple(filter(None, (present(ctx, project, item, sites) for item in wanted)))
            with contextlib.suppress(SdkError):  # What is missing may be its cause.
                bring(facts.missing_sdks(ctx, project, cell, environment, here), sites)
            raise
        sdks = facts.missing_sdks(ctx, project, cell, environment, declared)
        return environment, bring(sdks, sites) if sdks else declared
