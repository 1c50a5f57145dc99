"""Finds the programs that polywheel's own dependencies install."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import SdkError


def own_program(ctx: Context, name: str) -> Path:
    """Return ninja, uv or patchelf, preferring the copy that was installed with polywheel."""
    # Under pip's build isolation, packages lie in a prefix that is not the interpreter's.
    prefixes = [Path(entry).parents[2] for entry in sys.path if _is_site_packages(entry)]
    for folder in (*(prefix / "bin" for prefix in prefixes), Path(sysconfig.get_path("scripts"))):
        if os.access(folder / name, os.X_OK):
            return folder / name
    found = ctx.which(name)
    if found is None:
        raise SdkError(f"{name} was not found", hint=f"run `pip install {name}`")
    return found


def _is_site_packages(entry: str) -> bool:
    return entry.endswith("-packages") and len(Path(entry).parents) > 2
