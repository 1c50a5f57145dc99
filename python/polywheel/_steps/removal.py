"""Decides whether a path that the config names may be removed."""

from __future__ import annotations

import os
from pathlib import Path

from polywheel._base import files, globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._base.state import key_of
from polywheel._config.model import Project
from polywheel._plan.build_files import SOURCE, generated_folders


def is_inside(project: Project, path: Path) -> bool:
    """Say whether a path is below the project once the links above it are followed."""
    real = Path(os.path.realpath(path.parent), path.name)
    return real != project.root and real.is_relative_to(project.root)


def check_removable(ctx: Context, project: Project, paths: list[Path], key: str) -> None:
    """Refuse a path outside the project, or one that holds something the build reads."""
    kept = _kept(ctx, project) if paths else []
    for path in paths:
        if not is_inside(project, path):
            problem = "is not inside the project"
        else:
            real = Path(os.path.realpath(path.parent), path.name)
            held = next((item for item in kept if item.is_relative_to(real)), None)
            if ".git" in real.relative_to(project.root).parts:
                held = real
            if held is None:
                continue
            problem = f"would take {held.relative_to(project.root)} with it"
        raise ConfigError(
            f"tool.polywheel.{key}: refusing to remove {path}, which {problem}",
            hint="name only what a build makes, inside the project; nothing was removed",
        )


def checked_out_dir(ctx: Context, project: Project) -> Path | None:
    """Return the plugin's `out-dir`, once it is known that emptying it loses nothing."""
    plugin = project.settings.plugin
    if not (plugin and plugin.out_dir):
        return None
    folder = ctx.expand(plugin.out_dir, project.root)
    check_removable(ctx, project, [folder], "plugin.out-dir")
    # Builds write sources too, so only a folder that no build seems to have used is refused.
    accepted = project.work / f"out-dir-{key_of(os.path.relpath(folder, project.root))}"
    if not accepted.exists() and folder.is_dir():
        names = list(globs.walk(folder))
        signs = {"CMakeCache.txt", "build.ninja", *map(os.path.basename, plugin.outputs)}
        source = next(filter(SOURCE.search, names), None)
        if source and signs.isdisjoint(map(os.path.basename, names)):
            raise ConfigError(
                f"tool.polywheel.plugin.out-dir: refusing to remove {folder}, which holds {source}",
                hint="name a folder that only the script writes to, or empty this one yourself; "
                "nothing was removed",
            )
    files.write(accepted, "")
    return folder


def _kept(ctx: Context, project: Project) -> list[Path]:
    settings = project.settings
    names = ["pyproject.toml", "polywheel.lock", *settings.package, *settings.test.paths]
    if settings.plugin:
        names.append(settings.plugin.script)
    if not (settings.generate or settings.hooks):  # Else some sources are made by the build.
        skip = generated_folders(ctx, project) if settings.extensions else set()
        for table in settings.extensions.values():
            for pattern in table.sources:
                names += globs.expand(project.root, pattern, skip)
    paths = [ctx.expand(name, project.root) for name in names]
    paths += [Path(os.path.realpath(path)) for path in paths]
    return [path for path in paths if path.is_relative_to(project.root) and path.exists()]
