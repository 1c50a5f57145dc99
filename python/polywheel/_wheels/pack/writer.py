"""Writes a zip file while several threads compress it."""

from __future__ import annotations

import hashlib
from collections import deque
from concurrent.futures import Executor, Future
from typing import BinaryIO

from zlib_ng import zlib_ng

from polywheel._base.errors import BuildError
from polywheel._wheels.content import Content, opened, size_of
from polywheel._wheels.pack.zip_format import Entry, central_directory, local_header

# A member is cut at the same places whatever the job count, so the bytes never depend on it.
BLOCK = 1 << 20
_WINDOW = 1 << 15
_LEVEL = 6


class ZipWriter:
    def __init__(self, file: BinaryIO, pool: Executor, jobs: int, moment: int) -> None:
        self.entries: list[Entry] = []
        self._file = file
        self._pool = pool
        self._moment = moment
        self._pending: deque[tuple[Entry, bool, Future[bytes]]] = deque()
        # Enough that one slow block leaves no thread idle, and few enough to bound memory.
        self._most_pending = 8 + 2 * jobs

    def add(self, name: str, content: Content, executable: bool) -> tuple[bytes, int]:
        """Queue a member, and return the SHA-256 and the size of what was read."""
        entry = Entry(name, size_of(content), executable, self._moment)
        self.entries.append(entry)
        digest, before, left = hashlib.sha256(), b"", entry.size
        with opened(content) as source:
            while True:
                block = source.read(BLOCK)
                if len(block) != min(left, BLOCK):
                    raise BuildError(
                        f"{name} changed while it was being packed", hint="run the build again"
                    )
                left -= len(block)
                digest.update(block)
                entry.crc = zlib_ng.crc32(block, entry.crc)
                last = left == 0
                self._pending.append(
                    (entry, last, self._pool.submit(_deflate, block, before, last))
                )
                self._drain(self._most_pending)
                if last:
                    return digest.digest(), entry.size
                before = block[-_WINDOW:]

    def finish(self) -> None:
        self._drain(0)
        self._file.write(central_directory(self.entries, self._file.tell()))

    def _drain(self, keep: int) -> None:
        while len(self._pending) > keep:
            entry, last, result = self._pending.popleft()
            data = result.result()
            first = entry.packed == 0
            entry.packed += len(data)
            if first:
                entry.offset = self._file.tell()
                self._file.write(local_header(entry))
            self._file.write(data)
            if last and not first:
                # Sizes go in the header, since PyPI refuses a zip that puts them after the data.
                end = self._file.tell()
                self._file.seek(entry.offset)
                self._file.write(local_header(entry))
                self._file.seek(end)


def _deflate(block: bytes, before: bytes, last: bool) -> bytes:
    """Compress one piece of a deflate stream. It may refer back into the piece before it."""
    packer = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, -zlib_ng.MAX_WBITS, zdict=before)
    return packer.compress(block) + packer.flush(zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH)
