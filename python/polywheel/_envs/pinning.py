"""The files that tie a project's import names to one folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from polywheel._envs.packages import canonical

INSIDE = Path(__file__).with_name("inside")


def import_names(entries: Iterable[str]) -> list[str]:
    """Return the names that can be imported from a folder with these top-level entries."""
    found = (re.fullmatch(r"(\w+)(\.py|\.(?:[\w-]+\.)?so)?", entry) for entry in entries)
    return sorted({match[1] for match in found if match} - {"__pycache__"})


def starter_name(distribution: str) -> str:
    return f"_polywheel_{canonical(distribution).replace('-', '_')}.pth"


def finder_files(
    distribution: str, folder: Path, sources: Mapping[str, Sequence[Path]]
) -> dict[str, bytes]:
    """Return a finder and the `.pth` that starts it, by their paths in site-packages."""
    module = starter_name(distribution).removesuffix(".pth")
    places = {name: list(map(os.fspath, folders)) for name, folders in sources.items()}
    call = f"\n\ninstall({str(folder)!a}, {places!a})\n"
    return {
        f"{module}.py": (INSIDE / "finder.py").read_bytes() + call.encode(),
        f"{module}.pth": f"import {module}\n".encode(),
    }
