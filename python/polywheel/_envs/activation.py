"""The variables under which a command runs in an environment."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from polywheel._envs.model import Environment


def activate(variables: Mapping[str, str], environment: Environment) -> dict[str, str]:
    """Return the variables as they would be with the environment activated."""
    result = {name: text for name, text in variables.items() if name != "PYTHONHOME"}
    prefix = environment.python.parent.parent
    if (prefix / "pyvenv.cfg").exists():
        result["VIRTUAL_ENV"] = str(prefix)
    result.setdefault("PATH", os.defpath)
    return prepend(result, "PATH", environment.bin_dirs)


def prepend(variables: Mapping[str, str], name: str, items: Iterable[str | Path]) -> dict[str, str]:
    """Return the variables with these items first in a list such as PATH."""
    # An empty item would mean the current folder.
    listed = filter(None, [*map(str, items), *variables.get(name, "").split(os.pathsep)])
    text = os.pathsep.join(dict.fromkeys(listed))
    return {**variables, name: text} if text else dict(variables)
