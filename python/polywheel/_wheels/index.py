"""Writes the wheels of a folder as static package indexes (PEP 503), one for each backend."""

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
from packaging.version import Version

from polywheel._base import files, freshness
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError
from polywheel._wheels import manifest

# The default output of the `index` task, inside the folder of wheels.
FOLDER = "index"
# Marks a folder as written by polywheel, and so as safe to replace.
_MARKER = ".polywheel-index"
# Parts of a local version, as in `1.0+cpu.debug`, that mark a wheel as unfit to publish. A
# host build was made without the backend's SDK, and so has no device code.
_UNPUBLISHED_LABELS = {"host", "debug", "asan"}
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


class _IndexedWheel(Struct, frozen=True):
    """A wheel that may be published."""

    path: Path
    project: str
    sha256: str
    backend: str | None
    """The one index that the wheel belongs in. None for a wheel that belongs in all."""


def write_indexes(ctx: Context, dist: Path, out: Path) -> dict[Path, int]:
    """Index the wheels of `dist` in `out`, replacing all that `out` held.

    Return each index's folder with the number of wheels in it.
    """
    if not _may_replace(out):
        raise ConfigError(
            f"{out} exists, and is not an index that polywheel wrote",
            hint="name a new or empty folder with --out",
        )
    wheels = _publishable_wheels(ctx, dist)
    if not wheels:
        raise BuildError(
            f"{dist} holds no wheel that may be published",
            hint="build wheels first; host and debug wheels enter no index",
        )
    indexes = _group_by_index(wheels)

    # A run that was killed leaves its temporary folder behind.
    for leftover in out.parent.glob(".*.partial"):
        if is_index(leftover):
            files.remove(leftover)
    with files.replacing(out) as temporary:
        temporary.mkdir()
        (temporary / _MARKER).write_text("1\n")
        for folder, listed in indexes.items():
            _write_index(temporary / folder, listed)
        # The rename that ends this block cannot replace a folder that holds files.
        files.remove(out)
    return {out / folder: len(listed) for folder, listed in indexes.items()}


def is_index(folder: Path) -> bool:
    """Say whether `write_indexes` wrote this folder."""
    return (folder / _MARKER).is_file()


def _may_replace(out: Path) -> bool:
    """Say whether a path is missing, an empty folder or an earlier index."""
    if not out.exists() or is_index(out):
        return True
    return out.is_dir() and not any(out.iterdir())


def _group_by_index(wheels: list[_IndexedWheel]) -> dict[Path, list[_IndexedWheel]]:
    """Return the wheels of each index, by the index's relative folder."""
    backends = sorted({wheel.backend for wheel in wheels if wheel.backend})
    if not backends:
        return {Path("simple"): wheels}
    indexes = {}
    for backend in backends:
        listed = [wheel for wheel in wheels if wheel.backend in (backend, None)]
        indexes[Path(backend, "simple")] = listed
    return indexes


def _publishable_wheels(ctx: Context, dist: Path) -> list[_IndexedWheel]:
    """Choose the wheels to publish, and say why each of the others is left out.

    A wheel is judged by its entry in the manifest, or by its file name if it has no entry.
    """
    dist_manifest = manifest.read(ctx, dist)
    target_by_wheel = {}
    for target in dist_manifest.targets.values():
        for name in target.wheels:
            target_by_wheel[name] = target
    # The versions, less their local parts, of the wheels that each target built last.
    current_releases = set()
    for name in target_by_wheel:
        _, version = _parse_file_name(dist / name)
        current_releases.add(version.public)

    wheels = []
    for path in _wheel_files(dist):
        name = path.relative_to(dist).as_posix()
        project, version = _parse_file_name(path)
        entry = dist_manifest.wheels.get(name)

        reason = _why_unfit(entry, project, version)
        # No target lists the wheels of earlier releases either, but those stay in the index.
        is_orphan = name not in target_by_wheel and version.public in current_releases
        if not reason and entry and is_orphan:
            reason = "no longer made by its target"
        if reason:
            ctx.report.note(f"left out {name}: {reason}")
            continue

        sha256 = freshness.sha256(path)
        if entry and entry.sha256 != sha256:
            raise BuildError(
                f"{path} has changed since it was built", hint="build it again, or remove it"
            )
        if name in target_by_wheel and target_by_wheel[name].tests == "failed":
            ctx.report.warn(f"{name} failed its tests")

        backend = _index_backend(entry, version)
        wheels.append(_IndexedWheel(path=path, project=project, sha256=sha256, backend=backend))
    return wheels


