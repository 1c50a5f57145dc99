"""A backend that is data alone: an SDK's parts, arch names, and a way to list devices."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from itertools import chain

from polywheel._backends.archs import ArchError
from polywheel._backends.kind import BackendQuery, Survey
from polywheel._backends.model import Arch, Backend
from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, near_match
from polywheel._compile.model import Compilers
from polywheel._config.backend_tables import BackendTable, DevicesTable, PartTable
from polywheel._sdk import places
from polywheel._sdk.model import Search
from polywheel._sdk.search import search


def survey(query: BackendQuery) -> Survey:
    exported = {name: text for one in query.toolchains for name, text in one.variables.items()}
    ctx = query.ctx.with_env(exported)

    def look(name: str, part: PartTable) -> Search:
        candidates = chain(
            places.from_variables(ctx, part),
            places.in_packages(part, query.site_dirs),
            places.usual(ctx, part, query.root),
        )
        return search(name, part, candidates)

    return Survey(tuple(look(name, part) for name, part in needed_parts(query).items()))


def needed_parts(query: BackendQuery) -> dict[str, PartTable]:
    parts = {name.lower(): part for name, part in query.table.sdk.items()}
    wanted = [name.lower() for name in query.table.parts]
    unknown = [name + near_match(name, parts) for name in wanted if name not in parts]
    if unknown:
        raise ConfigError(
            f"tool.polywheel.backends.{query.name}.parts names {', '.join(unknown)}",
            hint=f"the parts of this SDK are: {', '.join(parts) or 'none'}",
        )
    return {name: part for name, part in parts.items() if not wanted or name in wanted}


def parse_archs(table: BackendTable, words: Sequence[str]) -> tuple[Arch, ...]:
    known = {name.lower(): name for name in table.known_archs}
    spelled: dict[str, str] = {}
    for word in words:
        if known and word.lower() not in known:
            raise ArchError(word, f"use one of {', '.join(known.values())}")
        if not re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", word):
            raise ArchError(word, "an arch is letters and digits, with `.`, `_` or `-` between")
        spelled.setdefault(word.lower(), known.get(word.lower(), word))
    variable = table.arch_variable
    return tuple(
        Arch(name, re.sub("[._]", "-", name), (word,), {variable: word} if variable else {})
        for name, word in sorted(spelled.items())
    )


def devices(ctx: Context, table: BackendTable) -> list[str]:
    """A device whose arch cannot be told is an empty string."""
    how = table.devices or DevicesTable()
    found = _listed(ctx, how) if how.command else [""] * len(glob.glob(how.nodes or ""))
    for name in how.visible:
        if name in ctx.env:
            return found[
                : len([item for item in ctx.env[name].split(",") if item.strip().isdigit()])
            ]
    return found


def wheel_suffix(name: str, table: BackendTable) -> str:
    return name


def complete(
    query: BackendQuery, survey: Survey, backend: Backend, compilers: Compilers
) -> Backend:
    return backend


def _listed(ctx: Context, how: DevicesTable) -> list[str]:
    program = ctx.which(how.command[0])
    if program is None:
        return []
    try:
        pattern = re.compile(how.pattern)
    except re.error as error:
        raise ConfigError(
            f"the devices' pattern {how.pattern!r} is not a regular expression: {error}",
            hint="correct `devices.pattern` in the backend's table",
        ) from None

    def probe() -> str:
        hint = "name the archs, so that no device is probed"
        return process.capture(ctx, [program, *how.command[1:]], hint=hint, timeout=30).output

    # These tools take seconds, and /dev changes whenever a device comes or goes.
    listing = state.cached_probe(ctx, str, how.command, [program, "/dev"], probe)
    return ["".join(match.groups("")) for match in pattern.finditer(listing)]
