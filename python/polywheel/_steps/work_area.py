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
    """Make a backend's folder, with a mark that tells `clean` that polywheel made it."""
    folder = project.work / backend
    if not folder.exists():
        files.write(folder / _MARK, "")


def claimed(project: Project) -> list[str]:
    """Return the backends that have a folder, which the config may no longer declare."""
    return sorted(mark.parent.name for mark in project.work.glob(f"*/{_MARK}"))


def made_for(project: Project, backend: str) -> list[Path]:
    """Return a backend's folder, unless a symlink leads to one that polywheel did not make."""
    folder = project.work / backend
    return [folder] if is_inside(project, folder) or (folder / _MARK).exists() else []


def expose_compile_commands(target: Target) -> None:
    """Put a symlink to the target's database where clangd looks, unless the user has one there."""
    symlink = target.project.work.with_name(_DATABASE)
    destination = os.path.relpath(target.work / _DATABASE, symlink.parent)
    if os.path.lexists(symlink) and (not _is_ours(symlink) or os.readlink(symlink) == destination):
        return
    with files.replacing(symlink) as temporary:
        temporary.symlink_to(destination)


def drop_dangling_link(project: Project) -> None:
    """Remove the symlink to compile_commands.json once its target has been cleaned away."""
    symlink = project.work.with_name(_DATABASE)
    if _is_ours(symlink) and not symlink.exists():
        symlink.unlink()


def _is_ours(symlink: Path) -> bool:
    return symlink.is_symlink() and os.readlink(symlink).startswith("polywheel/")
