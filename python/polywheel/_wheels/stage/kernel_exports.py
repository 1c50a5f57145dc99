"""Checks that any arch's kernel library can replace the one that the extensions were linked to."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from polywheel._base.errors import BuildError
from polywheel._plan.model import Target
from polywheel._wheels import elf

_SYMBOLS_SHOWN = 8


def check_same_exports(target: Target) -> None:
    """Refuse the build if one arch's kernel library lacks a function that another's exports."""
    libraries = {}
    for library in target.kernel_libraries:
        if library.arch:
            libraries[library.arch.name] = library.file
    if len(libraries) < 2:
        return

    imported: set[str] = set()
    for module in target.modules:
        binary = elf.read(module.file)
        if binary:
            imported |= binary.imports
    exports = {arch: _exported_symbols(file) for arch, file in libraries.items()}
    required = set()
    for name in set().union(*exports.values()):
        # Names that start with `_` are mangled C++ or runtime symbols, which may harmlessly differ
        # by arch. They count only if an extension imports them.
        if name in imported or not name.startswith("_"):
            required.add(name)

    problems = []
    for arch, names in exports.items():
        missing = sorted(required - names)
        if missing:
            problems.append(f"{arch} lacks {', '.join(missing[:_SYMBOLS_SHOWN])}")
    if problems:
        raise BuildError(
            "the plugin does not export the same functions for every arch",
            details=problems,
            hint="define each function for all archs, or make it static or hidden",
        )


def _exported_symbols(library: Path) -> set[str]:
    """Return the names of the dynamic symbols that a library defines."""
    from elftools.elf.elffile import ELFFile  # Slow to import, and few builds get here.

    names = set()
    with library.open("rb") as file:
        table: Any = ELFFile(file).get_section_by_name(".dynsym")
        for symbol in table.iter_symbols():
            if symbol.name and symbol["st_shndx"] != "SHN_UNDEF":
                names.add(symbol.name)
    return names
