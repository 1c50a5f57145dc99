"""Turns installed packages back into wheels, for a bundle to carry.

uv's cache would not do: it is tied to one release of uv, to index URLs and to local paths.
"""

from __future__ import annotations

import base64
import configparser
import csv
import hashlib
import os
import re
import shutil
import zipfile
from pathlib import Path

from polywheel._base import files, freshness
from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._envs import environments, packages

_INSTALLERS_OWN = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")
_SHEBANG = re.compile(rb"#![^\n]*/bin/python[^\n]*\n|#!/bin/sh\n'''exec'[^\n]*\n' '''\n")


def collect(ctx: Context, folder: Path) -> list[Path]:
    """Write a wheel for each package of the store's environments, and return them."""
    wheels = set()
    for site in environments.stored_site_dirs(ctx):
        for package in packages.installed([site]).values():
            wheel = folder / _file_name(package.record)
            if wheel not in wheels:
                wheels.add(wheel)
                _repack(package.record, wheel)
    return sorted(wheels)


def _file_name(record: Path) -> str:
    tags = re.findall(r"^Tag: *(\S+)", (record / "WHEEL").read_text(), re.MULTILINE)
    parts = zip(*(tag.split("-") for tag in tags), strict=True)
    return "-".join([record.stem, *(".".join(dict.fromkeys(part)) for part in parts)]) + ".whl"


def _repack(record: Path, wheel: Path) -> None:
    site = record.parent
    generated = _entry_point_scripts(record)
    with (record / "RECORD").open(newline="", encoding="utf-8") as listing:
        names = [row[0] for row in csv.reader(listing) if row]
    rows = []
    # Stored, not deflated: the bundle compresses all that it holds.
    with files.replacing(wheel) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name in names:
            path = Path(os.path.normpath(site / name))
            if (path.parent == record and path.name in _INSTALLERS_OWN) or "__pycache__" in name:
                continue
            if not path.is_file():
                raise ToolchainError(
                    f"an environment in the store has lost {path}",
                    hint=f"delete {site.parents[2]}, build again, then export",
                )
            member, content = name, None
            if name.startswith("../"):
                inner = path.relative_to(site.parents[2])
                if inner.parts[0] != "bin":
                    member = f"{record.stem}.data/data/{inner}"
                elif path.name in generated:
                    continue
                else:
                    member = f"{record.stem}.data/scripts/{inner.relative_to('bin')}"
                    content = _portable_script(path)
            rows.append(_add(archive, member, path, content))
        rows.append(f"{record.name}/RECORD,,\n")
        archive.writestr(zipfile.ZipInfo(f"{record.name}/RECORD"), "".join(rows))


def _add(archive: zipfile.ZipFile, member: str, path: Path, content: bytes | None) -> str:
    """Store one file, and return its line for RECORD."""
    info = zipfile.ZipInfo(member)
    info.external_attr = path.stat().st_mode << 16
    if content is None:
        info.file_size = path.stat().st_size
        with path.open("rb") as source, archive.open(info, "w") as target:
            shutil.copyfileobj(source, target, 1 << 20)
        digest = bytes.fromhex(freshness.sha256(path))
    else:
        archive.writestr(info, content)
        digest = hashlib.sha256(content).digest()
    encoded = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
    quoted = member.replace('"', '""')
    return f'"{quoted}",sha256={encoded},{info.file_size}\n'


def _portable_script(path: Path) -> bytes | None:
    """Undo the installer's first line, which names this machine's interpreter."""
    with path.open("rb") as file:
        found = _SHEBANG.match(file.read(4096))
    return b"#!python\n" + path.read_bytes()[found.end() :] if found else None


def _entry_point_scripts(record: Path) -> set[str]:
    parser = configparser.RawConfigParser(delimiters=("=",), strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parser.read(record / "entry_points.txt", encoding="utf-8")
    groups = filter(parser.has_section, ("console_scripts", "gui_scripts"))
    return {name for group in groups for name in parser.options(group)}
