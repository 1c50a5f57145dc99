"""Reads names from requirements and from site-packages, without the cost of importing a parser."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

_NAME = re.compile(r"\s*([A-Za-z0-9][A-Za-z0-9._-]*)\s*(?:$|[\[(<>=!~;@])")
_PATH = re.compile(
    r"([\w.\[\], -]+@\s*)?"
    r"((?:~|[\w. -]+)/[^;]*?|\.\.?|[\w.+!-]+\.(?:whl|tar\.gz))"
    r"(\[[\w., -]*\])?\s*(;.*)?"
)
_FRAMEWORKS = {"torch": re.compile("torch"), "paddle": re.compile(r"paddlepaddle(-[a-z0-9]+)*")}


class Installed(Struct, frozen=True):
    name: str
    version: str
    record: Path
    """Its `.dist-info` or `.egg-info`."""


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(requirement: str) -> str | None:
    """Return the distribution that a requirement names. A bare path or URL names none."""
    found = _NAME.match(requirement)
    return canonical(found[1]) if found else None


def anchored(requirement: str, root: Path) -> str:
    """Make a requirement that is a path in the project, such as `./vendor/a.whl`, absolute."""
    found = _PATH.fullmatch(requirement.strip())
    if found is None:
        return requirement
    name, path, extras, marker = found.groups("")
    url = Path(os.path.normpath(root / os.path.expanduser(path))).as_uri()
    return f"{name}{url}{extras} {marker}".strip()


def framework_of(distribution: str | None) -> str | None:
    """Return `torch` or `paddle` for a distribution that is a build of one."""
    known = (name for name, names in _FRAMEWORKS.items() if names.fullmatch(distribution or ""))
    return next(known, None)


def installed(site_dirs: Iterable[Path]) -> dict[str, Installed]:
    """Return the distributions in these folders by name. An earlier folder hides a later one."""
    found: dict[str, Installed] = {}
    for folder in filter(os.path.isdir, site_dirs):
        for entry in sorted(os.listdir(folder)):
            if entry.endswith((".dist-info", ".egg-info")):
                name, version, *_ = *entry.rpartition(".")[0].split("-"), ""
                name = canonical(name)
                found.setdefault(name, Installed(name, version, folder / entry))
    return found


def versions(site_dirs: Iterable[Path]) -> dict[str, str]:
    return {name: package.version for name, package in installed(site_dirs).items()}
