"""Merges the tables that describe one toolchain, and checks the result."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from polywheel._base.errors import ConfigError
from polywheel._base.platforms import Platform
from polywheel._config.toolchain_tables import SourceTable, ToolchainTable
from polywheel._toolchains import platforms
from polywheel._toolchains.model import ToolchainSpec

T = TypeVar("T", bound=SourceTable)

# A password that holds `/`, `?`, `#` or a space. No URL parser would take it for a password, so
# it would be shown and stored.
_UNENCODED_PASSWORD = re.compile(r"://[^/@\[:]*:(?!\d+/)[^/?#@]*[/?#\s].*@")
_SOURCE_KINDS = ("url", "conda", "pypi", "git", "path")
_KINDS_THAT_TAKE_KEY = {
    "sha256": ("url",),
    "mirrors": ("url", "git"),
    "channel": ("conda",),
    "index": ("pypi",),
    "rev": ("git",),
    "aliases": ("url", "conda", "pypi", "git"),
    "md5": ("url", "conda", "pypi", "git"),
}


class Layer(NamedTuple):
    """One table of the catalog or of the project."""

    name: str
    table: ToolchainTable


def merge(
    layers: Sequence[Layer], backend: str, platform: Platform, base_folder: Path
) -> ToolchainSpec:
    """Lay tables over each other, the most general first.

    A later source replaces an earlier one whole. Any other key amends what is there.
    """
    # The names are a role, such as `llvm`, and its longer form for a backend, `ascend-llvm`.
    name = max((layer.name for layer in layers), key=len)
    table = ToolchainTable()
    source: SourceTable | None = SourceTable()
    source_table_name = name
    per_platform = False
    for layer in layers:
        table = _overlay(table, layer.table)
        rows = _platform_rows(layer)
        row = rows.get(platform, SourceTable())
        if _has_source(row):
            # Keys beside a general source belong to that source, so the row does not get them.
            shared_keys = SourceTable() if _has_source(layer.table) else layer.table
            source = _overlay(SourceTable(), shared_keys, row)
            source_table_name = layer.name
            per_platform = True
        elif _has_source(layer.table):
            source = _overlay(SourceTable(), layer.table, row)
            source_table_name = layer.name
            per_platform = False
        else:
            # A table with sources for other platforms alone leaves this platform without one.
            # The exception is a row for this platform in the catalog's entry of the same name.
            only_for_others = any(_has_source(other_row) for other_row in rows.values())
            has_catalog_row = per_platform and source_table_name == layer.name
            if only_for_others and not has_catalog_row:
                source = None
                source_table_name = layer.name
            elif source is not None:
                source = _overlay(source, layer.table, row)
    if source and source.sha256:
        source = replace(source, sha256=source.sha256.strip().lower().removeprefix("sha256:"))
    _check(layers[-1].name, table, source)
    return ToolchainSpec(
        name=name,
        backend=backend,
        platform=platform,
        table=table,
        source=source,
        source_table_name=source_table_name,
        per_platform=per_platform,
        base_folder=base_folder,
    )


def _platform_rows(layer: Layer) -> dict[Platform, SourceTable]:
    """Return a table's `platforms`, however their names are spelt."""
    origin = f"toolchains.{layer.name}.platforms"
    return {platforms.parse(key, origin): row for key, row in layer.table.platforms.items()}


def _kinds(source: SourceTable) -> list[str]:
    """Return the kinds of source that a table gives. A valid one gives exactly one."""
    return [kind for kind in _SOURCE_KINDS if getattr(source, kind)]


def _has_source(table: SourceTable) -> bool:
    return bool(_kinds(table))


def _overlay(base: T, *later_tables: SourceTable) -> T:
    """Return `base` with every key that the later tables set. Nested tables are merged."""
    defaults = type(base)()
    for later in later_tables:
        changes = {}
        for key in base.__struct_fields__:
            value = getattr(later, key)
            if value == getattr(defaults, key):
                continue
            if isinstance(value, dict):
                value = getattr(base, key) | value
            changes[key] = value
        base = replace(base, **changes)
    return base


def _check(name: str, table: ToolchainTable, source: SourceTable | None) -> None:
    """Raise one error that lists every mistake in a merged table."""
    mistakes = list(_usage_mistakes(table))
    if source:
        mistakes += _source_mistakes(source)
    if mistakes:
        raise ConfigError(
            f"tool.polywheel.toolchains.{name} cannot be used",
            details=mistakes,
            hint="docs/toolchains.md shows a table for each kind of source",
        )


def _source_mistakes(source: SourceTable) -> Iterator[str]:
    """Yield what is wrong with the keys that say where a toolchain comes from."""
    kinds = _kinds(source)
    if len(kinds) != 1:
        sources = " and ".join(kinds) or "no source"
        yield f"it has {sources}; give exactly one of {', '.join(_SOURCE_KINDS)}"
        return
    (kind,) = kinds
    for key, allowed_kinds in _KINDS_THAT_TAKE_KEY.items():
        if getattr(source, key) and kind not in allowed_kinds:
            yield f"{key} goes with {' or '.join(allowed_kinds)}, and the source is {kind}"
    if source.sha256 and not re.fullmatch("[0-9a-f]{64}", source.sha256):
        yield "sha256 must be 64 hexadecimal digits"
    if not all(re.fullmatch("[0-9a-fA-F]{8,32}", prefix) for prefix in source.md5.values()):
        yield "each md5 must be 8 to 32 hexadecimal digits"
    if source.git and not source.rev:
        yield "git needs a rev: a commit, a tag or a branch"
    # These go to git or uv, which would read a dash as an option and a line as a requirement.
    for word in (source.git, source.rev, source.python, *source.mirrors, *source.pypi):
        if word and (word.startswith("-") or "\n" in word):
            yield f"{word!r} starts with a dash or holds a line break"
    urls = (source.url, source.git, source.channel, source.index, *source.mirrors)
    if any(_UNENCODED_PASSWORD.search(url) for url in urls if url):
        yield "a URL's password holds /, ?, # or a space, which must be percent-encoded"
    inner_paths = (source.subdir or ".", *source.md5, *source.aliases, *source.aliases.values())
    yield from _escaping_paths(inner_paths, "the toolchain")


def _usage_mistakes(table: ToolchainTable) -> Iterator[str]:
    """Yield what is wrong with the keys that say how a build uses a toolchain."""
    for name in (*table.env, *(table.override or ())):
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            yield f"{name!r} is not a variable's name"
    written = (table.plugin or ".", *table.files.values(), *table.links.values())
    inner_paths = [path.removeprefix("{root}/") for path in written]
    yield from _escaping_paths(inner_paths, "the toolchain")
    yield from _escaping_paths(table.links, "the project")


def _escaping_paths(paths: Iterable[str], folder: str) -> Iterator[str]:
    """Yield a mistake for each path that could lead out of the folder that it is relative to."""
    for path in paths:
        if path.startswith("/") or ".." in PurePosixPath(path).parts:
            yield f"{path} must be a relative path inside {folder}"
