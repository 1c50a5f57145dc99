"""Unpacks a download while it arrives. Its format is told by its first bytes."""

from __future__ import annotations

import bz2
import errno
import lzma
import os
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import zstandard
from isal import igzip, isal_zlib

from polywheel._base import files
from polywheel._toolchains import addresses
from polywheel._toolchains.failures import BadContent
from polywheel._toolchains.streams import CHUNK, Ahead, Reader
from polywheel._toolchains.tree import Tree

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": lambda file: igzip.IGzipFile(fileobj=file, mode="rb"),  # type: ignore[no-untyped-call]
    b"\xfd7zXZ\0": lzma.LZMAFile,
    b"BZh": bz2.BZ2File,
    b"\x28\xb5\x2f\xfd": lambda file: zstandard.ZstdDecompressor(
        max_window_size=1 << 31
    ).stream_reader(file, read_across_frames=True),
}
_DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    RecursionError,
    ValueError,
    NotImplementedError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    cast("type[Exception]", isal_zlib.error),  # Its stub calls it an instance.
    lzma.LZMAError,
    zstandard.ZstdError,
)
_BAD_MEMBER = (errno.EINVAL, errno.ENAMETOOLONG)
_ZIP_ENCRYPTED = 1


def unpack(name: str, folder: Path, chunks: Iterator[bytes], whole: Path, *, keep: bool) -> None:
    """Fill `folder`. `whole` is the file that holds all the chunks once they have been read."""
    files.remove(folder)
    tree = Tree(folder, name)
    reader = Reader(chunks)
    head = reader.peek(512)
    decompress = next(
        (use for magic, use in _DECOMPRESSORS.items() if head.startswith(magic)), None
    )
    try:
        if keep:
            _single(tree, name, reader)
        elif head.startswith(b"PK\x03\x04"):
            reader.seek(1 << 62)
            _zip(tree, whole)
        elif decompress:
            with Ahead(_blocks(decompress(reader))) as plain:
                _plain(tree, name, os.path.splitext(name)[0], Reader(plain))
        else:
            _plain(tree, name, name, reader)
        tree.finish()
    except _DAMAGE as error:
        # gzip and bzip2 report damage as an OSError, which unlike the system's has no number.
        if isinstance(error, OSError) and error.errno not in (None, *_BAD_MEMBER):
            raise
        raise BadContent(f"the archive is damaged or cut short ({error})") from None


def top_folder(tree: Path) -> Path:
    """Return the tree, less a single top folder."""
    inside = [path for path in tree.iterdir() if not path.name.startswith(("._", "__MACOSX"))]
    single = len(inside) == 1 and inside[0].is_dir() and not inside[0].is_symlink()
    return inside[0] if single else tree


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK), b"")


def _plain(tree: Tree, name: str, plain_name: str, reader: Reader) -> None:
    if reader.peek(262)[257:] == b"ustar" or addresses.names_archive(name):
        _tar(tree, reader)
    else:
        _single(tree, plain_name, reader)


def _single(tree: Tree, name: str, reader: Reader) -> None:
    runs = reader.peek(4).startswith((b"\x7fELF", b"#!"))
    tree.file(name, 0, reader.pieces(), 0o755 if runs else 0o644, 0)


def _tar(tree: Tree, reader: Reader) -> None:
    if not any(reader.peek(tarfile.BLOCKSIZE)):  # Zeros would pass for a tar with no members.
        raise EOFError("it holds nothing")
    # tarfile only parses the headers: its own streaming mode copies each byte several times.
    archive = tarfile.TarFile(fileobj=cast("IO[bytes]", reader))
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]
        if member.isdir():
            tree.folder(member.name)
        elif member.issym():
            tree.symbolic_link(member.name, member.linkname)
        elif member.islnk():
            tree.hard_link(member.name, member.linkname)
        elif member.isreg():
            sparse = archive.extractfile(member) if member.issparse() else None
            pieces = _blocks(sparse) if sparse else _exactly(reader, member.size)
            tree.file(member.name, member.size, pieces, member.mode, member.mtime)
        else:
            raise tree.refusal(f"{member.name} is a device or a pipe")
    # tarfile takes a damaged header for the end. Reading on also checks the compression's sum.
    if len(reader.last_read) != tarfile.BLOCKSIZE or any(reader.last_read):
        raise EOFError("it has no end marker")
    reader.seek(1 << 62)


def _exactly(reader: Reader, size: int) -> Iterator[memoryview]:
    end = reader.tell() + size
    yield from reader.pieces(size)
    if reader.tell() < end:
        raise EOFError("it ends inside a file")


def _zip(tree: Tree, path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name, mode = member.filename, member.external_attr >> 16
            if member.flag_bits & _ZIP_ENCRYPTED:
                raise tree.refusal(f"{name} is encrypted")
            if member.is_dir():
                tree.folder(name)
                continue
            with archive.open(member) as file:
                if stat.S_ISLNK(mode):
                    tree.symbolic_link(name, os.fsdecode(file.read(4096)))
                else:
                    mtime = time.mktime((*member.date_time, 0, 0, -1))
                    tree.file(name, member.file_size, _blocks(file), mode, mtime)
