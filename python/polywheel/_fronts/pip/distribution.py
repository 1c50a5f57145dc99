"""The arguments that make setuptools hand its commands to polywheel."""

from __future__ import annotations

import os
import traceback
from pathlib import Path
from typing import Any

import setuptools

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._fronts.pip.commands import COMMANDS
from polywheel._fronts.pip.request import build_requirements

_BYPASSING = {"build", "build_ext", "install", "develop", "bdist", "bdist_egg"}


def arguments(
    ctx: Context, project: Project, given: dict[str, Any], scratch: str
) -> dict[str, Any]:
    """Return the caller's arguments to `setup`, with ours added."""
    if project.root != Path.cwd().resolve():
        raise ConfigError(
            f"{Path.cwd()} has no pyproject.toml with a [tool.polywheel] table",
            hint="keep setup.py beside that file, and run it from their folder",
        )
    merged = dict(given)
    if _asked_for_wheel_requirements():
        own = given.get("setup_requires") or []
        own = own.splitlines() if isinstance(own, str) else own
        merged["setup_requires"] = [*own, *build_requirements(ctx, project)]
    # An empty list stops the search for packages, which would take csrc/ and plugin/ for some.
    merged.setdefault("packages", [])
    merged["package_dir"] = _package_dirs(project) | (given.get("package_dir") or {})
    merged["distclass"] = _with_our_commands(given.get("distclass") or setuptools.Distribution)
    # A kept build/lib ships files whose sources are gone, and an egg-info litters the sources.
    options = merged["options"] = dict(given.get("options") or {})
    options["build"] = {"build_base": os.path.join(scratch, "build"), **options.get("build", {})}
    options["egg_info"] = {"egg_base": scratch, **options.get("egg_info", {})}
    return merged


def _asked_for_wheel_requirements() -> bool:
    """setuptools runs setup.py alike for an sdist's requirements, which must not include torch."""
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
    return "get_requires_for_build_wheel" in callers


def _package_dirs(project: Project) -> dict[str, str]:
    """Lets `version = {attr = "acme.__version__"}` find a package wherever it lies."""
    folders = [os.path.normpath(folder) for folder in project.settings.package]
    return {os.path.basename(folder): folder for folder in folders}


def _with_our_commands(base: type[setuptools.Distribution]) -> type[setuptools.Distribution]:
    """`cmdclass` will not do, because `[tool.setuptools.cmdclass]` replaces the whole mapping."""

    def get_command_class(self: setuptools.Distribution, command: str) -> Any:
        theirs: Any = base.get_command_class(self, command)
        ours = COMMANDS.get(command)
        if ours is None or issubclass(theirs, ours):
            return theirs
        # A project's own subclass comes first, and its `super().run()` reaches ours.
        bases = (ours,) if issubclass(ours, theirs) else (theirs, ours)
        return type(command, bases, {})

    def run_commands(self: Any) -> None:
        asked = set(self.commands)
        if asked & _BYPASSING and not asked & set(COMMANDS):
            raise SystemExit(
                f"error: `setup.py {' '.join(self.commands)}` would skip what polywheel builds\n"
                "hint: use `pip install .`, `pip install -e .` or `python -m build`"
            )
        base.run_commands(self)

    methods = {"get_command_class": get_command_class, "run_commands": run_commands}
    return type(base.__name__, (base,), methods)
