"""Writes the wheels of a folder as static package indexes (PEP 503)."""

from __future__ import annotations

import email.parser
import hashlib
import html
import os
import re
import shutil
import zipfile
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from polywheel._base import files, freshness
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError
from polywheel._wheels import manifest

FOLDER = "index"
_MARKER = ".polywheel-index"
_NOT_RELEASES = {"host", "debug", "asan"}


class _Item(Struct, frozen=True):
    path: Path
    project: str
    sha256: str
    backend: str | None
    """The one index that it belongs in. None for a wheel that belongs in all."""


def write_indexes(ctx: Context, dist: Path, out: Path) -> dict[Path, int]:
    """Replace `out` whole. Return each index's folder with the number of wheels in it."""
    if out.exists() and not is_index(out) and (not out.is_dir() or any(out.iterdir())):
        raise ConfigError(
            f"{out} exists, and is not an index that polywheel wrote",
            hint="name a new or empty folder with --out",
        )
    items = _releases(ctx, dist)
    if not items:
        raise BuildError(
            f"{dist} holds no wheel that may be published",
            hint="build wheels first; host and debug wheels enter no index",
        )
    backends = sorted({item.backend for item in items if item.backend})
    indexes = {
        Path(backend, "simple"): [item for item in items if item.backend in (backend, None)]
        for backend in backends or [""]
    }
    for interrupted in filter(is_index, out.parent.glob(".*.partial")):
        files.remove(interrupted)
    with files.replacing(out) as scratch:
        scratch.mkdir()
        (scratch / _MARKER).write_text("1\n")
        for folder, listed in indexes.items():
            _write_index(scratch / folder, listed)
        files.remove(out)
    return {out / folder: len(listed) for folder, listed in indexes.items()}


def is_index(folder: Path) -> bool:
    return (folder / _MARKER).is_file()


def _releases(ctx: Context, dist: Path) -> list[_Item]:
    known = manifest.read(ctx, dist)
    current = {name: target for target in known.targets.values() for name in target.wheels}
    versions = {_release(name) for name in current}
    items = []
    for path in _wheel_files(dist):
        name = path.relative_to(dist).as_posix()
        try:
            project, version, _, _ = parse_wheel_filename(path.name)
        except InvalidWheelFilename as error:
            raise BuildError(
                f"{path} is not named like a wheel", details=[str(error)], hint="move it away"
            ) from None
        entry, labels = known.wheels.get(name), (version.local or "").split(".")
        if entry and (entry.host or entry.debug):
            left_out = "a host build" if entry.host else "a debug build"
        elif not entry and (_NOT_RELEASES.intersection(labels) or project.endswith("-host")):
            left_out = "named like a host or debug build"
        elif entry and name not in current and _release(name) in versions:
            left_out = "no longer made by its target"
        else:
            left_out = ""
        if left_out:
            ctx.report.note(f"left out {name}: {left_out}")
            continue
        sha256 = freshness.sha256(path)
        if entry and entry.sha256 != sha256:
            raise BuildError(
                f"{path} has changed since it was built", hint="build it again, or remove it"
            )
        if name in current and current[name].tests == "failed":
            ctx.report.warn(f"{name} failed its tests")
        backend = labels[0] or None
        if entry:
            backend = entry.backends[0] if entry.single and len(entry.backends) == 1 else None
        items.append(_Item(path, project, sha256, backend))
    return items


def _release(name: str) -> str:
    return re.split("[-+]", name.rpartition("/")[2])[1]


def _wheel_files(dist: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(dist):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and not is_index(Path(parent, name))
        ]
        found += [Path(parent, name) for name in names if name.endswith(".whl")]
    return sorted(found)


def _write_index(folder: Path, items: list[_Item]) -> None:
    projects: dict[str, dict[str, _Item]] = {}
    for item in items:
        first = projects.setdefault(item.project, {}).setdefault(item.path.name, item)
        if first.sha256 != item.sha256:
            raise BuildError(
                f"{first.path} and {item.path} differ, and an index has one file of each name",
                hint="index each folder by itself, with --dist",
            )
    for project, wheels in projects.items():
        (folder / project).mkdir(parents=True)
        links = [_publish(item, folder / project) for item in wheels.values()]
        _write_page(folder / project, f"Links for {project}", links)
    links = [_link(project, {"href": f"{project}/"}) for project in sorted(projects)]
    _write_page(folder, "Simple index", links)


def _publish(item: _Item, folder: Path) -> str:
    """Copy a wheel beside its page, with its metadata (PEP 658), and return its link."""
    name = item.path.name
    shutil.copyfile(item.path, folder / name)
    try:
        with zipfile.ZipFile(item.path) as wheel:
            (member,) = filter(re.compile(r"[^/]+\.dist-info/METADATA").fullmatch, wheel.namelist())
            metadata = wheel.read(member)
    except (zipfile.BadZipFile, ValueError) as error:
        raise BuildError(
            f"{item.path} is not a wheel with one METADATA", hint="build it again, or remove it"
        ) from error
    (folder / f"{name}.metadata").write_bytes(metadata)
    attributes = {
        "href": f"{quote(name)}#sha256={item.sha256}",
        "data-core-metadata": f"sha256={hashlib.sha256(metadata).hexdigest()}",
    }
    if python := email.parser.BytesHeaderParser().parsebytes(metadata).get("Requires-Python"):
        attributes["data-requires-python"] = str(python)
    return _link(name, attributes)


def _link(text: str, attributes: dict[str, str]) -> str:
    spelled = " ".join(f'{key}="{html.escape(value)}"' for key, value in attributes.items())
    return f"<a {spelled}>{html.escape(text)}</a><br>"


def _write_page(folder: Path, title: str, links: list[str]) -> None:
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en">',
        '<head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">',
        f"<title>{html.escape(title)}</title></head>",
        "<body>",
        *links,
        "</body>",
        "</html>",
    ]
    (folder / "index.html").write_text("\n".join(lines) + "\n", encoding="utf-8")
