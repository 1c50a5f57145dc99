"""The store's toolchains. Each lies in a folder named by its content, which appears whole.

toolchains/KEY/entry.json      what it is, and the format's version
toolchains/KEY/manifest.json   each file's checksum, for `cache.verify`
toolchains/KEY/tree/           the toolchain
downloads/SHA256               the file that it came from
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from polywheel._base import files, locks, state
from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._toolchains import addresses
from polywheel._toolchains.model import Pin, Wanted

VERSION = 1
_DAY = 86400


class Versioned(msgspec.Struct):
    version: int


V = TypeVar("V", bound=Versioned)


class Entry(Versioned):
    name: str
    platform: str
    root: str
    """Relative to the entry's folder."""
    downloads: tuple[str, ...]
    programs: tuple[str, ...] = ()
    """The platforms that its programs run on."""


def download_path(ctx: Context, name: str) -> Path:
    return ctx.store / "downloads" / name


def folder_for(ctx: Context, wanted: Wanted, pin: Pin) -> Path:
    """Name a folder by all that decides its content. Stored entries depend on this recipe."""
    source = wanted.source
    assert source is not None
    parts = [pin.source, *sorted(pin.downloads)]
    name = addresses.file_name(source.url or "")
    if source.url and not (source.unpack and addresses.names_archive(name)):
        parts.append(f"file {name} {source.unpack}")
    parts += [f"alias {link} {target}" for link, target in sorted(source.aliases.items())]
    parts += [f"md5 {file} {prefix.lower()}" for file, prefix in sorted(source.md5.items())]
    return ctx.store / "toolchains" / hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def holds(ctx: Context, pin: Pin) -> bool:
    return all(download_path(ctx, name).is_file() for name in pin.downloads)


def decoded(text: bytes, kind: type[V], newest: int, place: Path) -> V:
    """Read a stored record, whose version is looked at before anything else in it."""
    version = msgspec.json.decode(text, type=Versioned).version
    if version > newest:
        raise ToolchainError(
            f"{place} has format {version}, and this polywheel reads up to {newest}",
            hint="upgrade polywheel",
        )
    return msgspec.json.decode(text, type=kind)


def read_entry(folder: Path) -> Entry | None:
    """Return an entry's record, or None if it is absent or damaged."""
    try:
        return decoded((folder / "entry.json").read_bytes(), Entry, VERSION, folder)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def root_of(folder: Path) -> Path | None:
    """Return a stored toolchain's root, and note the use for `cache.prune`."""
    entry = read_entry(folder)
    if entry is None or not (folder / entry.root).is_dir():
        return None
    record = folder / "entry.json"
    if time.time() - record.stat().st_mtime > _DAY and os.access(record, os.W_OK):
        os.utime(record)
    return folder / entry.root


def lock_of(path: Path) -> Path:
    """Return the lock that guards something in the store."""
    return path.with_name(path.name.removesuffix(".partial") + ".lock")


@contextlib.contextmanager
def writing(ctx: Context, what: str) -> Iterator[None]:
    """Explain a full or read-only disk."""
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise ToolchainError(
            f"{what} could not be put in the store: {error.strerror or error}{where}",
            hint=f"check {ctx.store}: `invoke cache.prune` frees space, "
            "and POLYWHEEL_CACHE_DIR moves the store",
        ) from None


@contextlib.contextmanager
def workshop(ctx: Context, area: str, question: object, what: str) -> Iterator[Path]:
    """Yield an empty folder that one process at a time works in. A killed one's is reused."""
    folder = ctx.store / area / f"{state.key_of(question)}.partial"
    with locks.locked(ctx, lock_of(folder), what):
        try:
            yield files.fresh_folder(folder)
        finally:
            files.remove(folder)


def publish(
    ctx: Context, made: Path, root: Path, folder: Path, pin: Pin, programs: tuple[str, ...]
) -> None:
    """Move `made`, which holds `tree`, into place with one rename."""
    from polywheel._toolchains import checksums

    checksums.record(made)
    inner = str(root.relative_to(made))
    entry = Entry(VERSION, pin.name, pin.platform, inner, pin.downloads, programs)
    state.save(made / "entry.json", entry)
    with locks.locked(ctx, lock_of(folder), pin.name):
        if root_of(folder) is None:
            discard(folder)
            made.rename(folder)


def discard(path: Path) -> None:
    """Remove an entry. It loses its name first, so that half of one is never taken for a hit."""
    if path.is_dir() and not path.is_symlink() and path.suffix != ".partial":
        doomed = path.with_name(path.name + ".partial")
        files.remove(doomed)
        path = path.rename(doomed)
    files.remove(path)
