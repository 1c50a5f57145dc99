"""Lays a project's toolchain tables over the catalog's, and checks the result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeVar

from msgspec.structs import replace

from polywheel._base.errors import ConfigError
from polywheel._config.toolchain_tables import SourceTable, ToolchainTable
from polywheel._toolchains import platforms
from polywheel._toolchains.model import Wanted

Layer = tuple[str, ToolchainTable]
T = TypeVar("T", bound=SourceTable)

# Nothing would take this for a password, so it would be shown and stored.
_BROKEN_LOGIN = re.compile(r"://[^/@\[:]*:(?!\d+/)[^/?#@]*[/?#\s].*@")
_KINDS = ("url", "conda", "pypi", "git", "path")
_GOES_WITH = {
    "sha256": ("url",),
    "mirrors": ("url", "git"),
    "channel": ("conda",),
    "index": ("pypi",),
    "rev": ("git",),
    "aliases": ("url", "conda", "pypi", "git"),
    "md5": ("url", "conda", "pypi", "git"),
}


def merged(name: str, layers: Sequence[Layer], backend: str, platform: str, base: Path) -> Wanted:
    """A later source replaces an earlier one whole. Any other key amends what is there."""
    table, owner, per_platform = ToolchainTable(), name, False
    source: SourceTable | None = SourceTable()
    for layer_name, layer in layers:
        table = _over(table, layer)
        where = f"toolchains.{layer_name}.platforms"
        rows = {platforms.named(key, where): row for key, row in layer.platforms.items()}
        row = rows.get(platform, SourceTable())
        if _kinds(row):
            shared = SourceTable() if _kinds(layer) else _over(SourceTable(), layer)
            source, owner, per_platform = _over(shared, row), layer_name, True
        elif _kinds(layer):
            source, owner, per_platform = _over(_over(SourceTable(), layer), row), layer_name, False
        elif any(map(_kinds, rows.values())) and not (per_platform and owner == layer_name):
            # A row for another machine leaves this entry's own row, and no more general source.
            source, owner = None, layer_name
        elif source is not None:
            source = _over(_over(source, layer), row)
    if source and source.sha256:
        source = replace(source, sha256=source.sha256.strip().lower().removeprefix("sha256:"))
    mistakes = [*_use_mistakes(table), *(_source_mistakes(source) if source else ())]
    if mistakes:
        raise ConfigError(
            f"tool.polywheel.toolchains.{layers[-1][0]} cannot be used",
            details=mistakes,
            hint="docs/toolchains.md shows a table for each kind of source",
        )
    return Wanted(name, backend, platform, table, source, owner, per_platform, base)


def _kinds(source: SourceTable) -> list[str]:
    return [kind for kind in _KINDS if getattr(source, kind)]


def _over(below: T, above: SourceTable) -> T:
    unset = type(below)()
    changes = {}
    for key in below.__struct_fields__:
        value = getattr(above, key)
        if value != getattr(unset, key):
            changes[key] = getattr(below, key) | value if isinstance(value, dict) else value
    return replace(below, **changes)


def _source_mistakes(source: SourceTable) -> Iterator[str]:
    kinds = _kinds(source)
    if len(kinds) != 1:
        given = f"has {' and '.join(kinds)}" if kinds else "has no source"
        yield f"it {given}; give exactly one of {', '.join(_KINDS)}"
        return
    for key, owners in _GOES_WITH.items():
        if getattr(source, key) and kinds[0] not in owners:
            yield f"{key} goes with {' or '.join(owners)}, and the source is {kinds[0]}"
    if source.sha256 and not re.fullmatch("[0-9a-f]{64}", source.sha256):
        yield "sha256 must be 64 hexadecimal digits"
    if not all(re.fullmatch("[0-9a-fA-F]{8,32}", prefix) for prefix in source.md5.values()):
        yield "each md5 must be 8 to 32 hexadecimal digits"
    if source.git and not source.rev:
        yield "git needs a rev: a commit, a tag or a branch"
    words = (source.git, source.rev, source.python, *source.mirrors, *source.pypi)
    for word in words:
        if word and (word.startswith("-") or "\n" in word):
            yield f"{word!r} starts with a dash or holds a line break"
    places = (source.url, source.git, source.channel, source.index, *source.mirrors)
    if any(_BROKEN_LOGIN.search(place) for place in places if place):
        yield "a URL's password holds /, ?, # or a space, which must be percent-encoded"
    inner = (source.subdir or ".", *source.md5, *source.aliases, *source.aliases.values())
    yield from _leaving(inner, "the toolchain")


def _use_mistakes(table: ToolchainTable) -> Iterator[str]:
    for name in (*table.env, *(table.override or ())):
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            yield f"{name!r} is not a variable's name"
    inner = (table.plugin or ".", *table.files.values(), *table.links.values())
    yield from _leaving([path.removeprefix("{root}/") for path in inner], "the toolchain")
    yield from _leaving(list(table.links), "the project")


def _leaving(paths: Sequence[str], place: str) -> Iterator[str]:
    for path in paths:
        if path.startswith("/") or ".." in PurePosixPath(path).parts:
            yield f"{path} must be a relative path inside {place}"
