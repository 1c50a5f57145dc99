"""Brings a lock up to date with the config."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._config.model import Project
from polywheel._toolchains import catalog, install
from polywheel._toolchains.lock import lockfile, pins
from polywheel._toolchains.model import ANY_PLATFORM, Pin, ToolchainSpec

_PinsByTable = Mapping[tuple[str, str], Pin]
"""Pins by their name and platform. A project's lock has one pin for each such pair."""


def update_lock(
    ctx: Context, project: Project | None, specs: Sequence[ToolchainSpec], *, afresh: bool
) -> list[str]:
    """Pin what is not pinned, or with `afresh` everything. Return a line for each change."""
    path = pins.lock_path(ctx, project)
    before = lockfile.read(path)
    new_pins = {}
    spec_of = {}
    for spec in specs:
        if spec.source is None or spec.source.path:
            continue
        configured = pins.from_config(spec)
        key = (configured.name, configured.platform)
        if key in new_pins:  # Several backends or platforms can share a table.
            continue
        try:
            pin = configured if afresh else pins.best_known(ctx, project, spec)
            if pin not in before:
                install.confirm_new_url(ctx, spec, pin)
            if not pin.is_resolved:
                pin = install.resolve(ctx, spec)
        except ToolchainError as error:
            if not spec.table.optional:
                raise
            ctx.report.warn(f"the optional toolchain {spec.name} is not pinned: {error}")
        else:
            new_pins[key] = pin
            spec_of[key] = spec

    pins.edit(ctx, path, lambda old_pins: _merged(project, old_pins, new_pins))
    for key, pin in new_pins.items():
        if pin not in before:
            pins.warn_if_trusted_on_first_use(ctx, project, spec_of[key], pin)
    return _describe_changes(before, lockfile.read(path))


def _merged(project: Project | None, old_pins: list[Pin], new_pins: _PinsByTable) -> list[Pin]:
    """Return the new pins, and the old ones that are still of use."""
    if project:
        kept = [pin for pin in old_pins if _is_still_configured(project, pin, new_pins)]
    else:
        # The store's lock serves every project, so only a newer pin of a request drops one.
        replaced = {pin.request_key for pin in new_pins.values()}
        kept = [pin for pin in old_pins if pin.request_key not in replaced]
    return [*kept, *new_pins.values()]


def _is_still_configured(project: Project, pin: Pin, new_pins: _PinsByTable) -> bool:
    """Say whether an old pin stays, as other platforms' pins and on-demand toolkits' pins do."""
    table = project.settings.toolchains.get(pin.name) or catalog.entries().get(pin.name)
    if table is None or (pin.name, pin.platform) in new_pins:
        return False
    if table.platforms:
        return True
    one_pin_serves_all = (pin.name, ANY_PLATFORM) in new_pins
    return not one_pin_serves_all and not table.path


def _describe_changes(before: list[Pin], after: list[Pin]) -> list[str]:
    """Return a line for each pin that is new or changed, and each that is gone."""
    lines = []
    for pin in after:
        if pin not in before:
            lines.append(f"pinned {pin.name} for {pin.platform}")
    remaining = {(pin.name, pin.platform) for pin in after}
    for pin in before:
        if (pin.name, pin.platform) not in remaining:
            lines.append(f"dropped {pin.name} for {pin.platform}")
    return lines
