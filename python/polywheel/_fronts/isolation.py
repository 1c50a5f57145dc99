"""Finds the user's own torch or Paddle, even when pip's build isolation hides it from the build."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._envs import environments
from polywheel._envs.interpreters import find_interpreter
from polywheel._envs.packages import Installed
from polywheel._frameworks.installed import frameworks_in


class Installations(Struct, frozen=True):
    """The installations of one framework that matter to a build."""

    visible: Installed | None
    """The copy that this process would import."""
    hidden: Installed | None
    """The copy in the environment that pip installs into, which its isolation hides."""


def find_installations(ctx: Context, name: str | None) -> Installations:
    """Find the installations of `torch` or `paddle`. With no name, either framework will do."""
    return Installations(
        visible=_framework_in(environments.running(ctx).site_dirs, name),
        hidden=_framework_in(_hidden_site_dirs(ctx), name),
    )


def _framework_in(site_dirs: tuple[Path, ...], name: str | None) -> Installed | None:
    """Return the framework of this name in these folders, or any framework if `name` is None."""
    frameworks = frameworks_in(site_dirs)
    if name:
        return frameworks.get(name)
    return next(iter(frameworks.values()), None)


def _hidden_site_dirs(ctx: Context) -> tuple[Path, ...]:
    """Return this Python's package folders that pip has taken off `sys.path` to isolate the build.

    uv and build isolate by starting another Python, so under them there are none.
    """
    on_path = set(map(os.path.realpath, sys.path))
    site_dirs = find_interpreter(ctx, None).site_dirs
    return tuple(folder for folder in site_dirs if os.path.realpath(folder) not in on_path)


def check_same_abi(installations: Installations) -> None:
    """Raise if pip installed a framework for the build whose ABI differs from the user's copy."""
    visible, hidden = installations.visible, installations.hidden
    if visible and hidden and _abi_of(visible) != _abi_of(hidden):
        raise SdkError(
            f"pip's build isolation brought {visible.name} {visible.version}, but the result "
            f"would run with {hidden.name} {hidden.version}",
            details=[f"that one is in {hidden.record.parent}"],
            hint="install polywheel and setuptools there and pass --no-build-isolation, or take "
            f"{visible.name} out of build-system.requires",
        )


def _abi_of(package: Installed) -> tuple[str, list[str], str]:
    """Return the name, the release without its patch number, and the label such as `cu130`."""
    # `Version` is not used, because a vendor's build of a framework may have an invalid version.
    release, _, label = package.version.partition("+")
    # Patch releases share an ABI.
    return package.name, release.split(".")[:2], label


@contextlib.contextmanager
def with_hidden_packages(ctx: Context, installations: Installations) -> Iterator[Context]:
    """Make the user's packages importable, after the isolated ones, if the framework is hidden."""
    if installations.visible or not installations.hidden:
        yield ctx
        return
    # pip hides the user's packages through its own entry in PYTHONPATH, which generate commands
    # and scripts would inherit. They get only the folders of the isolated packages instead.
    # pip also sets PYTHONNOUSERSITE, which is emptied so that `~/.local` is searched again.
    isolated_dirs = []
    for folder in environments.running(ctx).site_dirs:
        if folder.name.endswith("-packages"):  # site-packages or dist-packages.
            isolated_dirs.append(str(folder))
    original_path = list(sys.path)
    sys.path += map(str, _hidden_site_dirs(ctx))
    try:
        yield ctx.with_env({"PYTHONPATH": os.pathsep.join(isolated_dirs), "PYTHONNOUSERSITE": ""})
    finally:
        sys.path[:] = original_path


def admits(requirements: Iterable[str], package: Installed) -> bool:
    """Say whether an installed package meets every requirement that applies to it."""
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue  # setuptools reports it, with its place in the file.
        if canonicalize_name(requirement.name) != package.name:
            continue
        if requirement.marker and not requirement.marker.evaluate():
            continue
        if not requirement.specifier.contains(package.version, prereleases=True):
            return False
    return True
