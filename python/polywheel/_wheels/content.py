"""A wheel's member is a file on disk or bytes in memory. These functions read either."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

Content = Path | bytes
Members = Mapping[str, Content]


def opened(content: Content) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def size_of(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def head(content: Content, size: int) -> bytes:
    with opened(content) as file:
        return file.read(size)
