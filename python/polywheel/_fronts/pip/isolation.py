"""Sees past pip's build isolation, to the framework that the built wheel will run with."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement

from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._envs import environments
from polywheel._envs.interpreters import find_interpreter
from polywheel._envs.packages import Installed, canonical
from polywheel._frameworks.installed import frameworks_in


class Copies(Struct, frozen=True):
    """The copies of one framework that a build can reach."""

    visible: Installed | None
    """What this process imports."""
    hidden: Installed | None
    """What pip hides: the one in the environment that it installs into."""


def copies_of(ctx: Context, name: str | None) -> Copies:
    """Look for `torch` or `paddle`, or with no name for either."""

    def pick(site_dirs: tuple[Path, ...]) -> Installed | None:
        found = frameworks_in(site_dirs)
        return found.get(name) if name else next(iter(found.values()), None)

    return Copies(pick(environments.running(ctx).site_dirs), pick(_hidden_site_dirs(ctx)))


def _hidden_site_dirs(ctx: Context) -> tuple[Path, ...]:
    """pip isolates a build by taking these off the path. uv and build start another Python."""
    seen = set(map(os.path.realpath, sys.path))
    own = find_interpreter(ctx, None).site_dirs
    return tuple(folder for folder in own if os.path.realpath(folder) not in seen)


def check_same(copies: Copies) -> None:
    """Stop where isolation has brought another build of the framework than the user's."""
    brought, own = copies.visible, copies.hidden
    if brought and own and _build_of(brought) != _build_of(own):
        raise SdkError(
            f"pip's build isolation brought {brought.name} {brought.version}, but the result "
            f"would run with {own.name} {own.version}",
            details=[f"that one is in {own.record.parent}"],
            hint="install polywheel and setuptools there and pass --no-build-isolation, or take "
            f"{brought.name} out of build-system.requires",
        )


def _build_of(package: Installed) -> tuple[str, list[str], str]:
    """Patch releases share an ABI."""
    release, _, flavour = package.version.partition("+")
    return package.name, release.split(".")[:2], flavour


@contextlib.contextmanager
def reaching(ctx: Context, copies: Copies) -> Iterator[Context]:
    """Lay the isolated packages over the user's, if only the user's have the framework."""
    if copies.visible or not copies.hidden:
        yield ctx
        return
    # pip's own PYTHONPATH entry is what hides them, from generate commands and scripts too.
    isolated = [str(f) for f in environments.running(ctx).site_dirs if f.name.endswith("-packages")]
    before = list(sys.path)
    sys.path += map(str, _hidden_site_dirs(ctx))
    try:
        yield ctx.with_env({"PYTHONPATH": os.pathsep.join(isolated), "PYTHONNOUSERSITE": ""})
    finally:
        sys.path[:] = before


def admits(requirements: Iterable[str], package: Installed) -> bool:
    """Say whether none of these rules the package out."""
    for text in requirements:
        try:
            one = Requirement(text)
        except InvalidRequirement:
            continue  # setuptools reports it, with its place in the file.
        applies = canonical(one.name) == package.name and (not one.marker or one.marker.evaluate())
        if applies and not one.specifier.contains(package.version, prereleases=True):
            return False
    return True
