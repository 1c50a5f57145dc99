"""The import names of a project's packages."""

from __future__ import annotations

import os

from polywheel._backends.definitions import variable_stem
from polywheel._config.model import Project


def import_name(package: str) -> str:
    """Return the name at the wheel's root for an item of `package`: `python/acme` gives `acme`."""
    return os.path.basename(os.path.normpath(package))


def main_package(project: Project) -> str | None:
    """Return the first `package` item that is not a `.py` file. `_native.py` goes into it."""
    for package in project.settings.package:
        name = import_name(package)
        if not name.endswith(".py"):
            return name
    return None


def backend_variable(project: Project) -> str | None:
    """Return the variable that tells the project's loader which backend to use.

    For the package `acme` it is ACME_BACKEND. The loader is the generated `_native.py`.
    """
    package = main_package(project)
    if not package:
        return None
    return f"{variable_stem(package)}_BACKEND"
