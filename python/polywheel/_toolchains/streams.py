"""Streams of bytes that let reading, decompressing and writing overlap, in bounded memory."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

CHUNK = 1 << 20  # 1 MiB.
_CHUNKS_AHEAD = 4
_LARGEST_READ = 16 * CHUNK
_TO_THE_END = 1 << 62  # A size that is larger than any stream.


def read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the rest of an open file."""
    while chunk := file.read(CHUNK):
        yield chunk


def file_chunks(path: Path) -> Iterator[bytes]:
    """Yield the content of a file."""
    with path.open("rb") as file:
        yield from read_chunks(file)


class ReadAhead:
    """Runs an iterator in a thread, a few chunks ahead of its reader."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        # The last item in the queue is always an exception: StopIteration, or an error.
        self._queue: queue.Queue[bytes | Exception] = queue.Queue(_CHUNKS_AHEAD)
        self._end: Exception | None = None  # That last item, once it has been taken.
        self._stopping = False
        threading.Thread(target=self._produce, args=(chunks,), daemon=True).start()

    def _produce(self, chunks: Iterator[bytes]) -> None:
        """Fill the queue. This runs in the thread."""
        try:
            while not self._stopping:
                self._queue.put(next(chunks))
            self._queue.put(StopIteration())
        except Exception as error:  # Includes StopIteration. `__next__` raises it again.
            self._queue.put(error)

    def __iter__(self) -> ReadAhead:
        return self

    def __next__(self) -> bytes:
        if self._end is None:
            item = self._queue.get()
            if isinstance(item, bytes):
                return item
            self._end = item
        raise self._end

    def __enter__(self) -> ReadAhead:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Stop the thread, and empty the queue so that the thread cannot block on it."""
        self._stopping = True
        if isinstance(error, KeyboardInterrupt):
            return  # The thread may be blocked on a stalled server, and Ctrl-C must not wait.
        while self._end is None:
            item = self._queue.get()
            if not isinstance(item, bytes):
                self._end = item


class ForwardReader:
    """A read-only file object over an iterator of chunks. It can seek forward but not back."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._unread = memoryview(b"")
        self._position = 0
        self.last_read = b""
        """What the latest call of `read` returned. `unpack.formats` finds a tar's end by it."""

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end of the stream, leaving them unread."""
        while len(self._unread) < size:
            chunk = next(self._chunks, b"")
            if not chunk:
                break
            self._unread = memoryview(bytes(self._unread) + chunk)
        return bytes(self._unread[:size])

    def pieces(self, size: int = _TO_THE_END) -> Iterator[memoryview]:
        """Yield the next `size` bytes, or fewer at the end of the stream, without copying them."""
        while size > 0:
            if not self._unread:
                self._unread = memoryview(next(self._chunks, b""))
            if not self._unread:
                return
            piece = self._unread[:size]
            self._unread = self._unread[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int = CHUNK) -> bytes:
        """Read up to `size` bytes. A huge size, as from a damaged header, raises ValueError."""
        if size > _LARGEST_READ:
            raise ValueError(f"a header claims {size} bytes")
        self.last_read = b"".join(self.pieces(size))
        return self.last_read

    def readinto(self, buffer: memoryview) -> int:
        """Copy up to `len(buffer)` bytes into `buffer`, and return how many were copied."""
        piece = next(self.pieces(len(buffer)), b"")
        buffer[: len(piece)] = piece
        return len(piece)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        """Skip forward to a position."""
        if position < self._position:
            raise ValueError("a header points backwards")
        for _ in self.pieces(position - self._position):
            pass

    def skip_to_end(self) -> None:
        """Read and drop all that is left."""
        self.seek(_TO_THE_END)
