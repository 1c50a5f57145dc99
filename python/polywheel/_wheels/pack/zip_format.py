"""Encodes the records of a zip file, which PKWARE's APPNOTE.TXT describes.

The standard zipfile module is not used, because it cannot take data that is already compressed.
"""

from __future__ import annotations

import stat
import struct
import time
from collections.abc import Sequence

from msgspec import Struct

_LOCAL_HEADER = b"PK\3\4"
_CENTRAL_HEADER = b"PK\1\2"
_END_RECORD = b"PK\5\6"
_ZIP64_END_RECORD = b"PK\6\6"
_ZIP64_END_LOCATOR = b"PK\6\7"

_METHOD_DEFLATE = 8
_FLAG_UTF8_NAME = 0x800
# The version of the format that a reader needs: 2.0 for deflate, and 4.5 for zip64.
_VERSION_DEFLATE = 20
_VERSION_ZIP64 = 45
# Tells a reader that the external attributes hold a Unix mode.
_MADE_ON_UNIX = 3 << 8

# A field of all ones says that the true value is in a zip64 record.
_SEE_ZIP64 = 0xFFFFFFFF
_COUNT_SEE_ZIP64 = 0xFFFF
_ZIP64_EXTRA_ID = 1
# Sizes and offsets above this use zip64, because some readers take the 32-bit fields as signed.
_LIMIT = (1 << 31) - 1

_EARLIEST_TIME = 315532800  # The start of 1980.
_LATEST_TIME = 4354819198  # The end of 2107.


class ZipMember(Struct):
    """What the headers say about one file. The writer fills in the last three fields."""

    name: str
    size: int
    executable: bool
    timestamp: int
    """As `dos_timestamp` returns it."""
    offset: int = 0
    """Where the member's local header starts."""
    crc: int = 0
    packed_size: int = 0

    @property
    def has_zip64_sizes(self) -> bool:
        # The header's length is fixed before the packed size is known, so allow a sixteenth extra
        # for data that deflate makes larger.
        return self.size + self.size // 16 > _LIMIT


def dos_timestamp(epoch: int) -> int:
    """Encode a Unix time as a zip's DOS date and time, clamped to the years 1980 to 2107."""
    utc = time.gmtime(min(max(epoch, _EARLIEST_TIME), _LATEST_TIME))
    dos_date = (utc.tm_year - 1980) << 9 | utc.tm_mon << 5 | utc.tm_mday
    dos_time = utc.tm_hour << 11 | utc.tm_min << 5 | utc.tm_sec // 2
    return dos_date << 16 | dos_time


def local_header(member: ZipMember) -> bytes:
    """Return the header that precedes a member's data."""
    extra = _zip64_extra(member, with_offset=False)
    return _LOCAL_HEADER + _shared_fields(member, extra) + member.name.encode() + extra


def central_directory(members: Sequence[ZipMember], offset: int) -> bytes:
    """Return the list of members and the end records, to be written at `offset`."""
    directory = b"".join(_central_header(member) for member in members)
    count = len(members)
    size = len(directory)
    if count >= _COUNT_SEE_ZIP64 or offset + size > _LIMIT:
        directory += _zip64_end(count, size, offset)
    end_record = struct.pack(
        "<4sHHHHIIH",
        _END_RECORD,
        0,  # This disk.
        0,  # The disk on which the directory starts.
        min(count, _COUNT_SEE_ZIP64),  # Members on this disk.
        min(count, _COUNT_SEE_ZIP64),  # Members in all.
        min(size, _SEE_ZIP64),
        min(offset, _SEE_ZIP64),
        0,  # The length of the comment.
    )
    return directory + end_record


def _zip64_end(count: int, size: int, offset: int) -> bytes:
    """Return the end record with 64-bit fields, and the locator by which readers find it."""
    record = struct.pack(
        "<4sQHHIIQQQQ",
        _ZIP64_END_RECORD,
        44,  # The length of the rest of this record.
        _MADE_ON_UNIX | _VERSION_ZIP64,
        _VERSION_ZIP64,
        0,  # This disk.
        0,  # The disk on which the directory starts.
        count,  # Members on this disk.
        count,  # Members in all.
        size,
        offset,
    )
    locator = struct.pack(
        "<4sIQI",
        _ZIP64_END_LOCATOR,
        0,  # The disk that holds the record.
        offset + size,  # Where the record starts.
        1,  # The number of disks.
    )
    return record + locator


def _central_header(member: ZipMember) -> bytes:
    """Return a member's entry in the central directory."""
    has_zip64_offset = member.offset > _LIMIT
    extra = _zip64_extra(member, with_offset=has_zip64_offset)
    permissions = 0o755 if member.executable else 0o644
    start = struct.pack("<4sH", _CENTRAL_HEADER, _MADE_ON_UNIX | _version_needed(extra))
    end = struct.pack(
        "<HHHII",
        0,  # The length of the comment.
        0,  # The disk on which the member starts.
        0,  # Internal attributes.
        (stat.S_IFREG | permissions) << 16,  # External attributes: the Unix mode is the top half.
        _SEE_ZIP64 if has_zip64_offset else member.offset,
    )
    return start + _shared_fields(member, extra) + end + member.name.encode() + extra


def _shared_fields(member: ZipMember, extra: bytes) -> bytes:
    """Return the fields that the local and the central header have in common."""
    packed_size = member.packed_size
    size = member.size
    if member.has_zip64_sizes:
        packed_size = size = _SEE_ZIP64
    return struct.pack(
        "<HHHIIIIHH",
        _version_needed(extra),
        0 if member.name.isascii() else _FLAG_UTF8_NAME,
        _METHOD_DEFLATE,
        member.timestamp,
        member.crc,
        packed_size,
        size,
        len(member.name.encode()),
        len(extra),
    )


def _version_needed(zip64_extra: bytes) -> int:
    if zip64_extra:
        return _VERSION_ZIP64
    return _VERSION_DEFLATE


def _zip64_extra(member: ZipMember, *, with_offset: bool) -> bytes:
    """Return the extra field for the values that do not fit a header, or nothing if all do."""
    values = []
    if member.has_zip64_sizes:
        values += [member.size, member.packed_size]
    if with_offset:
        values.append(member.offset)
    if not values:
        return b""
    data = struct.pack(f"<{len(values)}Q", *values)
    return struct.pack("<HH", _ZIP64_EXTRA_ID, len(data)) + data
