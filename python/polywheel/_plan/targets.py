"""Puts a target's plan together."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from polywheel._base.context import Context
from polywheel._compile.model import Graph
from polywheel._compile.settings import speed
from polywheel._config.model import Project
from polywheel._envs.model import Environment
from polywheel._frameworks.flags import script_variables
from polywheel._frameworks.model import Framework
from polywheel._plan import plugin
from polywheel._plan.binaries import BinaryPlanner
from polywheel._plan.facts import gather
from polywheel._plan.model import Cell, Options, Target
from polywheel._toolchains.model import Toolchain


def work_folder(project: Project, options: Options, cell: Cell) -> Path:
    kinds = {
        "debug": options.debug and not options.sanitize,
        options.sanitize or "": options.sanitize,
        "editable": options.editable,
        "pip": options.pip,
    }
    return project.work / cell.backend / "-".join([cell.id, *(k for k in kinds if kinds[k])])


def plan_target(
    ctx: Context,
    project: Project,
    options: Options,
    cell: Cell,
    environment: Environment,
    toolchains: tuple[Toolchain, ...],
    *,
    generated: bool = False,
    earlier: Sequence[Target] = (),
) -> Target:
    """Plan one cell. Until `generated`, the sources that `generate` writes may be absent.

    A stable-ABI module is compiled against the framework of the first `earlier` target that has
    it, so that one binary serves them all.
    """
    settings = project.settings
    facts = gather(ctx, project, options, cell, environment, toolchains)
    framework = facts.framework
    work = work_folder(project, options, cell)
    layout = "single" if options.editable or options.pip else settings.layout

    runs = plugin.plan_runs(ctx, facts, layout, work.parent)
    stable = _stable_framework(cell, framework, earlier)
    planner = BinaryPlanner(ctx.with_env(facts.exported), facts, runs, work.parent, stable)
    kernels = planner.kernel_libraries() if layout == "split" else []
    libraries = tuple(library for library, _ in kernels)
    tolerant = bool(settings.generate or settings.hooks) and not generated
    extensions = planner.extensions(libraries, tolerant)
    used = {
        chosen.identity: chosen.include_dirs
        for module, _ in extensions
        if module.uses_framework and (chosen := stable if module.stable_abi else framework)
    }
    graph = Graph(
        name=work.name,
        root=project.root,
        work=work.parent,
        platform=ctx.host,
        compilers=facts.compilers,
        binaries=tuple(binary for _, binary in (*kernels, *extensions)),
        speed=speed(ctx, options.jobs, settings.pch, settings.unity, settings.compiler_cache),
        debug=options.debug or bool(options.sanitize),
        sanitize=options.sanitize,
        frozen_dirs=tuple(folder for folders in used.values() for folder in folders),
    )

    variables = plugin.build_variables(facts, facts.backend.archs) | plugin.python_variables(facts)
    if framework:
        variables |= script_variables(framework)
    path = variables.get("PATH") or ctx.env.get("PATH", os.defpath)
    variables["PATH"] = os.pathsep.join([*map(str, environment.bin_dirs), path])
    return Target(
        cell=cell,
        project=project,
        options=options,
        layout=layout,
        work=work,
        environment=environment,
        framework=framework,
        backend=facts.backend,
        features=facts.features,
        toolchains=toolchains,
        variables=variables,
        plugin_runs=runs,
        graph=graph,
        modules=tuple(module for module, _ in extensions),
        kernel_libraries=libraries,
    )


def _stable_framework(
    cell: Cell, own: Framework | None, earlier: Sequence[Target]
) -> Framework | None:
    for target in earlier:
        first = target.framework
        alike = own and first and (first.name, first.flavour) == (own.name, own.flavour)
        if alike and target.cell.backend == cell.backend:
            return first
    return own
