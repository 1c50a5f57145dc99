"""Links from fixed paths in a project to its toolchains."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._toolchains import select
from polywheel._toolchains.model import Toolchain

_Made = dict[str, tuple[str, str]]
"""Each link's path in the project, with its backend and its target."""


def sync(ctx: Context, project: Project, backend: str, toolchains: Sequence[Toolchain]) -> None:
    """Make these toolchains' links and remove all others, so that no backend sees another's."""
    before = state.load(ctx, _record(project), _Made) or {}
    after: _Made = {}
    for toolchain in toolchains:
        for place, target in toolchain.links.items():
            if not os.path.exists(target):
                raise ConfigError(
                    f"{place} should link to {target}, which {toolchain.name} does not have",
                    hint="correct the toolchain's links",
                )
            after[place] = (backend, target)
    for place in before.keys() - after.keys():
        _remove(ctx, project, place, before)
    for place, (_, target) in after.items():
        path = _checked(project, place)
        if os.path.realpath(path) == os.path.realpath(target):
            continue
        if os.path.lexists(path) and not _remove(ctx, project, place, before):
            raise ConfigError(
                f"{place} is in the way of a toolchain's link, and polywheel did not make it",
                hint="move it away, or name it as the toolchain's `path` to use it",
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    if after != before:
        state.save(_record(project), after)


def remove_links(ctx: Context, project: Project, backend: str) -> list[Path]:
    """Remove the links that were made for a backend, and return their paths."""
    made = state.load(ctx, _record(project), _Made) or {}
    places = {place for place, (owner, _) in made.items() if owner == backend}
    # The record goes when the build folder is deleted by hand, and the links stay.
    for wanted in select.offered(project, backend):
        places |= set(map(os.path.normpath, wanted.table.links)) - made.keys()
    return [project.root / place for place in sorted(places) if _remove(ctx, project, place, made)]


def _record(project: Project) -> Path:
    return project.work / "links.json"


def _checked(project: Project, place: str) -> Path:
    path = project.root / place
    if not path.parent.resolve().is_relative_to(project.root.resolve()):
        raise ConfigError(
            f"the link {place} would lie outside the project",
            hint="give it a path that goes through no other link",
        )
    return path


def _remove(ctx: Context, project: Project, place: str, made: _Made) -> bool:
    """Remove a link if it is ours: it is as recorded, or it points into a store."""
    path = project.root / place
    if not path.is_symlink() or not path.parent.resolve().is_relative_to(project.root.resolve()):
        return False
    target = os.readlink(path)
    ours = target == made.get(place, ("", ""))[1] or Path(target).is_relative_to(ctx.store)
    if ours:
        path.unlink()
    return ours
