"""Lets reading, decompressing and writing overlap, in bounded memory."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator

CHUNK = 1 << 20
_DEPTH = 4


class Ahead:
    """Runs an iterator in a thread, a few chunks ahead of its reader."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._queue: queue.Queue[bytes | Exception] = queue.Queue(_DEPTH)
        self._end: Exception | None = None
        self._stopping = False
        threading.Thread(target=self._run, args=(chunks,), daemon=True).start()

    def _run(self, chunks: Iterator[bytes]) -> None:
        try:
            while not self._stopping:
                self._queue.put(next(chunks))
            self._queue.put(StopIteration())
        except Exception as error:  # The reader raises it.
            self._queue.put(error)

    def __iter__(self) -> Ahead:
        return self

    def __next__(self) -> bytes:
        if self._end is None:
            item = self._queue.get()
            if isinstance(item, bytes):
                return item
            self._end = item
        raise self._end

    def __enter__(self) -> Ahead:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stopping = True
        # The thread may be stuck on a silent server, and Ctrl-C must not wait for that.
        while self._end is None and not isinstance(error, KeyboardInterrupt):
            item = self._queue.get()
            if not isinstance(item, bytes):
                self._end = item


class Reader:
    """A file that only moves forward, over an iterator of chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self._position = 0
        self.last_read = b""

    def peek(self, size: int) -> bytes:
        while len(self._rest) < size and (chunk := next(self._chunks, b"")):
            self._rest = memoryview(bytes(self._rest) + chunk)
        return bytes(self._rest[:size])

    def pieces(self, size: int = 1 << 62) -> Iterator[memoryview]:
        """Yield the next `size` bytes without copying them. There are fewer at the end."""
        while size > 0:
            self._rest = self._rest or memoryview(next(self._chunks, b""))
            if not self._rest:
                return
            piece, self._rest = self._rest[:size], self._rest[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int = CHUNK) -> bytes:
        if size > 16 * CHUNK:
            raise ValueError(f"a header claims {size} bytes")
        self.last_read = b"".join(self.pieces(size))
        return self.last_read

    def readinto(self, buffer: memoryview) -> int:
        piece = next(self.pieces(len(buffer)), b"")
        buffer[: len(piece)] = piece
        return len(piece)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("a header points backwards")
        for _ in self.pieces(position - self._position):
            pass
