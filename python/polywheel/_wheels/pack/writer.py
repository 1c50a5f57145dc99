"""Writes a zip file while several threads compress it.

Each member is cut into blocks. The threads compress those as pieces of one deflate stream, and
the calling thread writes them in order.
"""

from __future__ import annotations

import hashlib
from collections import deque
from concurrent.futures import Executor, Future
from typing import BinaryIO

from msgspec import Struct
from zlib_ng import zlib_ng

from polywheel._base.errors import BuildError
from polywheel._wheels.content import Content, opened, size_of
from polywheel._wheels.pack.zip_format import ZipMember, central_directory, local_header

# The block size is fixed, so that the output does not depend on the number of threads.
BLOCK = 1 << 20
# How far back deflate can refer.
_WINDOW = 1 << 15
_COMPRESSION_LEVEL = 6


class _PendingBlock(Struct, frozen=True):
    """A block that was handed to the threads, and is not yet written."""

    member: ZipMember
    is_last: bool
    compressed: Future[bytes]


class ZipWriter:
    """Writes a zip to a seekable file. Call `add` for each member, then `finish`."""

    def __init__(self, file: BinaryIO, pool: Executor, *, jobs: int, timestamp: int) -> None:
        self.members: list[ZipMember] = []
        self._file = file
        self._pool = pool
        self._timestamp = timestamp
        self._pending: deque[_PendingBlock] = deque()
        # Enough that one slow block leaves no thread idle, and few enough to bound memory.
        self._most_pending = 8 + 2 * jobs

    def add(self, name: str, content: Content, *, executable: bool) -> tuple[bytes, int]:
        """Queue a member, and return the SHA-256 and the size of what was read."""
        member = ZipMember(
            name=name, size=size_of(content), executable=executable, timestamp=self._timestamp
        )
        self.members.append(member)
        digest = hashlib.sha256()
        window = b""
        remaining = member.size
        is_last = False
        with opened(content) as source:
            while not is_last:
                block = source.read(BLOCK)
                if len(block) != min(remaining, BLOCK):
                    raise BuildError(
                        f"{name} changed while it was being packed", hint="run the build again"
                    )
                remaining -= len(block)
                is_last = remaining == 0
                digest.update(block)
                member.crc = zlib_ng.crc32(block, member.crc)
                compressed = self._pool.submit(_deflate, block, window, is_last)
                self._pending.append(_PendingBlock(member, is_last, compressed))
                while len(self._pending) > self._most_pending:
                    self._write_next_block()
                window = block[-_WINDOW:]
        return digest.digest(), member.size

    def finish(self) -> None:
        """Write the remaining blocks, and the list of members that ends a zip file."""
        while self._pending:
            self._write_next_block()
        self._file.write(central_directory(self.members, self._file.tell()))

    def _write_next_block(self) -> None:
        """Wait for the oldest block and write it. A member's header goes before its first block."""
        block = self._pending.popleft()
        member = block.member
        data = block.compressed.result()
        is_first = member.packed_size == 0  # A compressed block is never empty.
        member.packed_size += len(data)
        if is_first:
            member.offset = self._file.tell()
            self._file.write(local_header(member))
        self._file.write(data)
        if block.is_last and not is_first:
            # The header is rewritten with the final size and CRC, since PyPI refuses a zip that
            # puts them after the data.
            end = self._file.tell()
            self._file.seek(member.offset)
            self._file.write(local_header(member))
            self._file.seek(end)


def _deflate(block: bytes, window: bytes, is_last: bool) -> bytes:
    """Compress one block as a piece of a deflate stream.

    `window` is the end of the previous block, which the compressed data may refer back to.
    """
    # Negative window bits ask for a raw stream, without zlib's header and checksum.
    packer = zlib_ng.compressobj(
        _COMPRESSION_LEVEL, zlib_ng.DEFLATED, -zlib_ng.MAX_WBITS, zdict=window
    )
    # A sync flush ends on a whole byte and leaves the stream open, so the next piece can follow.
    flush_mode = zlib_ng.Z_FINISH if is_last else zlib_ng.Z_SYNC_FLUSH
    return packer.compress(block) + packer.flush(flush_mode)
