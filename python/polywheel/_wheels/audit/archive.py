"""Unpacks a wheel for the audit, and checks its RECORD on the way."""

from __future__ import annotations

import contextlib
import csv
import hashlib
import io
import lzma
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from polywheel._base.errors import AuditError
from polywheel._wheels.audit.findings import Findings
from polywheel._wheels.pack import name_problems, record_hash

MAX_MEMBERS = 1_000_000
_MAX_RECORD = 1 << 28
_STRONG = {name for name in hashlib.algorithms_guaranteed if name.endswith(("256", "384", "512"))}
_STRONG = _STRONG - {"shake_256"} | {"blake2b", "blake2s"}
_REPACK = "pack the wheel again after changing it"


class Unpacked(Struct, frozen=True):
    dist_info: str
    members: dict[str, Path]
    packed: dict[str, int]
    """Each member's size in the wheel."""


def base_names(path: Path) -> list[str]:
    """Return the names of a wheel's files. A damaged one has none, and fails its own audit."""
    with contextlib.suppress(AuditError, FileNotFoundError, IsADirectoryError), _zip(path) as wheel:
        return [name.rpartition("/")[2] for name in wheel.namelist()]
    return []


def unpack(path: Path, folder: Path, findings: Findings) -> Unpacked:
    """Members are written under numbers, so that no name in the wheel can lead anywhere."""
    with _zip(path) as wheel:
        entries = [entry for entry in wheel.infolist() if not entry.filename.endswith("/")]
        _check_fits(path, entries, folder)
        dist_info = _dist_info(path, entries)
        for problem in name_problems([entry.filename for entry in entries], dist_info):
            findings.fault(problem, _REPACK)
        record = _record(wheel, f"{dist_info}/RECORD", findings)
        unlisted = [f"{dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")]
        members: dict[str, Path] = {}
        for index, entry in enumerate(entries):
            name = entry.filename
            if name in members:
                findings.fault(f"{name} is in it twice", _REPACK)
            if stat.S_ISLNK(entry.external_attr >> 16):
                findings.fault(f"{name} is a link, which installers write as text", _REPACK)
            members[name] = folder / str(index)
            stated, size = (record or {}).get(name, ("", ""))
            algorithm = stated.partition("=")[0]
            actual = _extract(wheel, entry, members[name], algorithm)
            if record is None or name in unlisted:
                continue
            if name not in record:
                findings.fault(f"RECORD does not list {name}", _REPACK)
            elif algorithm not in _STRONG:
                findings.fault(f"RECORD has no SHA-256 or better for {name}", _REPACK)
            elif actual != stated or size not in ("", str(entry.file_size)):
                findings.fault(f"{name} is not the file that RECORD describes", _REPACK)
    for name in sorted((record or {}).keys() - members.keys()):
        if not name.endswith("/"):
            findings.fault(f"RECORD lists {name}, which is not there", _REPACK)
    return Unpacked(dist_info, members, {entry.filename: entry.compress_size for entry in entries})


@contextlib.contextmanager
def _zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as wheel:
            size = path.stat().st_size
            if not all(0 <= entry.header_offset < size for entry in wheel.infolist()):
                raise zipfile.BadZipFile("a member lies outside the file")
            yield wheel
    # zipfile raises RuntimeError for an encrypted member and for an unknown compression.
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        csv.Error,
        EOFError,
        RuntimeError,
        ValueError,
    ) as error:
        raise AuditError(
            f"{path.name} cannot be read as a wheel: {error}", hint="download or build it again"
        ) from error


def _check_fits(path: Path, entries: list[zipfile.ZipInfo], folder: Path) -> None:
    if len(entries) > MAX_MEMBERS:
        raise AuditError(
            f"{path.name} holds {len(entries)} files, and the limit is {MAX_MEMBERS}",
            hint="split it into several wheels",
        )
    size = sum(entry.file_size for entry in entries)
    if size > shutil.disk_usage(folder).free:
        raise AuditError(
            f"{path.name} unpacks to {size // 10**6} MB, which {folder.parent} has no room for",
            hint="set TMPDIR to a folder with more space",
        )


def _dist_info(path: Path, entries: list[zipfile.ZipInfo]) -> str:
    tops = {entry.filename.partition("/")[0] for entry in entries}
    found = sorted(top for top in tops if top.endswith(".dist-info"))
    if len(found) != 1:
        raise AuditError(
            f"{path.name} has {len(found)} .dist-info folders, and a wheel has one",
            details=found,
            hint="build it again",
        )
    return found[0]


def _record(
    wheel: zipfile.ZipFile, name: str, findings: Findings
) -> dict[str, tuple[str, str]] | None:
    if name not in wheel.namelist():
        findings.fault("it has no RECORD", _REPACK)
        return None
    with wheel.open(name) as file:
        text = file.read(_MAX_RECORD).decode("utf-8-sig")
    rows = {}
    for number, row in enumerate(csv.reader(io.StringIO(text, newline="")), 1):
        if len(row) == 3:
            rows[row[0]] = (row[1], row[2])
        elif row:
            findings.fault(f"line {number} of RECORD is not a path, a hash and a size", _REPACK)
    return rows


def _extract(wheel: zipfile.ZipFile, entry: zipfile.ZipInfo, copy: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm if algorithm in _STRONG else "sha256")
    with wheel.open(entry) as source, copy.open("wb") as file:
        while block := source.read(1 << 20):
            digest.update(block)
            file.write(block)
    return record_hash(algorithm, digest.digest())
