"""Decides whether a path that the config names may be removed."""

from __future__ import annotations

import os
from pathlib import Path

from polywheel._base import files, globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._base.state import key_of
from polywheel._config.model import PluginTable, Project
from polywheel._plan.plugin_inputs import HANDWRITTEN_FILE, generated_folders


def is_inside(project: Project, path: Path) -> bool:
    """Say whether a path is below the project, once the symlinks above it are followed."""
    real = _with_real_parent(path)
    return real != project.root and real.is_relative_to(project.root)


def check_removable(ctx: Context, project: Project, paths: list[Path], key: str) -> None:
    """Refuse a path outside the project, or one that holds something the build reads.

    `key` is the config key that names the paths.
    """
    if not paths:
        return
    inputs = _build_inputs(ctx, project)
    for path in paths:
        problem = _why_not_removable(project, path, inputs)
        if problem:
            raise ConfigError(
                f"tool.polywheel.{key}: refusing to remove {path}, which {problem}",
                hint="name only what a build makes, inside the project; nothing was removed",
            )


def checked_out_dir(ctx: Context, project: Project) -> Path | None:
    """Return the plugin's `out-dir`, if it has one. Raise if emptying it could delete sources."""
    plugin = project.settings.plugin
    if not (plugin and plugin.out_dir):
        return None
    folder = ctx.expand(plugin.out_dir, project.root)
    check_removable(ctx, project, [folder], "plugin.out-dir")
    # A folder is searched for sources only before its first use, since builds write sources too.
    already_checked_marker = (
        project.work / f"out-dir-{key_of(os.path.relpath(folder, project.root))}"
    )
    if not already_checked_marker.exists() and folder.is_dir():
        _refuse_source_folder(folder, plugin)
    files.write(already_checked_marker, "")
    return folder


def _refuse_source_folder(folder: Path, plugin: PluginTable) -> None:
    """Refuse a folder that holds a source and shows no sign of having been built in."""
    names = list(globs.walk(folder))
    signs_of_a_build = {"CMakeCache.txt", "build.ninja", *map(os.path.basename, plugin.outputs)}
    sources = [name for name in names if HANDWRITTEN_FILE.search(name)]
    if sources and signs_of_a_build.isdisjoint(map(os.path.basename, names)):
        raise ConfigError(
            f"tool.polywheel.plugin.out-dir: refusing to remove {folder}, which holds {sources[0]}",
            hint="name a folder that only the script writes to, or empty this one yourself; "
            "nothing was removed",
        )


def _why_not_removable(project: Project, path: Path, inputs: list[Path]) -> str | None:
    """Return a phrase such as "is not inside the project", or None if `path` may be removed."""
    if not is_inside(project, path):
        return "is not inside the project"
    real = _with_real_parent(path)
    if ".git" in real.relative_to(project.root).parts:
        return f"would take {real.relative_to(project.root)} with it"
    for needed in inputs:
        if needed.is_relative_to(real):
            return f"would take {needed.relative_to(project.root)} with it"
    return None


def _with_real_parent(path: Path) -> Path:
    """Resolve symlinks in a path's parents only: removing a symlink leaves its target alone."""
    return Path(os.path.realpath(path.parent), path.name)


def _build_inputs(ctx: Context, project: Project) -> list[Path]:
    """Return the files and folders in the project that the config names as inputs."""
    settings = project.settings
    names = ["pyproject.toml", "polywheel.lock", *settings.package, *settings.test.paths]
    if settings.plugin:
        names.append(settings.plugin.script)
    # With generators or hooks, a source may be a result of the build, which `clean` may name.
    if not (settings.generate or settings.hooks):
        skip = generated_folders(ctx, project)
        for table in settings.extensions.values():
            for pattern in table.sources:
                names += globs.expand(project.root, pattern, skip)
    paths = [ctx.expand(name, project.root) for name in names]
    paths += [Path(os.path.realpath(path)) for path in paths]
    return [path for path in paths if path.is_relative_to(project.root) and path.exists()]
