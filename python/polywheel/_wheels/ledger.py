"""Which wheels each target last put in dist/, so that targets can share and replace them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._plan.model import Target
from polywheel._wheels.model import Wheel

_FILE = "published.json"


class Extra(Struct, frozen=True):
    """One extra of the front wheel."""

    backend: str
    suffix: str
    arch: str | None = None
    ptx: bool = False


class Published(Struct, frozen=True):
    backend: str
    version: str
    wheels: dict[str, Wheel]
    """By a key of all that went into each."""
    extras: dict[str, Extra]
    loose: list[str]
    """The paths that its backend and arch wheels own outside the backend's folder."""
    archs: tuple[str, ...] = ()
    """The backend's `archs` as the config had them then."""


def own(ctx: Context, target: Target) -> Published | None:
    return state.load(ctx, target.work / _FILE, Published)


def others(ctx: Context, target: Target) -> list[Published]:
    paths = sorted(target.project.work.glob(f"*/*/{_FILE}"))
    records = (state.load(ctx, path, Published) for path in paths if path.parent != target.work)
    return [record for record in records if record]


def record(ctx: Context, target: Target, published: Published, rest: Iterable[Published]) -> None:
    """Remove what the target made before and no target has now, then note what it has."""
    kept = {wheel.path for each in (published, *rest) for wheel in each.wheels.values()}
    earlier = own(ctx, target)
    for wheel in earlier.wheels.values() if earlier else ():
        if wheel.path not in kept and _is_ours(target, wheel.path):
            wheel.path.unlink()
            ctx.report.note(f"removed {wheel.path.name}, which is superseded")
    state.save(target.work / _FILE, published)


def _is_ours(target: Target, path: Path) -> bool:
    # A copied checkout has records that name the original's wheels.
    inside = path.is_relative_to(target.project.dist) or path.is_relative_to(target.work)
    return inside and path.is_file()
