"""Looks up and records what each toolchain is pinned to.

Three files have the lock's format, and they are consulted in this order:

1. The project's `polywheel.lock`.
2. The store's lock of what imported bundles hold.
3. The store's lock of what this machine has fetched. With no project, it also serves as the first.
"""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import state, store
from polywheel._base.context import Context
from polywheel._base.freshness import sha256
from polywheel._config.model import Project
from polywheel._config.toolchain_tables import SourceTable
from polywheel._toolchains import addresses
from polywheel._toolchains.failures import NotLockedError
from polywheel._toolchains.lock import lockfile
from polywheel._toolchains.model import ANY_PLATFORM, Pin, PinnedFile, SourceKind, ToolchainSpec

# A conda channel that is a relative path, or a package index that is no URL.
_LOCAL_REGISTRY = re.compile(r"--channel=\.|--index=(?!.*://)")


def lock_path(ctx: Context, project: Project | None) -> Path:
    """Return the lock that is in force: the project's, or with no project the store's."""
    if project:
        return project.lock_folder / lockfile.NAME
    return store_lock_path(ctx)


def store_lock_path(ctx: Context) -> Path:
    """Return the lock of what this machine has fetched."""
    return store.top_level(ctx, store.FIRST_FETCH_PINS)


def bundles_lock_path(ctx: Context) -> Path:
    """Return the lock of what imported bundles hold."""
    return store.top_level(ctx, store.BUNDLE_PINS)


def from_config(spec: ToolchainSpec) -> Pin:
    """Return the pin that the config alone gives. Only a `sha256` there makes it resolved."""
    source = spec.source
    assert source is not None
    kind, request = _request_of(source)
    files: tuple[PinnedFile, ...] = ()
    if source.url and source.sha256:
        files = (PinnedFile(file=addresses.file_name(source.url), sha256=source.sha256),)
    # A registry serves other files to each platform. A URL or a repository serves the same.
    portable = kind in ("url", "git") and not spec.per_platform
    return Pin(
        name=spec.source_table_name,
        platform=ANY_PLATFORM if portable else spec.platform.name,
        source=kind,
        request=tuple(request),
        files=files,
    )


def _request_of(source: SourceTable) -> tuple[SourceKind, list[str]]:
    """Return a source's kind, and its request as the lock spells it."""
    if source.url:
        return "url", [addresses.for_lock(source.url)]
    if source.git:
        return "git", [addresses.for_lock(source.git), source.rev or ""]
    words = sorted(source.conda or source.pypi)
    if source.channel:
        words.append(f"--channel={source.channel}")
    if source.index:
        words.append(f"--index={source.index}")
    if source.pypi and source.python:
        words.append(f"--python={source.python}")
    request = [addresses.for_lock(word) for word in words]
    if source.conda:
        return "conda", request
    return "pypi", request


def find(ctx: Context, path: Path, configured: Pin) -> Pin | None:
    """Return one lock's pin for a request. A digest in the config outranks one in a lock."""
    if not path.exists():
        return None
    # Parsing a conda lock takes longer than all else that finding a stored toolchain does.
    all_pins = state.cached_probe(
        ctx, list[Pin], ("lock", sha256(path)), (), lambda: lockfile.read(path)
    )
    matches = [pin for pin in all_pins if pin.request_key == configured.request_key]
    matches.sort(key=lambda pin: pin.name != configured.name)  # The table's own pin comes first.
    for pin in matches:
        if not configured.is_resolved or configured.downloads == pin.downloads:
            return replace(pin, name=configured.name)
    return None


def best_known(
    ctx: Context, project: Project | None, spec: ToolchainSpec, *, locked: bool = False
) -> Pin:
    """Return the pin to use, which is unresolved if neither a lock nor the config has one."""
    configured = from_config(spec)
    path = lock_path(ctx, project)
    pin = find(ctx, path, configured)
    if pin:
        return pin
    if locked:
        raise NotLockedError(
            f"--locked was given, and {path} does not pin {configured.name} as it is configured",
            details=[" ".join(configured.request)],
            hint=f"run `invoke lock {configured.name}`, and commit the file",
        )
    # One path may mean another thing in another project, so the store's pins do not apply to it.
    if _is_local(configured):
        return configured
    pin = find(ctx, bundles_lock_path(ctx), configured)
    # A URL should mean the same bytes for ever. A branch or a range is expected to move.
    if pin is None and (configured.source == "url" or ctx.offline):
        pin = find(ctx, store_lock_path(ctx), configured)
    return pin or configured


def digest_came_from_another_url(ctx: Context, pin: Pin) -> bool:
    """Say whether this machine knows a pin's digest, but never had those bytes from its URL."""
    if pin.source != "url" or not pin.is_resolved:
        return False
    known_pins = lockfile.read(store_lock_path(ctx)) + lockfile.read(bundles_lock_path(ctx))
    origins = {known.request for known in known_pins if known.downloads == pin.downloads}
    if not origins:
        return False
    return _is_local(pin) or pin.request not in origins


def _is_local(pin: Pin) -> bool:
    """Say whether a pin's request names a path on this machine."""
    if pin.source in ("url", "git"):
        return not addresses.is_remote(pin.request[0])
    return any(_LOCAL_REGISTRY.match(word) for word in pin.request)


def record(ctx: Context, project: Project | None, pin: Pin) -> None:
    """Put a pin in the lock that is in force, in place of its table's earlier pin."""
    if project is None:
        remember(ctx, pin)
        return

    def with_new_pin(old_pins: list[Pin]) -> list[Pin]:
        others = [old for old in old_pins if (old.name, old.platform) != (pin.name, pin.platform)]
        return [*others, pin]

    path = lock_path(ctx, project)
    try:
        edit(ctx, path, with_new_pin)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        ctx.report.warn(f"{path} is read-only, so {pin.name} is pinned in the store alone")


def warn_if_trusted_on_first_use(
    ctx: Context, project: Project | None, spec: ToolchainSpec, pin: Pin
) -> None:
    """Warn if a newly recorded pin's digest rests on nothing but a download."""
    if pin.source == "url" and not from_config(spec).is_resolved:
        file = pin.files[0]
        ctx.report.warn(
            f"no SHA-256 is published for {file.file}, so its first fetch is trusted. "
            f"{lock_path(ctx, project)} now pins it to {file.sha256}"
        )


def remember(ctx: Context, pin: Pin) -> None:
    """Put a pin in the store's lock of what this machine has fetched."""
    _replace_by_request(ctx, store_lock_path(ctx), [pin])


def remember_imported(ctx: Context, imported: Iterable[Pin]) -> None:
    """Put a bundle's pins in the store's lock of what bundles hold."""
    _replace_by_request(ctx, bundles_lock_path(ctx), imported)


def _replace_by_request(ctx: Context, path: Path, new_pins: Iterable[Pin]) -> None:
    """Add pins to one of the store's locks. These serve many projects, so names mean nothing."""

    def with_new_pins(old_pins: list[Pin]) -> Iterable[Pin]:
        latest = {pin.request_key: pin for pin in (*old_pins, *new_pins)}
        return latest.values()

    edit(ctx, path, with_new_pins)


def edit(ctx: Context, path: Path, change: Callable[[list[Pin]], Iterable[Pin]]) -> None:
    """Read, change and write a lock, while no other process does."""
    with store.locked_by_name(ctx, state.key_of(path), str(path)):
        lockfile.write(path, change(lockfile.read(path)))
