"""The records of a zip file. zipfile cannot take a member that was compressed elsewhere."""

from __future__ import annotations

import stat
import struct
import time
from collections.abc import Sequence

from msgspec import Struct

_DEFLATE = 8
_UTF8_NAME = 0x800
_MADE_ON_UNIX = 3 << 8
_IN_ZIP64 = 0xFFFFFFFF
# Some readers take the 32-bit fields as signed.
_LIMIT = (1 << 31) - 1
_FIRST_MOMENT, _LAST_MOMENT = 315532800, 4354819198


class Entry(Struct):
    name: str
    size: int
    executable: bool
    moment: int
    offset: int = 0
    crc: int = 0
    packed: int = 0

    @property
    def large(self) -> bool:
        # The header is laid out before the packed size is known, and deflate can add a little.
        return self.size + self.size // 16 > _LIMIT


def dos_moment(epoch: int) -> int:
    """Return a time as a zip holds it, moved into the years that one can hold."""
    year, month, day, hour, minute, second = time.gmtime(
        min(max(epoch, _FIRST_MOMENT), _LAST_MOMENT)
    )[:6]
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


def local_header(entry: Entry) -> bytes:
    extra = _zip64([entry.size, entry.packed] if entry.large else [])
    return b"PK\3\4" + _shared_fields(entry, extra) + entry.name.encode() + extra


def central_directory(entries: Sequence[Entry], offset: int) -> bytes:
    """Return all that follows the last member, which ends at `offset`."""
    listing = b"".join(map(_central_header, entries))
    count, size = len(entries), len(listing)
    if count >= 0xFFFF or offset + size > _LIMIT:
        listing += struct.pack(
            "<4sQHHIIQQQQ", b"PK\6\6", 44, _MADE_ON_UNIX | 45, 45, 0, 0, count, count, size, offset
        )
        listing += struct.pack("<4sIQI", b"PK\6\7", 0, offset + size, 1)
    count, size, offset = min(count, 0xFFFF), min(size, _IN_ZIP64), min(offset, _IN_ZIP64)
    return listing + struct.pack("<4sHHHHIIH", b"PK\5\6", 0, 0, count, count, size, offset, 0)


def _central_header(entry: Entry) -> bytes:
    far = entry.offset > _LIMIT
    extra = _zip64([entry.size, entry.packed] * entry.large + [entry.offset] * far)
    mode = stat.S_IFREG | (0o755 if entry.executable else 0o644)
    return b"".join(
        (
            struct.pack("<4sH", b"PK\1\2", _MADE_ON_UNIX | (45 if extra else 20)),
            _shared_fields(entry, extra),
            struct.pack("<HHHII", 0, 0, 0, mode << 16, _IN_ZIP64 if far else entry.offset),
            entry.name.encode(),
            extra,
        )
    )


def _shared_fields(entry: Entry, extra: bytes) -> bytes:
    return struct.pack(
        "<HHHIIIIHH",
        45 if extra else 20,
        0 if entry.name.isascii() else _UTF8_NAME,
        _DEFLATE,
        entry.moment,
        entry.crc,
        _IN_ZIP64 if entry.large else entry.packed,
        _IN_ZIP64 if entry.large else entry.size,
        len(entry.name.encode()),
        len(extra),
    )


def _zip64(values: list[int]) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""
