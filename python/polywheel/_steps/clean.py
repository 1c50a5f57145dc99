"""The clean step. It removes what polywheel made or the config names, and nothing else."""

from __future__ import annotations

import glob
import os
import time
from pathlib import Path

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._steps import work_area
from polywheel._steps.removal import check_removable, checked_out_dir
from polywheel._toolchains.symlinks import remove_links
from polywheel._wheels import manifest


def clean(ctx: Context, project: Project, backend: str) -> None:
    began = time.monotonic()
    named = [path for pattern in project.settings.clean for path in _named(ctx, project, pattern)]
    check_removable(ctx, project, named, "clean")
    if out_dir := checked_out_dir(ctx, project):
        named.append(out_dir)

    removed = [*manifest.forget(ctx, project, backend), *remove_links(ctx, project, backend)]
    for path in (*work_area.made_for(project, backend), *named):
        if os.path.lexists(path):
            files.remove(path)
            removed.append(path)
    work_area.drop_dangling_link(project)

    shown = [os.path.relpath(path, project.root) for path in removed]
    for name in shown:
        ctx.report.detail(f"removed {name}")
    more = f" and {len(shown) - 3} more" if len(shown) > 3 else ""
    status = f"removed {', '.join(shown[:3])}{more}" if shown else "nothing to remove"
    ctx.report.step_finished("clean", backend, status, time.monotonic() - began)


def _named(ctx: Context, project: Project, pattern: str) -> list[Path]:
    path = ctx.expand(pattern, project.root)
    if path == project.root or not path.is_relative_to(project.root):
        raise ConfigError(
            f"tool.polywheel.clean: {pattern!r} is not inside the project",
            hint="name files or folders below it; nothing was removed",
        )
    if os.path.lexists(path):
        return [path]
    found = glob.glob(str(path.relative_to(project.root)), root_dir=project.root, recursive=True)
    paths = [project.root / name for name in sorted(found)]
    # Other backends' results, and the lock that this run holds, lie under the work folder.
    return [path for path in paths if not path.is_relative_to(project.work)]
