"""A plan as plain data, made with no download and no change to the project."""

from __future__ import annotations

import os
from typing import Any

from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._config.model import Project
from polywheel._envs import environments
from polywheel._envs.model import Environment
from polywheel._plan import facts, matrix, wheel_names
from polywheel._plan.model import Cell, Options, Target
from polywheel._plan.targets import plan_target
from polywheel._toolchains.fetch import present
from polywheel._toolchains.model import Toolchain
from polywheel._wheels.declared import declared_names


def preview(ctx: Context, project: Project, options: Options) -> list[dict[str, Any]]:
    """Describe each target. One that lacks an SDK has `error`; a mistake in the input raises."""
    planned: list[Target] = []
    views = []
    for cell in matrix.cells(ctx, project, options):
        view: dict[str, Any] = {
            "id": cell.id,
            "backend": cell.backend,
            "python": ".".join(map(str, cell.python.version)),
            "interpreter": str(cell.python.executable),
            "framework": cell.framework,
            "origins": dict(cell.origins),
            "to_fetch": [],
        }
        views.append(view)
        try:
            environment, toolchains = _at_hand(ctx, project, cell, view["to_fetch"])
            if environment and not view["to_fetch"]:
                given = (ctx, project, options, cell, environment, toolchains)
                planned.append(plan_target(*given, earlier=planned))
                view |= _described(ctx, planned[-1])
        except SdkError as error:
            view["error"] = str(error)
    wheel_names.check_distinct(planned)
    return views


def _at_hand(
    ctx: Context, project: Project, cell: Cell, to_fetch: list[str]
) -> tuple[Environment | None, tuple[Toolchain, ...]]:
    request = cell.environment_spec
    environment = environments.existing(ctx, request)
    if environment is None and not request.requirements and not ctx.offline:
        environment = environments.ensure(ctx, request, ctx.report.detail)  # Nothing to download.
    if environment is None:
        to_fetch.append(f"a build environment with {', '.join(request.requirements) or 'Python'}")

    def look_for(sdks: tuple[str, ...]) -> dict[str, Toolchain | None]:
        wanted = facts.wanted_toolchains(ctx, project, cell, sdks)
        sites = environment.site_dirs if environment else ()
        return {item.name: present(ctx, project, item, sites) for item in wanted}

    found = look_for(())
    if environment and all(found.values()):
        have = tuple(filter(None, found.values()))
        found = look_for(facts.missing_sdks(ctx, project, cell, environment, have))
    to_fetch += [f"toolchain {name}" for name, toolchain in found.items() if toolchain is None]
    return environment, tuple(filter(None, found.values()))


def _described(ctx: Context, target: Target) -> dict[str, Any]:
    root, graph, settings = target.project.root, target.graph, target.project.settings
    compiler = graph.compilers.cxx
    binaries = {binary.name: binary for binary in graph.binaries}

    def origin(flag: object, variable: str, key: str, default: str = "the default") -> str:
        written = key in target.project.pyproject["tool"]["polywheel"]
        configured = f"tool.polywheel.{key}" if written else default
        return str(flag or (variable if ctx.value(variable) else configured))

    return {
        "layout": target.layout,
        "archs": [arch.name for arch in target.backend.archs],
        "compiler": f"{' '.join(compiler.argv)} ({compiler.family} {compiler.version})",
        "jobs": graph.speed.jobs or "as many as CPUs and memory allow",
        "pch": graph.speed.pch,
        "unity": graph.speed.unity,
        "compiler_cache": graph.speed.cache,
        "origins": {
            **target.cell.origins,
            "layout": origin(None, "", "layout"),
            "compiler": origin(
                ctx.value("CXX") and "CXX", "POLYWHEEL_COMPILER", "compiler", "PATH"
            ),
            "jobs": origin(target.options.jobs and "--jobs", "MAX_JOBS", "", "detection"),
            "pch": origin(None, "POLYWHEEL_PCH", "pch"),
            "unity": origin(None, "POLYWHEEL_UNITY", "unity"),
            "compiler_cache": origin(None, "POLYWHEEL_COMPILER_CACHE", "compiler-cache"),
        },
        "sdk": target.backend.origins,
        "notes": list(target.backend.notes),
        "toolchains": {
            tool.name: f"{tool.root} (from {tool.origin})" for tool in target.toolchains
        },
        "features": {
            f.name: f"{'on' if f.enabled else 'off'}: {f.reason}" for f in target.features
        },
        "plugin": [
            {
                "script": str(run.prebuilt or (settings.plugin and settings.plugin.script)),
                "archs": [arch.name for arch in run.archs],
                "outputs": [os.path.relpath(path, root) for path in run.outputs],
            }
            for run in target.plugin_runs
        ],
        "extensions": {
            module.name: {"abi": module.abi, "sources": list(binaries[module.name].sources)}
            for module in target.modules
        },
        "wheels": [*wheel_names.describe(target), *declared_names(ctx, target)],
        "work": os.path.relpath(target.work, root),
    }
