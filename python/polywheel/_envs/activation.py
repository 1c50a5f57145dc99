"""The variables under which a command runs in an environment."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from polywheel._envs.model import Environment


def activate(variables: Mapping[str, str], environment: Environment) -> dict[str, str]:
    """Return the variables as they would be with the environment activated."""
    activated = dict(variables)
    activated.pop("PYTHONHOME", None)
    prefix = environment.python.parent.parent
    if (prefix / "pyvenv.cfg").exists():
        activated["VIRTUAL_ENV"] = str(prefix)
    activated.setdefault("PATH", os.defpath)
    return prepend(activated, "PATH", environment.bin_dirs)


def prepend(variables: Mapping[str, str], name: str, items: Iterable[str | Path]) -> dict[str, str]:
    """Return the variables with these items first in a search path such as PATH."""
    new_items = [str(item) for item in items]
    old_items = variables.get(name, "").split(os.pathsep)
    search_path = dict.fromkeys(new_items + old_items)  # Drops duplicates, and keeps the order.
    search_path.pop("", None)  # An empty item would mean the current folder.
    if not search_path:
        return dict(variables)
    return {**variables, name: os.pathsep.join(search_path)}
