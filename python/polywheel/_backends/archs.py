"""Chooses a backend's archs: the flag, then its variable, then the file, then the machine."""

from __future__ import annotations

import re
from collections.abc import Iterable

from polywheel._backends.kind import BackendQuery, Kind
from polywheel._backends.model import Arch
from polywheel._base.errors import ConfigError, SdkError
from polywheel._config.backend_tables import BackendTable

NATIVE = "native"
DETECTED, DEFAULT = "this machine's devices", "the default"


def split(texts: Iterable[str]) -> list[str]:
    """Return the words of lists as people type them, with `;`, `,` or spaces between."""
    return [word for text in texts for word in re.split(r"""[;,\s"']+""", text) if word]


def choose(query: BackendQuery, kind: Kind, flag: Iterable[str]) -> tuple[tuple[Arch, ...], str]:
    """Return the archs, and where they came from. Devices are probed only when none is named."""
    ctx, table = query.ctx, query.table
    variable = table.arch_variable
    given = [
        (split(flag), "--arch"),
        (split([ctx.value(variable) or ""]) if variable else [], variable or ""),
        (split(table.archs), f"tool.polywheel.backends.{query.name}.archs"),
    ]
    words, origin = next(((words, origin) for words, origin in given if words), ([], ""))
    if not words and (table.default_archs or variable):
        words = [arch for arch in kind.devices(ctx, table) if arch]
        origin = DETECTED if words else DEFAULT
        words = words or list(table.default_archs)
    elif NATIVE in map(str.lower, words):
        words = [word for word in words if word.lower() != NATIVE] + _native(query, kind, origin)
    return parse(kind, table, words, origin), origin


def named(kind: Kind, table: BackendTable, texts: Iterable[str], origin: str) -> tuple[Arch, ...]:
    """Return the archs that are known without looking at a machine."""
    return parse(kind, table, [word for word in split(texts) if word.lower() != NATIVE], origin)


def parse(kind: Kind, table: BackendTable, words: list[str], origin: str) -> tuple[Arch, ...]:
    try:
        return kind.parse_archs(table, words)
    except ArchError as error:
        raise ConfigError(
            f"{origin} names {error.word!r}, which is not an arch of this backend", hint=error.hint
        ) from None


class ArchError(ValueError):
    def __init__(self, word: str, hint: str) -> None:
        super().__init__(word)
        self.word = word
        self.hint = hint


def refuse_unsupported(archs: Iterable[Arch], supported: list[str], compiler: str) -> None:
    lacking = [arch.name for arch in archs if arch.name not in supported]
    if lacking:
        raise SdkError(
            f"{compiler} cannot compile for {', '.join(lacking)}",
            details=[f"it supports {' '.join(supported)}"],
            hint="change the archs, or use another toolkit; POLYWHEEL_FETCH_SDK=1 fetches one",
        )


def _native(query: BackendQuery, kind: Kind, origin: str) -> list[str]:
    found = [arch for arch in kind.devices(query.ctx, query.table) if arch]
    if not found:
        raise SdkError(
            f"{origin} says `native`, but no {query.name} device was found",
            hint="name the archs instead, which needs no device",
        )
    return found
