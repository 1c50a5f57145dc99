"""The tasks `cache.*`, which look after the store."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from invoke.collection import Collection
from invoke.context import Context as InvokeContext
from invoke.tasks import task

from polywheel._base.errors import ConfigError, ToolchainError
from polywheel._base.events import amount
from polywheel._fronts import arguments
from polywheel._fronts.boundary import boundary, optional_project

if TYPE_CHECKING:
    from polywheel._base.context import Context
    from polywheel._toolchains.cache import Item
    from polywheel._toolchains.model import Pin

_DRY_RUN = {"dry_run": "Say what would go, and remove nothing."}
_SHOWN_FAULTS = 5


@task(name="list", help={"json": "Print one JSON object for each item."}, auto_shortflags=False)
def list_items(_: InvokeContext, json: bool = False) -> None:
    """Show what the store holds, with sizes and the last use."""
    with boundary() as ctx:
        from polywheel._base import state
        from polywheel._toolchains import cache

        items = cache.items(ctx)
        if json:
            print(state.to_json(items).decode())
            return
        _print_items(items)
        print(f"{_total(items)} in {ctx.store}")


@task(help={"repair": "Remove what is damaged, to be fetched again."}, auto_shortflags=False)
def verify(_: InvokeContext, repair: bool = False) -> None:
    """Read every toolchain and download, and fail if one is damaged."""
    with boundary() as ctx:
        from polywheel._toolchains import cache

        checked = list(cache.damage(ctx))
        damaged = [item for item, faults in checked if faults]
        lines = []
        for item, faults in checked:
            more = f" and {len(faults) - _SHOWN_FAULTS} more" * (len(faults) > _SHOWN_FAULTS)
            lines += [f"{item.name}: {', '.join(faults[:_SHOWN_FAULTS])}{more}"] * bool(faults)
        if damaged and not (repair and cache.remove(ctx, damaged) == damaged):
            raise ToolchainError(
                f"{len(damaged)} of {len(checked)} items in {ctx.store} are damaged",
                details=lines,
                hint="`invoke cache.verify --repair` removes them, and the next build fetches them",
            )
        for line in lines:
            print(f"removed {line}")
        print(f"{len(checked) - len(damaged)} items are intact")


@task(
    help={"days": "Remove what has gone unused this long. The default is 30.", **_DRY_RUN},
    auto_shortflags=False,
)
def prune(_: InvokeContext, days: str = "30", dry_run: bool = False) -> None:
    """Remove leftovers and what is no longer used, less what this project's lock names."""
    with boundary() as ctx:
        from polywheel._toolchains import cache

        if not (days.isascii() and days.isdecimal() and len(days) < 10):
            raise ConfigError(f"--days {days} is not a whole number", hint="try `--days 30`")
        ctx, project = optional_project(ctx)
        _remove(ctx, cache.unused(ctx, project, int(days)), dry_run)


@task(help=dict(_DRY_RUN), auto_shortflags=False)
def clear(_: InvokeContext, dry_run: bool = False) -> None:
    """Remove all that polywheel put in the store, less the digests of first fetches."""
    with boundary() as ctx:
        from polywheel._toolchains import cache

        _remove(ctx, cache.items(ctx), dry_run)


@task(
    help={
        "file": "The bundle to write.",
        "toolchain": "A toolchain to add, though this machine does not need it. May be repeated.",
        **{key: arguments.HELP[key] for key in ("backend", "python", "framework", "locked")},
    },
    iterable=["backend", "python", "framework", "toolchain"],
    auto_shortflags=False,
)
def export(
    _: InvokeContext,
    file: str,
    backend: list[str] | None = None,
    python: list[str] | None = None,
    framework: list[str] | None = None,
    toolchain: list[str] | None = None,
    locked: bool = False,
    verbose: bool = False,
) -> None:
    """Write all that the project's builds download to one file. With no project, the store's."""
    with boundary(verbose) as ctx:
        from polywheel._steps.export import export_project, export_store

        ctx, project = optional_project(ctx)
        path = ctx.expand(file)
        if path.is_dir():
            raise ConfigError(f"{path} is a folder", hint="name a file, such as bundle.tar")
        if project:
            options = arguments.options(
                backend=backend, python=python, framework=framework, locked=locked
            )
            held = export_project(ctx, project, options, toolchain or (), path)
        elif backend or python or framework or toolchain:
            raise ConfigError("there is no project here", hint="leave the flags out to export all")
        else:
            held = export_store(ctx, path)
        print(f"{path} ({amount(path.stat().st_size)}) holds {_contents(*held)}")


@task(name="import", help={"file": "The bundle to read."}, auto_shortflags=False)
def import_bundle(_: InvokeContext, file: str) -> None:
    """Check a bundle and add it to the store."""
    with boundary() as ctx:
        from polywheel._toolchains import bundle

        print(f"imported {_contents(*bundle.read(ctx, ctx.expand(file)))}")


def _contents(pinned: Sequence[Pin], wheels: Sequence[str]) -> str:
    names = ", ".join(sorted({pin.name for pin in pinned}))
    return f"{len(wheels)} Python packages and these toolchains: {names or 'none'}"


def _remove(ctx: Context, items: list[Item], dry_run: bool) -> None:
    from polywheel._toolchains import cache

    items = items if dry_run else cache.remove(ctx, items)
    _print_items(items)
    print(f"{'would remove' if dry_run else 'removed'} {_total(items)} from {ctx.store}")


def _total(items: Sequence[Item]) -> str:
    return amount(sum(item.size for item in items))


def _print_items(items: Sequence[Item]) -> None:
    """Print a line for each item, and one for each area of many small ones."""
    groups: dict[object, list[Item]] = {}
    for item in items:
        many = item.area in ("downloads", "facts")
        groups.setdefault(item.area if many else item.path, []).append(item)
    for key, group in groups.items():
        name = f"{len(group)} files" if isinstance(key, str) else group[0].name
        name += " (unfinished)" * all(item.unfinished for item in group)
        day = time.strftime("%Y-%m-%d", time.localtime(max(item.used for item in group)))
        print(f"{group[0].area:<11} {_total(group):>9}  {day}  {name}")


COLLECTION = Collection("cache", list_items, verify, prune, clear, export, import_bundle)
