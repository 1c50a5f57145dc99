"""The flags of a nox session or an invoke task."""

from __future__ import annotations

from msgspec import Struct


class Options(Struct, frozen=True, kw_only=True):
    """Each field is the flag of that name, parsed. An empty one leaves the choice to the config."""

    backends: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    jobs: int | None = None
    debug: bool = False
    sanitize: str | None = None
    locked: bool = False
    pytest_args: tuple[str, ...] = ()
