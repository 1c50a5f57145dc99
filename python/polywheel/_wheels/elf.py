"""What a binary asks of the dynamic loader."""

from __future__ import annotations

import errno
import struct
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from polywheel._base.errors import AuditError
from polywheel._base.platforms import Platform, detect_host
from polywheel._wheels.content import Content, head, opened

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

MAGIC = b"\x7fELF"
# By machine, word size and whether it is little-endian, as platform tags spell them.
_PROCESSORS = {
    ("EM_X86_64", 64, True): "x86_64",
    ("EM_386", 32, True): "i686",
    ("EM_AARCH64", 64, True): "aarch64",
    ("EM_ARM", 32, True): "armv7l",
    ("EM_PPC64", 64, True): "ppc64le",
    ("EM_PPC64", 64, False): "ppc64",
    ("EM_S390", 64, False): "s390x",
    ("EM_RISCV", 64, True): "riscv64",
    ("EM_LOONGARCH", 64, True): "loongarch64",
}
_WEAK = 2
_VERSION_BYTES = 16


class Elf(Struct, frozen=True):
    machine: str
    """`EM_X86_64`, `EM_CUDA`, `EM_AMDGPU` and so on."""
    flags: int
    abi_version: int
    sections: dict[str, tuple[int, int]]
    """The offset and size of each section."""
    processor: str | None = None
    """As a platform tag spells it. None for device code and object files."""
    soname: str | None = None
    needed: tuple[str, ...] = ()
    run_paths: tuple[str, ...] = ()
    versions: tuple[tuple[str, str], ...] = ()
    """The symbol versions that it needs, each after its library."""
    imports: frozenset[str] = frozenset()
    """Symbols that it cannot load without."""
    python_exports: frozenset[str] = frozenset()
    cpu_level: int = 1
    """The x86-64 level that its notes demand."""

    def runs_on(self, platform: Platform) -> bool:
        """Say whether this is a library or program for the platform's processor."""
        return self.processor == platform.machine

    @property
    def is_host(self) -> bool:  # SHIM
        return self.runs_on(detect_host())

    @property
    def is_module(self) -> bool:
        return any(name.startswith("PyInit_") for name in self.python_exports)


def read(content: Content, name: str = "") -> Elf | None:
    """Return None for a file that is not ELF. `name` stands for it in an error."""
    if head(content, len(MAGIC)) != MAGIC:
        return None
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with opened(content) as file:
        try:
            return _describe(ELFFile(file))
        # pyelftools follows a damaged file's offsets until one of these stops it.
        except (
            ELFError,
            ValueError,
            OverflowError,
            AssertionError,
            struct.error,
            OSError,
        ) as error:
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            shown = name or ("a file" if isinstance(content, bytes) else content)
            raise AuditError(
                f"{shown} is a damaged ELF file: {error}", hint="build or copy it again"
            ) from error


def _describe(file: ELFFile) -> Elf:
    sections: list[Any] = list(file.iter_sections())
    facts: dict[str, Any] = {
        "machine": str(file["e_machine"]),
        "flags": file["e_flags"],
        "abi_version": file["e_ident"]["EI_ABIVERSION"],
        "sections": {
            section.name: (section["sh_offset"], section["sh_size"])
            for section in sections
            if section["sh_type"] != "SHT_NOBITS"
        },
    }
    processor = _PROCESSORS.get((facts["machine"], file.elfclass, file.little_endian))
    if processor is None or file["e_type"] not in ("ET_DYN", "ET_EXEC"):
        return Elf(**facts)
    if any(start + size > file.stream_len for start, size in facts["sections"].values() if size):
        raise ValueError("a section lies past its end")
    for section in sections:
        if section["sh_type"] == "SHT_DYNSYM":
            facts["imports"], facts["python_exports"] = _symbols(file, section)
        elif section["sh_type"] == "SHT_GNU_verneed":
            facts["versions"] = _versions(section)
        elif section.name == ".note.gnu.property" and section["sh_type"] == "SHT_NOTE":
            facts["cpu_level"] = _cpu_level(section)
    return Elf(processor=processor, **facts, **_dynamic(file))


def _dynamic(file: ELFFile) -> dict[str, Any]:
    segments: list[Any] = list(file.iter_segments("PT_DYNAMIC"))
    tags = [tag for segment in segments if segment["p_filesz"] for tag in segment.iter_tags()]

    def texts(kind: str) -> list[str]:
        return [getattr(tag, kind) for tag in tags if tag.entry.d_tag == f"DT_{kind.upper()}"]

    lists = texts("runpath") + texts("rpath")
    return {
        "soname": next(iter(texts("soname")), None),
        "needed": tuple(texts("needed")),
        "run_paths": tuple(entry for text in lists if text for entry in text.split(":")),
    }


def _versions(section: Any) -> tuple[tuple[str, str], ...]:
    found = []
    for library, versions in section.iter_versions():
        for version in versions:
            found.append((library.name, version.name))
            if len(found) * _VERSION_BYTES > section["sh_size"]:
                raise ValueError("it counts more symbol versions than it holds")
    return tuple(found)


def _symbols(file: ELFFile, table: Any) -> tuple[frozenset[str], frozenset[str]]:
    # pyelftools takes seconds to list the symbols of a large library one by one.
    layout = ("<" if file.little_endian else ">") + ("IBxH16x" if file.elfclass == 64 else "I8xBxH")
    names = file.get_section(table["sh_link"]).data()
    imports: set[str] = set()
    exports: set[str] = set()
    for start, info, section in struct.iter_unpack(layout, table.data()):
        imported = section == 0 and start and info >> 4 != _WEAK
        if imported or (section and names.startswith((b"Py", b"_Py"), start)):
            name = names[start : names.index(b"\0", start)].decode(errors="replace")
            (imports if imported else exports).add(name)
    return frozenset(imports), frozenset(exports)


def _cpu_level(section: Any) -> int:
    levels = [
        int(item.pr_data).bit_length()
        for note in section.iter_notes()
        if note["n_type"] == "NT_GNU_PROPERTY_TYPE_0"
        for item in note["n_desc"]
        if item.pr_type == "GNU_PROPERTY_X86_ISA_1_NEEDED"
    ]
    return max([1, *levels])
