"""Reads a tar, a zip or a single file. The format is detected from the first bytes."""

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
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import zstandard
from isal import igzip, isal_zlib

from polywheel._base import files
from polywheel._toolchains import addresses
from polywheel._toolchains.failures import BadContent
from polywheel._toolchains.streams import ForwardReader, ReadAhead, read_chunks
from polywheel._toolchains.unpack.destination import Destination

# What the libraries raise for a damaged archive.
_DAMAGE_ERRORS: tuple[type[Exception], ...] = (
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
# The errno values that mean a bad member, such as an overlong name, rather than a failing disk.
_BAD_MEMBER_ERRNOS = (errno.EINVAL, errno.ENAMETOOLONG)
_GZIP_MAGIC = b"\x1f\x8b"
_XZ_MAGIC = b"\xfd7zXZ\0"
_BZIP2_MAGIC = b"BZh"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZIP_MAGIC = b"PK\x03\x04"
_TAR_MAGIC_OFFSET = 257
_ZIP_ENCRYPTED_FLAG = 1
_LONGEST_SYMLINK_TARGET = 4096
_ANY_EXECUTE_BIT = 0o111


def unpack(
    name: str, folder: Path, chunks: Iterator[bytes], whole_file: Path, *, as_one_file: bool
) -> None:
    """Unpack the download called `name` into `folder`, or with `as_one_file` copy it there.

    `whole_file` is the download on disk, which is complete once all `chunks` have been read.
    """
    files.remove(folder)  # An earlier attempt may have got part of the way.
    destination = Destination(folder, name)
    reader = ForwardReader(chunks)
    # Outside the `try`, since an error here is a failed download rather than a damaged archive.
    head = reader.peek(tarfile.BLOCKSIZE)
    try:
        if as_one_file:
            _write_single_file(destination, name, reader)
        elif head.startswith(_ZIP_MAGIC):
            reader.skip_to_end()  # A zip's list of members is at its end.
            _unpack_zip(destination, whole_file)
        else:
            _unpack_stream(destination, name, reader, head)
        destination.finish()
    except _DAMAGE_ERRORS as error:
        # gzip and bzip2 report damage as an OSError with no errno. Other OSErrors are the disk's.
        if isinstance(error, OSError) and error.errno not in (None, *_BAD_MEMBER_ERRNOS):
            raise
        raise BadContent(f"the archive is damaged or cut short ({error})") from None


def top_folder(tree: Path) -> Path:
    """Return the only folder at the top of an unpacked archive, or else the tree itself."""
    # macOS adds these beside the real content of an archive.
    content = [path for path in tree.iterdir() if not path.name.startswith(("._", "__MACOSX"))]
    if len(content) == 1 and content[0].is_dir() and not content[0].is_symlink():
        return content[0]
    return tree


def _unpack_stream(destination: Destination, name: str, reader: ForwardReader, head: bytes) -> None:
    """Unpack a tar or a single file, either of which may be compressed."""
    decompressed = _open_decompressed(reader, head)
    if decompressed is None:
        _write_tar_or_file(destination, name, reader, file_name=name)
        return
    with ReadAhead(read_chunks(decompressed)) as chunks:
        without_suffix = os.path.splitext(name)[0]
        _write_tar_or_file(destination, name, ForwardReader(chunks), file_name=without_suffix)


def _open_decompressed(reader: ForwardReader, head: bytes) -> IO[bytes] | None:
    """Wrap `reader` in the decompressor that `head` indicates. Return None if not compressed."""
    file = cast("IO[bytes]", reader)
    if head.startswith(_GZIP_MAGIC):
        gzip_file = igzip.IGzipFile(fileobj=file, mode="rb")  # type: ignore[no-untyped-call]
        return cast("IO[bytes]", gzip_file)
    if head.startswith(_XZ_MAGIC):
        return lzma.LZMAFile(file)
    if head.startswith(_BZIP2_MAGIC):
        return bz2.BZ2File(file)
    if head.startswith(_ZSTD_MAGIC):
        # This is zstd's largest window. The default refuses what `zstd --long=31` writes.
        decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        return decompressor.stream_reader(file, read_across_frames=True)
    return None


def _write_tar_or_file(
    destination: Destination, name: str, reader: ForwardReader, *, file_name: str
) -> None:
    """Unpack uncompressed bytes as a tar, or else write them as the one file `file_name`."""
    has_tar_magic = reader.peek(tarfile.BLOCKSIZE).startswith(b"ustar", _TAR_MAGIC_OFFSET)
    # The oldest tar format has no magic, so the download's name counts too.
    if has_tar_magic or addresses.names_archive(name):
        _unpack_tar(destination, reader)
    else:
        _write_single_file(destination, file_name, reader)


def _write_single_file(destination: Destination, name: str, reader: ForwardReader) -> None:
    """Write a download as one file, which is executable if it starts as an ELF file or script."""
    is_program = reader.peek(4).startswith((b"\x7fELF", b"#!"))
    destination.add_file(name, reader.pieces(), executable=is_program)


def _unpack_tar(destination: Destination, reader: ForwardReader) -> None:
    """Unpack a tar from a stream, and check that it is complete."""
    if not any(reader.peek(tarfile.BLOCKSIZE)):  # Zeros would pass for a tar with no members.
        raise EOFError("it holds nothing")
    # tarfile only parses the headers: its own streaming mode copies each byte several times.
    archive = tarfile.TarFile(fileobj=cast("IO[bytes]", reader))
    while member := archive.next():
        # tarfile would keep every header in memory.
        archive.members.clear()  # type: ignore[attr-defined]
        if member.isdir():
            destination.add_folder(member.name)
        elif member.issym():
            destination.add_symlink(member.name, member.linkname)
        elif member.islnk():
            destination.add_hard_link(member.name, member.linkname)
        elif member.isreg():
            destination.add_file(
                member.name,
                _tar_member_content(archive, member, reader),
                executable=bool(member.mode & _ANY_EXECUTE_BIT),
                declared_size=member.size,
                mtime=member.mtime,
            )
        else:
            raise destination.refusal(f"{member.name} is a device or a pipe")
    # tarfile also stops silently at a damaged header. A complete tar ends with a block of zeros.
    if reader.last_read != bytes(tarfile.BLOCKSIZE):
        raise EOFError("it has no end marker")
    reader.skip_to_end()  # The decompressor verifies its checksum at the very end.


def _tar_member_content(
    archive: tarfile.TarFile, member: tarfile.TarInfo, reader: ForwardReader
) -> Iterator[bytes | memoryview]:
    """Yield the bytes of the member whose header has just been read."""
    if member.issparse():  # Only tarfile knows where the holes go.
        file = archive.extractfile(member)
        assert file is not None
        yield from read_chunks(file)
        return
    end = reader.tell() + member.size
    yield from reader.pieces(member.size)
    if reader.tell() < end:
        raise EOFError("it ends inside a file")


def _unpack_zip(destination: Destination, path: Path) -> None:
    """Unpack a zip with its symlinks and execute bits, which zipfile's own extraction drops."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename
            if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise destination.refusal(f"{name} is encrypted")
            if member.is_dir():
                destination.add_folder(name)
                continue
            mode = member.external_attr >> 16  # The upper half holds the Unix mode.
            with archive.open(member) as file:
                if stat.S_ISLNK(mode):
                    destination.add_symlink(name, os.fsdecode(file.read(_LONGEST_SYMLINK_TARGET)))
                    continue
                # `mktime` also takes a weekday, a day of the year, and -1 for "DST unknown".
                mtime = time.mktime((*member.date_time, 0, 0, -1))
                destination.add_file(
                    name,
                    read_chunks(file),
                    executable=bool(mode & _ANY_EXECUTE_BIT),
                    declared_size=member.file_size,
                    mtime=mtime,
                )
