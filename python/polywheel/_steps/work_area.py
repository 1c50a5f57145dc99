"""The project's work folder: who may use it, and which parts of it are polywheel's."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.locks import locked
from polywheel._config.model import Project
from polywheel._plan.model import Target
from polywheel._steps.removal import is_inside

_MARK = ".made-by-polywheel"
_DATABASE = "compile_commands.json"


@contextlib.contextmanager
def held(ctx: Context, project: Project) -> Iterator[None]:
    """Keep other runs out of this checkout, whose sources, `out-dir` and dist/ they would share."""
    with locked(ctx, project.work / ".lock", str(project.root)):
        files.write(project.work / ".gitignore", "*\n")
        yield


def claim(project: Project, backend: str) -> None:
    folder = project.work / backend
    if not folder.exists():
        files.write(folder / _MARK, "")


def claimed(project: Project) -> list[str]:
    """Return the backends that have a folder, which the config may no longer declare."""
    return sorted(mark.parent.name for mark in project.work.glob(f"*/{_MARK}"))


def made_for(project: Project, backend: str) -> list[Path]:
    """Return a backend's folder, unless a link leads to one that polywheel did not make."""
    folder = project.work / backend
    return [folder] if is_inside(project, folder) or (folder / _MARK).exists() else []


def link_compile_commands(target: Target) -> None:
    """Put the target's database where clangd looks, unless the user has their own there."""
    link = target.project.work.with_name(_DATABASE)
    wanted = os.path.relpath(target.work / _DATABASE, link.parent)
    if (_is_ours(link) and os.readlink(link) != wanted) or not os.path.lexists(link):
        with files.replacing(link) as scratch:
            scratch.symlink_to(wanted)


def drop_dangling_link(project: Project) -> None:
    link = project.work.with_name(_DATABASE)
    if _is_ours(link) and not link.exists():
        link.unlink()


def _is_ours(link: Path) -> bool:
    return link.is_symlink() and os.readlink(link).startswith("polywheel/")
