"""Which toolchains a backend uses. This reads the config and the catalog, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, near_match
from polywheel._base.platforms import Platform
from polywheel._config.model import Project
from polywheel._config.toolchain_tables import ToolchainTable
from polywheel._toolchains import catalog, platforms
from polywheel._toolchains.layers import Layer, merged
from polywheel._toolchains.model import Wanted


def needed(
    ctx: Context,
    project: Project | None,
    backend: str,
    extra: Sequence[str] = (),
    platform: Platform | str | None = None,
) -> tuple[Wanted, ...]:
    """Return what a build of this backend uses: all that is switched on, and `extra` by name."""
    chosen = {
        wanted.name: wanted
        for wanted, layers in _offered(project, backend, platform)
        if _switched_on(ctx, wanted, layers[-1][1].enabled)
    }
    for name in extra:
        wanted = named(project, name, backend, platform)
        chosen.setdefault(wanted.name, wanted)
    return tuple(chosen.values())


def offered(
    project: Project | None, backend: str, platform: Platform | str | None = None
) -> list[Wanted]:
    """Return every toolchain that applies to a backend, whether it is switched on or not."""
    return [wanted for wanted, _ in _offered(project, backend, platform)]


def declared(ctx: Context, project: Project, backend: str, platform: str) -> list[Wanted]:
    """Return what a lock should cover: also what the project names and a switch leaves out."""
    return [
        wanted
        for wanted, layers in _offered(project, backend, platform)
        if layers[-1][0] in project.settings.toolchains
        or layers[-1][1].enabled
        or _switched_on(ctx, wanted, default=False)
    ]


def spare(ctx: Context, project: Project | None, backend: str, platform: str) -> list[Wanted]:
    """Return the catalog's toolchains for a backend that nobody has switched on or off."""
    return [
        wanted
        for wanted, layers in _offered(project, backend, platform)
        if layers[-1][1] is catalog.entries().get(layers[-1][0])
        and not _switched_on(ctx, wanted, layers[-1][1].enabled)
        and _switched_on(ctx, wanted, default=True)
    ]


def llvm(project: Project | None, backend: str, platform: str) -> Wanted:
    layers = _layers(project, "llvm", backend)
    if not layers:
        others = ", ".join(wanted.name for wanted in offered(project, backend, platform))
        raise ConfigError(
            f"the catalog has no LLVM for the backend {backend}",
            details=[f"it has {others}, which `invoke fetch NAME` takes"] if others else [],
            hint="add a [tool.polywheel.toolchains.llvm] table, or run `invoke fetch llvm`",
        )
    return _wanted(project, layers, backend, platform)


def named(
    project: Project | None, name: str, backend: str = "", platform: Platform | str | None = None
) -> Wanted:
    """Return one toolchain. `llvm` for the backend `ascend` is `ascend-llvm`."""
    known = {**catalog.entries(), **_own(project)}
    if f"{backend}-{name}" in known and role(f"{backend}-{name}") == name:
        name = f"{backend}-{name}"
    if name not in known:
        alike = [other for other in known if role(other) == name]
        if len(alike) != 1:
            raise ConfigError(
                f"there is no toolchain named {name}{near_match(name, known)}",
                hint=f"use one of {', '.join(alike or known)}",
            )
        name = alike[0]
    if role(name) != name:
        backend = name.removesuffix(f"-{role(name)}")
    return _wanted(project, _layers(project, role(name), backend, name), backend, platform)


def role(name: str) -> str:
    """Return `llvm` for `ascend-llvm`. A name that belongs to no backend is its own role."""
    entry = catalog.entries().get(name)
    if entry and entry.platforms and len(entry.backends) == 1:
        return name.removeprefix(f"{entry.backends[0]}-")
    return name


def switch_name(name: str) -> str:
    return "USE_" + re.sub("[^A-Z0-9]", "_", name.upper())


def _own(project: Project | None) -> Mapping[str, ToolchainTable]:
    return project.settings.toolchains if project else {}


def _applies(name: str, table: ToolchainTable, backend: str) -> bool:
    if role(name) != name:
        return name == f"{backend}-{role(name)}"
    return not table.backends or backend in map(str.lower, table.backends)


def _layers(project: Project | None, role_name: str, backend: str, asked: str = "") -> list[Layer]:
    """Return a role's tables from the most general on. None of them may apply."""
    names = [name for name in (role_name, f"{backend}-{role_name}") if role(name) == role_name]
    known = [(name, catalog.entries()[name]) for name in names if name in catalog.entries()]
    own = [(name, _own(project)[name]) for name in names if name in _own(project)]
    # A table for other backends serves one who asks for it by name, if nothing else would.
    anyway = asked if not (backend and known) else None
    own = [layer for layer in own if _applies(*layer, backend) or layer[0] == anyway]
    if own or asked or any(table.backends and _applies(n, table, backend) for n, table in known):
        return known + own
    return []


def _offered(
    project: Project | None, backend: str, platform: Platform | str | None
) -> list[tuple[Wanted, list[Layer]]]:
    roles = dict.fromkeys(map(role, (*catalog.entries(), *_own(project))))
    stacks = (_layers(project, name, backend) for name in roles)
    return [(_wanted(project, layers, backend, platform), layers) for layers in stacks if layers]


def _wanted(
    project: Project | None, layers: list[Layer], backend: str, platform: Platform | str | None
) -> Wanted:
    name = max((name for name, _ in layers), key=len)
    base = project.root if project else Path.cwd()
    if isinstance(platform, Platform):
        platform = platform.name
    return merged(name, layers, backend, platform or platforms.host(), base)


def _switched_on(ctx: Context, wanted: Wanted, default: bool) -> bool:
    if wanted.table.unless and ctx.switch(wanted.table.unless):
        return False
    for name in (wanted.name, role(wanted.name)):
        choice = ctx.switch(switch_name(name))
        if choice is not None:
            return choice
    return default