def _why_unfit(entry: manifest.WheelEntry | None, project: str, version: Version) -> str | None:
    """Return the reason to leave out a host or debug build, or None for any other wheel."""
    if entry is None:
        labels = (version.local or "").split(".")
        if _UNPUBLISHED_LABELS.intersection(labels) or project.endswith("-host"):
            return "named like a host or debug build"
    elif entry.host:
        return "a host build"
    elif entry.debug:
        return "a debug build"
    return None


def _index_backend(entry: manifest.WheelEntry | None, version: Version) -> str | None:
    """Return the backend in whose index a wheel belongs, or None if it belongs in every index."""
    if entry is None:
        # Use the first label of the local version: `cpu` for `1.0+cpu.torch2.13`.
        return version.local.partition(".")[0] if version.local else None
    # In the `single` layout, the backends' wheels share a name, so only the choice of index tells
    # an installer which one to take.
    if entry.single and len(entry.backends) == 1:
        return entry.backends[0]
    return None


def _parse_file_name(path: Path) -> tuple[str, Version]:
    """Return the normalised project name and the version in a wheel's file name."""
    try:
        project, version, _, _ = parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise BuildError(
            f"{path} is not named like a wheel", details=[str(error)], hint="move it away"
        ) from None
    return project, version


def _wheel_files(dist: Path) -> list[Path]:
    """Return the wheels under a folder, apart from those in hidden folders and in indexes."""
    wheels = []
    for parent, folders, names in os.walk(dist):
        for folder in list(folders):
            if folder.startswith(".") or is_index(Path(parent, folder)):
                folders.remove(folder)
        wheels += [Path(parent, name) for name in names if name.endswith(".whl")]
    return sorted(wheels)


def _write_index(folder: Path, wheels: list[_IndexedWheel]) -> None:
    """Write one index: a folder and a page for each project, and a page of all projects."""
    projects: dict[str, dict[str, _IndexedWheel]] = {}
    for wheel in wheels:
        by_file_name = projects.setdefault(wheel.project, {})
        first = by_file_name.setdefault(wheel.path.name, wheel)
        if first.sha256 != wheel.sha256:
            raise BuildError(
                f"{first.path} and {wheel.path} differ, and an index has one file of each name",
                hint="index each folder by itself, with --dist",
            )
    for project, by_file_name in projects.items():
        (folder / project).mkdir(parents=True)
        anchors = [_copy_into_index(wheel, folder / project) for wheel in by_file_name.values()]
        _write_page(folder / project, f"Links for {project}", anchors)
    anchors = [_link(project, {"href": f"{project}/"}) for project in sorted(projects)]
    _write_page(folder, "Simple index", anchors)


def _copy_into_index(wheel: _IndexedWheel, folder: Path) -> str:
    """Copy a wheel beside its page, with its metadata (PEP 658), and return its HTML anchor."""
    name = wheel.path.name
    shutil.copyfile(wheel.path, folder / name)
    metadata = _read_metadata(wheel.path)
    (folder / f"{name}.metadata").write_bytes(metadata)
    attributes = {
        "href": f"{quote(name)}#sha256={wheel.sha256}",
        "data-core-metadata": f"sha256={hashlib.sha256(metadata).hexdigest()}",
    }
    requires_python = email.parser.BytesHeaderParser().parsebytes(metadata).get("Requires-Python")
    if requires_python:
        attributes["data-requires-python"] = str(requires_python)
    return _link(name, attributes)


def _read_metadata(path: Path) -> bytes:
    """Return the METADATA file of a wheel."""
    try:
        with zipfile.ZipFile(path) as wheel:
            # This assignment raises ValueError unless there is exactly one METADATA.
            (member,) = [name for name in wheel.namelist() if _METADATA.fullmatch(name)]
            return wheel.read(member)
    except (zipfile.BadZipFile, ValueError) as error:
        raise BuildError(
            f"{path} is not a wheel with one METADATA", hint="build it again, or remove it"
        ) from error


def _link(text: str, attributes: dict[str, str]) -> str:
    """Return an HTML anchor on a line of its own."""
    spelled = " ".join(f'{key}="{html.escape(value)}"' for key, value in attributes.items())
    return f"<a {spelled}>{html.escape(text)}</a><br>"


def _write_page(folder: Path, title: str, anchors: list[str]) -> None:
    """Write a folder's index.html."""
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en">',
        '<head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">',
        f"<title>{html.escape(title)}</title></head>",
        "<body>",
        *anchors,
        "</body>",
        "</html>",
    ]
    (folder / "index.html").write_text("\n".join(lines) + "\n", encoding="utf-8")
