"""Normalizes the config's paths, so that changing `./src` to `src` rebuilds nothing."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._config.table import FlagsTable


def table_flags(ctx: Context, root: Path, table: FlagsTable) -> Flags:
    """Return a table's compile and link keys as `Flags`, with their paths normalized."""
    # The default covers fields of `Flags` that are not config keys, such as `system_include_dirs`.
    values = {name: getattr(table, name, ()) for name in Flags.__struct_fields__}
    libraries = []
    for library in table.libraries:
        if "/" in library:  # Anything else is a name for the linker to search for.
            libraries.append(normalize_path(ctx, root, library))
        else:
            libraries.append(library)
    return replace(
        Flags(**values),
        include_dirs=tuple(normalize_path(ctx, root, path) for path in table.include_dirs),
        library_dirs=tuple(normalize_path(ctx, root, path) for path in table.library_dirs),
        libraries=tuple(libraries),
    )


def normalize_path(ctx: Context, root: Path, text: str) -> str:
    """Spell a path relative to the project if it lies inside, and else as an absolute path."""
    path = ctx.expand(text, root)
    if path.is_relative_to(root):
        path = path.relative_to(root)
    return str(path)
