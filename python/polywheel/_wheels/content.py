"""A wheel's member is a file on disk or bytes in memory. These functions read either."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

Content = Path | bytes
# A wheel's files, by their paths in the wheel.
Members = Mapping[str, Content]


def opened(content: Content) -> BinaryIO:
    """Open a member for reading."""
    if isinstance(content, bytes):
        return io.BytesIO(content)
    return content.open("rb")


def size_of(content: Content) -> int:
    """Return a member's size in bytes."""
    if isinstance(content, bytes):
        return len(content)
    return content.stat().st_size


def head(content: Content, size: int) -> bytes:
    """Return a member's first `size` bytes."""
    with opened(content) as file:
        return file.read(size)
