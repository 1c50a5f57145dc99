"""Lists the GPU code in a file: CUDA fatbins, clang offload bundles, cubins and hsaco files."""

from __future__ import annotations

import io
import re
import struct
import zlib
from typing import Any, BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from polywheel._base.errors import AuditError
from polywheel._wheels.content import Content, opened, size_of
from polywheel._wheels.elf import Elf

_FATBIN = b"\x50\xed\x55\xba\1\0\x10\0"
_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_CONTAINER = re.compile(re.escape(_FATBIN) + b"|" + _BUNDLE + rb"|CCOB[\x01-\x03]\0[\0\x01]\0")
_SECTIONS = (".nv_fatbin", "__nv_relfatbin", ".hip_fatbin")
_BLOCK = 1 << 16

# A fatbin's entry names its arch outside its payload, so compressed ones need no unpacking.
_FATBIN_ENTRY = "<H2xIQ12xI8xQ"
_PTX, _CUBIN = 1, 2
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 1 << 20, 1 << 21
# What follows the magic, version and method of a compressed bundle. The first has no total size.
_COMPRESSED_HEADERS = {1: "<4x8x", 2: "<I4x8x", 3: "<Q8x8x"}
_TARGET = re.compile(rb"-((?:gfx[0-9a-f]+(?:-[0-9]+)?(?:-generic)?|sm_[0-9]+[af]?)(?::\w+[+-])*)")


class DeviceCode(Struct, frozen=True):
    arch: str
    """`sm_90a`, `gfx942` or `gfx942:xnack+`."""
    size: int
    ptx: bool = False

    @property
    def label(self) -> str:
        return f"{self.arch} PTX" if self.ptx else self.arch


class _Damaged(Exception):
    pass


def find(content: Content, binary: Elf | None, name: str) -> list[DeviceCode]:
    """`binary` is the file's description, if it is ELF. `name` stands for it in an error."""
    with opened(content) as file:
        size = size_of(content)
        try:
            if binary is None:
                return _containers(file, 0, size) if _CONTAINER.match(file.read(32)) else []
            if binary.machine in ("EM_CUDA", "EM_AMDGPU"):
                return [DeviceCode(arch, size) for arch in _own_arch(file, binary)]
            places = [
                binary.sections[section] for section in _SECTIONS if section in binary.sections
            ]
            return [
                code
                for start, length in places
                for code in _containers(file, start, min(start + length, size))
            ]
        except _Damaged as error:
            raise AuditError(
                f"the device code in {name} is damaged: {error}", hint="build or copy it again"
            ) from error


def _containers(file: BinaryIO, position: int, end: int) -> list[DeviceCode]:
    """Read the containers that the linker laid end to end, with padding between them."""
    codes = []
    while position < end:
        file.seek(position)
        found = _CONTAINER.search(file.read(min(_BLOCK, end - position)))
        if found is None:
            position += _BLOCK - len(_BUNDLE)
            continue
        position += found.start()
        file.seek(position)
        more, length = {_FATBIN: _fatbin, _BUNDLE: _bundle}.get(found[0], _compressed_bundle)(file)
        position += length
        if position > end:
            raise _Damaged("a container is cut short")
        codes += more
    return codes


def _fatbin(file: BinaryIO) -> tuple[list[DeviceCode], int]:
    start = file.tell()
    (size,) = _fields(file, "<8xQ")
    codes, position, end = [], start + 16, start + 16 + size
    file_end = file.seek(0, io.SEEK_END)
    while position < end:
        file.seek(min(position, file_end))
        kind, header, payload, number, flags = _fields(file, _FATBIN_ENTRY)
        position += header + payload
        if header < struct.calcsize(_FATBIN_ENTRY) or position > end:
            raise _Damaged("a fatbin's entry has an impossible size")
        if kind in (_PTX, _CUBIN):
            suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
            codes.append(DeviceCode(f"sm_{number}{suffix}", payload, ptx=kind == _PTX))
    return codes, end - start


def _bundle(file: BinaryIO) -> tuple[list[DeviceCode], int]:
    magic, count = _fields(file, f"<{len(_BUNDLE)}sQ")
    if magic != _BUNDLE or count > _BLOCK:
        raise _Damaged("an offload bundle has an impossible header")
    codes, length = [], len(_BUNDLE)
    for _ in range(count):
        offset, size, name_length = _fields(file, "<QQQ")
        (target,) = _fields(file, f"{min(name_length, _BLOCK)}s")
        length = max(length, offset + size)
        found = _TARGET.search(target)
        if found and size:
            codes.append(DeviceCode(found[1].decode(), size))
    return codes, length


def _compressed_bundle(file: BinaryIO) -> tuple[list[DeviceCode], int]:
    import zstandard

    begin = file.tell()
    version, method = _fields(file, "<4xHH")
    total = _fields(file, _COMPRESSED_HEADERS[version])
    # clang compresses with a window as large as the bundle.
    zstd = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    unpacker = zstd.decompressobj() if method else zlib.decompressobj()
    # The list of targets comes first, so the rest is unpacked only to find where it ends.
    start = b""
    try:
        while not unpacker.eof and not (total and len(start) == _BLOCK):
            piece = file.read(1024)
            if not piece:
                raise _Damaged("a container is cut short")
            start += unpacker.decompress(piece)[: _BLOCK - len(start)]
    except (zlib.error, zstandard.ZstdError) as error:
        raise _Damaged(f"a compressed offload bundle cannot be unpacked ({error})") from error
    length = max((file.tell() - len(unpacker.unused_data) - begin, *total))
    codes, unpacked = _bundle(io.BytesIO(start))
    return [replace(code, size=code.size * length // unpacked) for code in codes], length


def _own_arch(file: BinaryIO, binary: Elf) -> list[str]:
    """Read the arch of a cubin or hsaco from its notes."""
    for section, pattern in (
        (".note.nv.tkinfo", rb"-arch (sm_[0-9]+[af]?)"),
        (".note", b"amdhsa-" + _TARGET.pattern),
    ):
        start, length = binary.sections.get(section, (0, 0))
        file.seek(start)
        if found := re.search(pattern, file.read(min(length, 1 << 26))):
            return [found[1].decode()]
    if binary.machine != "EM_CUDA":
        return []
    if binary.abi_version >= 8:
        return [f"sm_{binary.flags >> 8 & 0xFF}"]
    return [f"sm_{binary.flags & 0xFF}{'a' if binary.flags & 0x800 else ''}"]


def _fields(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(layout)
    data = file.read(size)
    if len(data) < size:
        raise _Damaged("a container is cut short")
    return struct.unpack(layout, data)
