"""A checksum of every file in a stored toolchain, to find later damage.

Trust comes from the download's SHA-256. This only has to notice accidents, so it uses CRC-32,
which adds almost nothing to the time of a fetch.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from isal.isal_zlib import crc32

from polywheel._base import state

_NAME = "manifest.json"


def record(folder: Path) -> None:
    state.save(folder / _NAME, dict(_listing(folder / "tree")))


def differences(folder: Path) -> list[str]:
    try:
        before = msgspec.json.decode((folder / _NAME).read_bytes(), type=dict[str, str])
        now = dict(_listing(folder / "tree"))
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return ["its tree or its manifest is missing or damaged"]
    changed = [name for name in before if now.get(name) != before[name]]
    found = [f"{name} {'was altered' if name in now else 'is missing'}" for name in changed]
    return found + [f"{name} was added" for name in now if name not in before]


def _listing(tree: Path) -> Iterator[tuple[str, str]]:
    buffer = memoryview(bytearray(1 << 18))

    def describe(entry: os.DirEntry[str]) -> str:
        if entry.is_symlink():
            return f"link {_printable(os.readlink(entry.path))}"
        checksum = 0
        with open(entry.path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                checksum = crc32(buffer[:count], checksum)
        status = entry.stat()
        return f"{'program' if status.st_mode & 0o100 else 'file'} {status.st_size} {checksum:08x}"

    folders = [str(tree)]
    for folder in folders:
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                yield _printable(entry.path[len(folders[0]) + 1 :]), describe(entry)
            elif entry.name != "__pycache__":  # Python writes it into any tree that it imports.
                folders.append(entry.path)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
