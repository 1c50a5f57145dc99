"""Spells the config's paths one way, so that respelling one changes nothing."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._config.table import FlagsTable


def table_flags(ctx: Context, root: Path, table: FlagsTable) -> Flags:
    """Return a table's flags, with each folder spelled one way."""
    flags = Flags(**{name: getattr(table, name, ()) for name in Flags.__struct_fields__})
    return replace(
        flags,
        include_dirs=tuple(tidy(ctx, root, path) for path in flags.include_dirs),
        library_dirs=tuple(tidy(ctx, root, path) for path in flags.library_dirs),
        libraries=tuple(tidy(ctx, root, x) if "/" in x else x for x in flags.libraries),
    )


def tidy(ctx: Context, root: Path, text: str) -> str:
    """Spell a path relative to the project if it lies inside, and else in full."""
    path = ctx.expand(text, root)
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
