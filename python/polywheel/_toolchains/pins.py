"""Finds and records what each request is pinned to."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import locks, state
from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._base.freshness import sha256
from polywheel._config.model import Project
from polywheel._toolchains import addresses, lockfile
from polywheel._toolchains.model import ANY_PLATFORM, Kind, Pin, PinnedFile, Wanted


class NotLockedError(ToolchainError):
    """`--locked` was given, and the lock has no answer."""


def of_store(ctx: Context) -> Path:
    """The lock of every first fetch on this machine."""
    return ctx.store / lockfile.NAME


def of_bundles(ctx: Context) -> Path:
    """The lock of what imported bundles hold."""
    return ctx.store / "imported.lock"


def in_force(ctx: Context, project: Project | None) -> Path:
    return project.lock_folder / lockfile.NAME if project else of_store(ctx)


def asked(wanted: Wanted) -> Pin:
    """Return a toolchain's request. It has an answer already if the config gives a digest."""
    source = wanted.source
    assert source is not None
    kind: Kind
    known: tuple[PinnedFile, ...] = ()
    if source.url:
        kind, request = "url", [addresses.public(source.url)]
        if source.sha256:
            known = (PinnedFile(file=addresses.file_name(source.url), sha256=source.sha256),)
    elif source.git:
        kind, request = "git", [addresses.public(source.git), source.rev or ""]
    else:
        kind, request = "conda" if source.conda else "pypi", sorted(source.conda or source.pypi)
        python = source.python if source.pypi else None
        options = {"channel": source.channel, "index": source.index, "python": python}
        request += [f"--{key}={text}" for key, text in options.items() if text]
        request = [addresses.public(item) for item in request]
    portable = kind in ("url", "git") and not wanted.per_platform
    platform = ANY_PLATFORM if portable else wanted.platform
    return Pin(
        name=wanted.owner, platform=platform, source=kind, request=tuple(request), files=known
    )


def find(ctx: Context, path: Path, request: Pin) -> Pin | None:
    """Return a lock's answer to a request. A digest in the config outranks one in a lock."""
    if not path.exists():
        return None
    # Parsing a conda lock takes longer than all else that a hit does.
    every = state.cached_probe(
        ctx, list[Pin], ("lock", sha256(path)), (), lambda: lockfile.read(path)
    )
    pins = [pin for pin in every if pin.question == request.question]
    for pin in sorted(pins, key=lambda pin: pin.name != request.name):
        if request.downloads in ((), pin.downloads):
            return replace(pin, name=request.name)
    return None


def answer(ctx: Context, project: Project | None, request: Pin, locked: bool = False) -> Pin:
    """Return the pin to use, or the request itself if it has yet to be resolved."""
    path = in_force(ctx, project)
    pin = find(ctx, path, request)
    if pin is None and locked:
        raise NotLockedError(
            f"--locked was given, and {path} does not pin {request.name} as it is configured",
            details=[" ".join(request.request)],
            hint=f"run `invoke lock {request.name}`, and commit the file",
        )
    if pin or _is_local(request):
        return pin or request
    pin = find(ctx, of_bundles(ctx), request)
    # A URL should mean the same bytes for ever. A branch or a range is expected to move.
    if pin is None and (request.source == "url" or ctx.offline):
        pin = find(ctx, of_store(ctx), request)
    return pin or request


def is_unproven(ctx: Context, pin: Pin) -> bool:
    """Say whether the store has a digest's bytes, and has never had them from this URL."""
    if pin.source != "url" or not pin.downloads:
        return False
    seen = [known for path in (of_store(ctx), of_bundles(ctx)) for known in lockfile.read(path)]
    origins = {known.request for known in seen if known.downloads == pin.downloads}
    return bool(origins) and (_is_local(pin) or pin.request not in origins)


def _is_local(request: Pin) -> bool:
    """One path may mean another thing in another project, so the store's pins do not apply."""
    if request.source in ("url", "git"):
        return not addresses.is_remote(request.request[0])
    return any(re.match(r"--channel=\.|--index=(?!.*://)", item) for item in request.request)


def record(ctx: Context, project: Project | None, pin: Pin) -> None:
    """Put a pin in the project's lock, in place of what that table asked for before."""
    if project is None:
        return remember(ctx, of_store(ctx), [pin])
    path = in_force(ctx, project)

    def outdated(old: Pin) -> bool:
        return (old.name, old.platform) == (pin.name, pin.platform)

    try:
        edit(ctx, path, lambda pins: [*(old for old in pins if not outdated(old)), pin])
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        ctx.report.warn(f"{path} is read-only, so {pin.name} is pinned in the store alone")


def announce(ctx: Context, project: Project | None, request: Pin, pin: Pin) -> None:
    """Say so if a pin that has just been recorded rests on nothing but a download."""
    if pin.source == "url" and not request.downloads:
        ctx.report.warn(
            f"no SHA-256 is published for {pin.files[0].file}, so its first fetch is trusted. "
            f"{in_force(ctx, project)} now pins it to {pin.files[0].sha256}"
        )


def remember(ctx: Context, path: Path, new: Iterable[Pin]) -> None:
    """Put pins in one of the store's locks, which serve many projects and so go by request."""
    latest = {pin.question: pin for pin in new}
    edit(ctx, path, lambda pins: ({pin.question: pin for pin in pins} | latest).values())


def edit(ctx: Context, path: Path, change: Callable[[list[Pin]], Iterable[Pin]]) -> bool:
    with locks.locked(ctx, ctx.store / "locks" / state.key_of(path), str(path)):
        return lockfile.write(path, change(lockfile.read(path)))
