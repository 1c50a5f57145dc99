"""Reads the flags of a table, with each folder spelled one way."""

from __future__ import annotations

from dataclasses import fields, replace
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._config.table import FlagsTable


def table_flags(ctx: Context, root: Path, table: FlagsTable) -> Flags:
    flags = Flags(**{f.name: getattr(table, f.name, ()) for f in fields(Flags)})
    return replace(
        flags,
        include_dirs=tuple(tidy(ctx, root, path) for path in flags.include_dirs),
        library_dirs=tuple(tidy(ctx, root, path) for path in flags.library_dirs),
        libraries=tuple(tidy(ctx, root, x) if "/" in x else x for x in flags.libraries),
    )


def tidy(ctx: Context, root: Path, text: str) -> str:
    """Return a path relative to the project if it lies inside, and absolute otherwise."""
    path = ctx.expand(text, root)
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
