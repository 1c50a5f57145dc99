"""Finds a framework among installed packages, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._envs import interpreters, packages
from polywheel._envs.model import Interpreter

INSTALLED = "installed"


def frameworks_in(site_dirs: Iterable[Path]) -> dict[str, packages.Installed]:
    """Return the installed frameworks by import name, torch first."""
    found: dict[str, packages.Installed] = {}
    for package in packages.installed(site_dirs).values():
        name = packages.framework_of(package.name)
        if name:
            found.setdefault(name, package)
    return dict(sorted(found.items(), reverse=True))


def requested(request: str) -> str | None:
    """Return the import name of the framework that a request asks for, or None for any."""
    if request == INSTALLED:
        return None
    name = packages.framework_of(packages.name_of(request))
    if name is None:
        raise ConfigError(
            f"framework {request!r} is neither torch nor Paddle",
            hint='give a requirement such as "torch==2.13.0" or "paddlepaddle==3.3.1", '
            'or "installed"',
        )
    return name


def locate(site_dirs: Iterable[Path], request: str, python: Path) -> tuple[str, packages.Installed]:
    wanted = requested(request)
    for name, package in frameworks_in(site_dirs).items():
        if wanted in (None, name):
            return name, package
    if wanted:
        raise SdkError(f"{python} has no {wanted}", hint=f"install {request!r} there")
    raise SdkError(
        f'framework is "installed", but {python} has neither torch nor Paddle',
        hint="name the interpreter that has it with --python, or ask for a release with "
        "--framework torch==2.13.0",
    )


def interpreter_with_framework(ctx: Context) -> Interpreter:
    """Return the running Python if it has a framework, else the first on PATH that does.

    nox and polywheel often live in an environment of their own, apart from the container's.
    """
    running = interpreters.describe(ctx, Path(sys.executable))
    if frameworks_in(running.site_dirs):
        return running
    for path in interpreters.on_path(ctx, "python", "python3"):
        try:
            found = interpreters.describe(ctx, path)
        except ConfigError as error:
            ctx.report.detail(error.message)
            continue
        if frameworks_in(found.site_dirs):
            return found
    return running
