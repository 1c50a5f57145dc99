"""Picks the first place that holds a whole part, and keeps the reason why each other lost."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from polywheel._base.errors import SdkError
from polywheel._config.backend_tables import PartTable
from polywheel._sdk.model import Found, Loss, Place, Search


class UnfitError(Exception):
    """A place will not do. The message reads on from the place's name."""


Judge = Callable[[Found], Found]
"""Looks closer at a place whose files are all there. It adds a version, or raises UnfitError."""


def search(
    name: str,
    part: PartTable,
    places: Iterable[Place],
    judge: Judge | None = None,
    prefer: str | None = None,
) -> Search:
    """Try every place, and take the first that fits, or the first of the preferred version.

    When the user named a place, it decides, and the others are only reported.
    """
    fitting, losses = [], []
    named: Place | None = None
    seen = set()
    for place in places:
        key = os.path.realpath(place.root) if place.root else place
        if key in seen:
            continue
        seen.add(key)
        named = named or (place if place.explicit else None)
        try:
            found = examine(part, place)
            fitting.append(judge(found) if judge else found)
        except UnfitError as problem:
            losses.append(Loss(place, str(problem)))
    allowed = [found for found in fitting if named in (None, found.place)]
    exact = [found for found in allowed if f"{prefer}.".startswith(f"{found.version}.")]
    winner = next(iter(exact + allowed), None)
    ahead = named or (winner and winner.place)
    for found in fitting:
        if ahead and found is not winner:
            version = f" (version {found.version})" if found.version else ""
            why = (
                f"{prefer} is the framework's" if exact and not named and found not in exact else ""
            )
            why = why or f"{ahead.origin} comes first"
            losses.append(Loss(found.place, f"would do{version}, but {why}", usable=True))
    return Search(name, part, winner, tuple(losses))


def examine(part: PartTable, place: Place) -> Found:
    """Return the part's files in one place, or raise UnfitError with all that it lacks."""
    root = place.root
    if root and not os.path.isdir(root):
        raise UnfitError("is not a folder" if os.path.lexists(root) else "does not exist")
    if root and not os.access(root, os.R_OK | os.X_OK):
        raise UnfitError("may not be read")
    lacks: list[str] = []

    def locate(
        folders: Sequence[Path], name: str, find: Callable[[Path, str], Path | None]
    ) -> Path:
        for folder in folders:
            if found := find(folder, name):
                return found
        lacks.append(_expected(root, folders, f"lib{name}.so" if find is find_library else name))
        return Path()

    top = [root] if root else []
    programs = tuple(locate(top, name, _existing) for name in part.programs)
    for name in part.markers:
        locate(top, name, _existing)
    headers = tuple(locate(place.include_dirs, name, _existing) for name in part.headers)
    libraries = tuple(locate(place.library_dirs, name, find_library) for name in part.libraries)
    if lacks:
        raise UnfitError("has no " + ", no ".join(lacks))
    for program in programs:
        if not (program.is_file() and os.access(program, os.X_OK)):
            raise UnfitError(f"has a {program.name} that may not be executed")
    if root and not (programs or headers or libraries or os.listdir(root)):
        raise UnfitError("is empty")
    holding = [
        path.parents[len(Path(name).parts) - 1]
        for path, name in zip(headers, part.headers, strict=True)
        if not os.path.isabs(name)
    ]
    return Found(
        place,
        _folders([*holding, *place.include_dirs]),
        _folders([*(path.parent for path in libraries), *place.library_dirs]),
        programs,
        headers,
        libraries,
        place.version,
    )


def find_library(folder: Path, name: str) -> Path | None:
    """Return a library's linker name, else its SONAME (all that wheels hold), else its archive."""
    if plain := _existing(folder, f"lib{name}.so"):
        return plain
    if os.path.isdir(folder) and os.access(folder, os.R_OK):
        versions = [entry for entry in os.listdir(folder) if entry.startswith(f"lib{name}.so.")]
        for entry in sorted(versions, key=lambda entry: (len(entry), entry)):
            if versioned := _existing(folder, entry):
                return versioned
    return _existing(folder, f"lib{name}.a")


def require(backend: str, searches: Sequence[Search], fix: str = "") -> None:
    """Raise one error that lists every missing part."""
    missing = [one for one in searches if one.missing]
    if not missing:
        return
    width = max(len(one.name) for one in missing)
    details = []
    for one in missing:
        details.append(f"{one.name.upper():{width}}  {one.problem}")
        details += [f"{'':{width}}  {loss}" for loss in one.losses if loss.usable]
    parts = "1 SDK part that was" if len(missing) == 1 else f"{len(missing)} SDK parts that were"
    raise SdkError(
        f"backend {backend} needs {parts} not found",
        details=details,
        hint=(f"run `{fix}`; " if fix else "")
        + f"`invoke doctor --backend {backend}` lists every place that was searched",
    )


def _existing(folder: Path, name: str) -> Path | None:
    return folder / name if os.path.exists(os.path.join(folder, name)) else None


def _expected(root: Path | None, folders: Sequence[Path], name: str) -> str:
    """Name a missing file where it would most likely be."""
    if root is None or not folders:
        return name
    stem = Path(name).stem.removeprefix("lib")
    likely = max(folders, key=lambda at: (stem in at.parts[len(root.parts) :], os.path.isdir(at)))
    return os.path.relpath(likely / name, root) if likely.is_relative_to(root) else name


def _folders(candidates: Iterable[Path]) -> tuple[Path, ...]:
    """Keep those that exist, once each, however many links lead to them."""
    real: dict[str, Path] = {}
    for folder in candidates:
        if os.path.isdir(folder):
            real.setdefault(os.path.realpath(folder), folder)
    return tuple(real.values())
