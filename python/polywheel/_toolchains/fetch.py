"""Hands out toolchains: the user's own, else the store's, else a download."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, PolywheelError, ToolchainError
from polywheel._base.freshness import sha256
from polywheel._config.model import Project
from polywheel._toolchains import addresses, exports, own, pins, platforms, select, stored, symlinks
from polywheel._toolchains.failures import OfflineError
from polywheel._toolchains.model import STORE, Pin, Toolchain, Wanted

Starting = Callable[[str], None]


def present(
    ctx: Context, project: Project | None, wanted: Wanted, sites: Sequence[Path] = ()
) -> Toolchain | None:
    """Return a toolchain if it is on this machine. Nothing is downloaded or written."""
    found = _users(ctx, wanted, sites)
    if found or wanted.source is None:
        return found
    return _stored(ctx, wanted, pins.answer(ctx, project, pins.asked(wanted)))


def ensure(
    ctx: Context,
    project: Project | None,
    wanted: Sequence[Wanted],
    starting: Starting,
    locked: bool = False,
    sites: Sequence[Path] = (),
) -> tuple[Toolchain, ...]:
    """Return all the toolchains of one build, and make the project's links match them."""
    fetched = tuple(found for _, found in obtain(ctx, project, wanted, starting, locked, sites))
    if project:
        symlinks.sync(ctx, project, wanted[0].backend if wanted else "", fetched)
    return fetched


def obtain(
    ctx: Context,
    project: Project | None,
    wanted: Sequence[Wanted],
    starting: Starting,
    locked: bool = False,
    sites: Sequence[Path] = (),
) -> list[tuple[Wanted, Toolchain]]:
    """Fetch what is missing. `sites` are the build environment's folders of packages."""
    fetched, missing = [], []
    for item in wanted:
        try:
            toolchain = _users(ctx, item, sites) or _ours(ctx, project, item, starting, locked)
            fetched.append((item, toolchain))
            _check_python(ctx, item, toolchain, sites)
            _check_left_over(ctx, project, item, toolchain)
        except ToolchainError as error:
            if item.table.optional and not isinstance(error, pins.NotLockedError):
                ctx.report.warn(f"going on without the optional toolchain {item.name}: {error}")
            elif isinstance(error, OfflineError):
                missing.append(f"{item.name}  {' '.join(pins.asked(item).request)}")
            else:
                raise
    if missing:
        raise OfflineError(*missing)
    return fetched


def _users(ctx: Context, wanted: Wanted, sites: Sequence[Path]) -> Toolchain | None:
    found = own.find(ctx, wanted, sites)
    if found is None:
        return None
    identity = own.identity(found.root)
    return exports.described(wanted, found.root, identity, found.origin, found.variables)


def _stored(ctx: Context, wanted: Wanted, pin: Pin) -> Toolchain | None:
    if not pin.downloads:
        return None
    folder = stored.folder_for(ctx, wanted, pin)
    root = stored.root_of(folder)
    if root is None:
        return None
    if entry := stored.read_entry(folder):
        platforms.check_programs(wanted, entry.programs)
    subdir = wanted.source.subdir if wanted.source else None
    if subdir and not (root / subdir).is_dir():
        raise ConfigError(
            f"the toolchain {wanted.name} has no folder {subdir}",
            hint=f"look in {root}, and correct its subdir",
        )
    return exports.described(wanted, root / (subdir or ""), folder.name, STORE, {})


def _ours(
    ctx: Context, project: Project | None, wanted: Wanted, starting: Starting, locked: bool
) -> Toolchain:
    if wanted.source is None:
        raise _unavailable(wanted)
    request = pins.asked(wanted)
    recorded = pins.find(ctx, pins.in_force(ctx, project), request)
    pin = recorded or pins.answer(ctx, project, request, locked)
    if recorded and wanted.source.url and not addresses.is_remote(wanted.source.url):
        _check_unchanged(ctx, Path(addresses.located(ctx, wanted.source.url, wanted.base)), pin)
    if recorded is None and request.downloads:
        from polywheel._toolchains.locking import confirm

        confirm(ctx, wanted, pin)
    toolchain = _stored(ctx, wanted, pin)
    if toolchain is None:
        from polywheel._toolchains.install import install

        starting(f"{wanted.name} is not {'in the store' if pin.downloads else 'pinned yet'}")
        pin = install(ctx, project, wanted)
        toolchain = _stored(ctx, wanted, pin)
        assert toolchain is not None
    if recorded is None:
        pins.record(ctx, project, pin)
        pins.announce(ctx, project, request, pin)
    return toolchain


def _check_python(ctx: Context, wanted: Wanted, found: Toolchain, sites: Sequence[Path]) -> None:
    made_for = wanted.source.python if wanted.source and found.origin == STORE else None
    ours = re.search(r"/python(3\.\d+)t?/", f"{sites[0]}/") if made_for and sites else None
    if ours and not f"{made_for}.".startswith(f"{ours[1]}."):
        ctx.report.warn(f"{wanted.name} is for Python {made_for}, and this build uses {ours[1]}")


def _check_left_over(
    ctx: Context, project: Project | None, wanted: Wanted, found: Toolchain
) -> None:
    """What `invoke env` exported stays in the shell when the backend or the version changes."""
    if found.origin not in own.overrides(wanted) or not wanted.source or wanted.source.path:
        return
    if found.root.is_relative_to(ctx.store / "toolchains"):
        pin = pins.answer(ctx, project, pins.asked(wanted))
        if not found.root.is_relative_to(stored.folder_for(ctx, wanted, pin)):
            ctx.report.warn(
                f"{found.origin} names a toolchain of the store that is not pinned as "
                f"{wanted.name}. It is used; if it is left over from `invoke env`, open a new shell"
            )


def _check_unchanged(ctx: Context, path: Path, pin: Pin) -> None:
    """Whoever replaces an archive on their own disk does not expect the old one's contents."""
    if not path.is_file():
        return
    if state.cached_probe(ctx, str, "sha256", [path], lambda: sha256(path)) != pin.files[0].sha256:
        raise ToolchainError(
            f"{path} is not the file that {pin.name} is pinned to",
            hint=f"to use it, correct any sha256 and run `invoke lock --update {pin.name}`",
        )


def _unavailable(wanted: Wanted) -> PolywheelError:
    rows = {platforms.named(name, wanted.name) for name in wanted.table.platforms}
    known = sorted(rows - {wanted.platform})
    ways = [f"set {name} to your own" for name in own.overrides(wanted)[:1]]
    ways.append(f"give [tool.polywheel.toolchains.{wanted.name}] a source")
    return ToolchainError(
        f"{wanted.name} exists for {' and '.join(known)}, and not for {wanted.platform}",
        hint=f"{', '.join(ways)}, or set {select.switch_name(wanted.name)}=0",
    )
