"""Turns the parts that were found into flags, variables and libraries to ship or leave."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._base.freshness import sha256
from polywheel._sdk.model import Found, Search
from polywheel._sdk.places import SYSTEM_INCLUDE_DIRS, SYSTEM_LIBRARY_DIRS


class Use(Struct, frozen=True):
    identity: str
    flags: Flags
    variables: dict[str, str]
    bundled: tuple[Path, ...]
    outside: tuple[str, ...]
    runtime_dirs: tuple[Path, ...]


def use(ctx: Context, searches: Iterable[Search]) -> Use:
    """Sum up the parts that were found.

    A part with a root of its own comes before one in a shared place. Otherwise the framework's
    copy of a header would shadow the one that belongs to the linked library.
    """
    parts = [(one.part, one.found) for one in searches if one.found]
    flags = Flags()
    variables: dict[str, str] = {}
    bundled: list[Path] = []
    outside: list[str] = []
    runtime_dirs: list[Path] = []
    for part, found in sorted(parts, key=lambda pair: pair[1].place.shared):
        flags += folder_flags(found) + Flags(libraries=tuple(map(link_name, found.libraries)))
        variables |= {name: _filled(text, found) for name, text in part.env.items()}
        shared = [path for path in found.libraries if path.suffix != ".a"]
        if part.bundle:
            bundled += shared
        else:
            # A part that names no library stands for all that it holds.
            held = shared if part.libraries else _shared_libraries(own_library_dirs(found))
            outside += dict.fromkeys(f"{path.name.partition('.so')[0]}.so*" for path in held)
        if shared or not part.libraries:
            runtime_dirs += own_library_dirs(found)
    return Use(
        identity(ctx, [found for _, found in parts]),
        flags,
        variables,
        tuple(bundled),
        tuple(outside),
        tuple(dict.fromkeys(runtime_dirs)),
    )


def folder_flags(found: Found) -> Flags:
    # Naming a folder that the compiler searches anyway would break its `#include_next`.
    includes = tuple(str(path) for path in found.include_dirs if path not in SYSTEM_INCLUDE_DIRS)
    return Flags(
        include_dirs=() if found.place.shared else includes,
        system_include_dirs=includes if found.place.shared else (),
        library_dirs=tuple(map(str, own_library_dirs(found))),
    )


def own_library_dirs(found: Found) -> tuple[Path, ...]:
    """Return the part's library folders, less those that the linker and loader know."""
    folders = found.library_dirs
    if found.place.root is None and not found.place.explicit:
        folders = tuple(dict.fromkeys(path.parent for path in found.libraries))
    return tuple(path for path in folders if path not in SYSTEM_LIBRARY_DIRS)


def link_name(library: Path) -> str:
    """Return a library as `libraries` takes it.

    A path would end up in the binary when the library has no SONAME, so it is used only where
    a name cannot find the file.
    """
    return library.name[3:-3] if library.suffix == ".so" else str(library)


def identity(ctx: Context, parts: Iterable[Found]) -> str:
    """Return a name for the content of the parts' programs, headers and libraries."""
    parts = list(parts)
    files = [
        path
        for found in parts
        for path in (*found.programs, *found.headers, *found.libraries)
        if path.is_file()
    ]

    def digest() -> str:
        return state.key_of([sha256(path) for path in files])

    content = state.cached_probe(ctx, str, "content", files, digest) if files else ""
    return state.key_of(content, [(found.root, found.version) for found in parts])


def _shared_libraries(folders: Iterable[Path]) -> list[Path]:
    return sorted(path for folder in folders for path in folder.glob("lib*.so*"))


def _filled(text: str, found: Found) -> str:
    values = {
        "root": found.root,
        "include": next(iter(found.include_dirs + found.place.include_dirs), found.root),
        "lib": next(iter(found.library_dirs + found.place.library_dirs), found.root),
    }
    return re.sub(r"\{(root|include|lib)\}", lambda match: str(values[match[1]]), text)
