"""The compile step: hands a target's graph to the engine."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from polywheel._backends.hipify import translated
from polywheel._base.context import Context
from polywheel._compile import engine
from polywheel._config.table import FlagsTable
from polywheel._plan.model import Target
from polywheel._steps import work_area
from polywheel._steps.step import running


def compile_target(ctx: Context, target: Target) -> None:
    with running(ctx, "compile", target.id, target.work) as step:
        if not target.graph.binaries:
            step.status = "skipped: there is no extension for this backend"
            return
        ctx = step.ctx.with_env(target.variables)
        # A compiler passes over these in silence. Until now, a script could still have made them.
        for key, folder in _named_folders(target):
            if not ctx.expand(folder, target.project.root).is_dir():
                ctx.report.warn(f"tool.polywheel.{key}: {folder} is not a folder")
        setting = (target.project, target.backend, target.environment, target.framework)
        binaries = tuple(
            translated(ctx, *setting, binary, target.graph.work) for binary in target.graph.binaries
        )
        work_area.link_compile_commands(target)
        done = engine.build(ctx, replace(target.graph, binaries=binaries), step.starting)
        step.status = done or step.status


def _named_folders(target: Target) -> Iterator[tuple[str, str]]:
    """Yield each folder that the config puts on this target's search paths, after its key."""
    settings, backend = target.project.settings, target.backend.name
    tables: dict[str, FlagsTable] = {}
    if not target.backend.host_only:
        tables[f"backends.{backend}"] = settings.backends[backend]
    for module in target.modules:
        key = f'extensions."{module.name}"'
        table = tables[key] = settings.extensions[module.name]
        tables[f"{key}.per-backend.{backend}"] = table.per_backend.get(backend, FlagsTable())
    for key, flags in tables.items():
        yield from ((f"{key}.include-dirs", folder) for folder in flags.include_dirs)
        yield from ((f"{key}.library-dirs", folder) for folder in flags.library_dirs)
    if settings.plugin and target.plugin_runs:
        out = str(target.plugin_runs[0].out)
        for folder in settings.plugin.include_dirs:
            yield "plugin.include-dirs", folder.replace("{plugin}", out)
