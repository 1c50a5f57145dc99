"""Checks that any arch's kernel library can stand in for the one that the extensions linked."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from polywheel._base.errors import BuildError
from polywheel._plan.model import Target
from polywheel._wheels import elf


def check_same_exports(target: Target) -> None:
    libraries = {each.arch.name: each.file for each in target.kernel_libraries if each.arch}
    if len(libraries) < 2:
        return
    exports = {arch: _exports(file) for arch, file in libraries.items()}
    used = {name for m in target.modules if (found := elf.read(m.file)) for name in found.imports}
    # Compilers export other C++ helpers and runtime symbols for each arch, which is harmless.
    wanted = {name for name in set().union(*exports.values()) if name in used or name[0] != "_"}
    lacking = [
        f"{arch} lacks {', '.join(sorted(missing)[:8])}"
        for arch, names in exports.items()
        if (missing := wanted - names)
    ]
    if lacking:
        raise BuildError(
            "the plugin does not export the same functions for every arch",
            details=lacking,
            hint="define each function for all archs, or make it static or hidden",
        )


def _exports(library: Path) -> set[str]:
    from elftools.elf.elffile import ELFFile

    with library.open("rb") as file:
        table: Any = ELFFile(file).get_section_by_name(".dynsym")
        return {s.name for s in table.iter_symbols() if s.name and s["st_shndx"] != "SHN_UNDEF"}
