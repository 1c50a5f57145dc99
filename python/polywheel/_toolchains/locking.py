"""Brings a lock up to date with the config."""

from __future__ import annotations

from collections.abc import Sequence

from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._config.model import Project
from polywheel._toolchains import catalog, lockfile, pins
from polywheel._toolchains.failures import OfflineError
from polywheel._toolchains.install import job_for, unpacked
from polywheel._toolchains.model import ANY_PLATFORM, Pin, Wanted
from polywheel._toolchains.sources import source_of, url


def gathered(ctx: Context, project: Project | None, wanted: Wanted) -> Pin:
    """Return a toolchain's pin, with all its files in the store's downloads."""
    with job_for(ctx, wanted) as job:
        pin = pins.answer(ctx, project, pins.asked(wanted))
        source = source_of(pin.source)
        pin = source.gather(job, pin if pin.downloads else source.resolve(job, pin))
    pins.remember(ctx, pins.of_store(ctx), [pin])
    return pin


def confirm(ctx: Context, wanted: Wanted, pin: Pin) -> None:
    """Fetch a new URL though its digest is stored: that may be left over from the old version."""
    if not pins.is_unproven(ctx, pin):
        return
    with job_for(ctx, wanted) as job:
        try:
            if pins.is_unproven(ctx, pin):  # Whoever held the lock may have fetched it.
                pins.remember(ctx, pins.of_store(ctx), [url.gather(job, pin, anew=True)])
        except OfflineError:
            ctx.report.warn(
                f"{wanted.name} is taken from the store by its sha256, which came from another "
                "URL. If the url names a new version, the sha256 must change too"
            )


def update(
    ctx: Context,
    project: Project | None,
    wanted: Sequence[Wanted],
    afresh: bool,
) -> list[str]:
    """Pin what is not pinned, or with `afresh` everything. Return a line for each change."""
    path = pins.in_force(ctx, project)
    before = lockfile.read(path)
    new, requests = {}, {}
    for item in wanted:
        if item.source is None or item.source.path:
            continue
        request = pins.asked(item)
        if (request.name, request.platform) in new:
            continue
        requests[request.name, request.platform] = request
        try:
            pin = request if afresh else pins.answer(ctx, project, request)
            if pin not in before:
                confirm(ctx, item, pin)
            new[pin.name, pin.platform] = pin if pin.downloads else _resolved(ctx, item, pin)
        except ToolchainError as error:
            if not item.table.optional:
                raise
            ctx.report.warn(f"the optional toolchain {item.name} is not pinned: {error}")

    def changed(old: list[Pin]) -> list[Pin]:
        kept = [pin for pin in old if project is None or _in_use(project, pin, new)]
        fresh = {pin.question for pin in new.values()} if project is None else set()
        return [*(pin for pin in kept if pin.question not in fresh), *new.values()]

    pins.edit(ctx, path, changed)
    for key, pin in new.items():
        if pin not in before:
            pins.announce(ctx, project, requests[key], pin)
    after = lockfile.read(path)
    names = {(pin.name, pin.platform) for pin in after}
    return [f"pinned {pin.name} for {pin.platform}" for pin in after if pin not in before] + [
        f"dropped {pin.name} for {pin.platform}"
        for pin in before
        if (pin.name, pin.platform) not in names
    ]


def _resolved(ctx: Context, wanted: Wanted, request: Pin) -> Pin:
    with job_for(ctx, wanted) as job:
        pin = source_of(request.source).resolve(job, request)
        # An error page or a cut archive, once pinned, would be enforced in every project.
        pin = pin if pin.downloads else unpacked(job, wanted, pin)
    pins.remember(ctx, pins.of_store(ctx), [pin])
    return pin


def _in_use(project: Project, pin: Pin, new: dict[tuple[str, str], Pin]) -> bool:
    """Keep other machines' pins, and those of catalog entries that are fetched on demand."""
    table = project.settings.toolchains.get(pin.name) or catalog.entries().get(pin.name)
    if table is None or (pin.name, pin.platform) in new:
        return False
    portable_now = (pin.name, ANY_PLATFORM) in new
    return bool(table.platforms) or not (portable_now or table.path)
