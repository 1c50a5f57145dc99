"""Records that polywheel keeps for itself and can always make again."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from polywheel._base import files
from polywheel._base.context import Context

T = TypeVar("T")


def _encode_path(value: object) -> str:
    if isinstance(value, Path):
        return str(value)
    raise NotImplementedError(type(value))


def _decode_path(kind: type, value: Any) -> Path:
    if kind is Path:
        return Path(value)
    raise NotImplementedError(kind)


def to_json(value: object) -> bytes:
    """Encode plain data, structs and paths, with sorted keys."""
    return msgspec.json.encode(value, enc_hook=_encode_path, order="deterministic")


def from_json(data: bytes, kind: type[T]) -> T:
    """Decode what `to_json` wrote."""
    return msgspec.json.decode(data, type=kind, dec_hook=_decode_path)


def key_of(*values: object) -> str:
    """Return a short name that differs whenever the values do."""
    return hashlib.sha256(to_json(values)).hexdigest()[:20]


@functools.cache
def own_code() -> str:
    """Return a key for polywheel itself. Projects pin it by commit, so its version will not do."""
    digest = hashlib.sha256()
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py") and not name.startswith("."):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:
                    digest.update(file.read())
    return digest.hexdigest()[:20]


def load(ctx: Context, path: Path, kind: type[T]) -> T | None:
    """Read a record. One that is missing or damaged gives None, so its work is done again."""
    try:
        return from_json(path.read_bytes(), kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError):
        ctx.report.warn(f"{path} is damaged, so the work it recorded is done again")
        path.unlink(missing_ok=True)
        return None


def save(path: Path, value: object) -> None:
    files.write(path, to_json(value))


def signature(path: str | Path) -> tuple[int, int, int, int] | None:
    """Return what changes whenever a file does, even if its timestamp is set back."""
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return signature_of(found)


def signature_of(found: os.stat_result) -> tuple[int, int, int, int]:
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def cached_probe(
    ctx: Context,
    kind: type[T],
    question: object,
    watched: Iterable[str | Path],
    probe: Callable[[], T],
) -> T:
    """Return a probe's answer, asking again only when the question or a watched file changes."""
    seen = [(os.fspath(path), signature(path)) for path in watched]
    path = ctx.store / "facts" / f"{key_of(own_code(), question, seen)}.json"
    answer = load(ctx, path, kind)
    if answer is None:
        answer = probe()
        save(path, answer)
    return answer
