"""Writes a wheel's `.dist-info` files from a `[project]` table."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from polywheel import __version__
from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._plan.wheel_names import escaped, series
from polywheel._wheels import dynamic

_USUAL_LICENCE_FILES = ("LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*")
_README_TYPES = {".md": "text/markdown", ".rst": "text/x-rst"}


def project_table(ctx: Context, project: Project) -> dict[str, Any]:
    """Return the wheels' `[project]` table, with its readme read and its licence files listed."""
    table = dynamic.project_table(ctx, project)
    readme = table.get("readme")
    readme = {"file": readme} if isinstance(readme, str) else readme
    if isinstance(readme, dict) and isinstance(readme.get("file"), str):
        usual = _README_TYPES.get(Path(readme["file"]).suffix.lower(), "text/plain")
        text = dynamic.read_text(project.root, readme["file"], "project.readme")
        table["readme"] = {"text": text, "content-type": readme.get("content-type", usual)}

    patterns = table.get("license-files", dynamic.setuptools_table(project).get("license-files"))
    patterns = [patterns] if isinstance(patterns, str) else patterns
    found = set()
    for pattern in _USUAL_LICENCE_FILES if patterns is None else patterns:
        names = [name for name in globs.expand(project.root, pattern) if not name.endswith("~")]
        if patterns and (not names or names[0].startswith(("/", "../"))):
            raise ConfigError(
                f"license-files has {pattern}, which matches no file in the project",
                hint="correct the pattern; it is relative to pyproject.toml",
            )
        found.update(names)
    licence = table.get("license")
    if isinstance(licence, dict) and isinstance(licence.get("file"), str):
        text = dynamic.read_text(project.root, licence["file"], "project.license")
        table["license"] = {"text": text}
        names = globs.expand(project.root, licence["file"])
        found.update(name for name in names if not name.startswith(("/", "../")))
    return table | {"license-files": sorted(found)}


def render(root: Path, table: Mapping[str, Any]) -> tuple[str, dict[str, bytes]]:
    """Return the `.dist-info` folder's name, and its files but for WHEEL and RECORD."""
    import pyproject_metadata

    from polywheel._wheels import metadata_rules

    fields = dict(table)
    licences: list[str] = fields.pop("license-files", [])
    try:
        with warnings.catch_warnings():
            # They are about styles that setuptools accepts too, and a pip build shows its own.
            warnings.simplefilter("ignore", pyproject_metadata.errors.ConfigurationWarning)
            parsed = pyproject_metadata.StandardMetadata.from_pyproject(
                {"project": fields}, root, allow_extra_keys=False, all_errors=True
            )
        if licences and parsed.auto_metadata_version < "2.4":
            parsed.metadata_version = "2.4"
        problems = list(metadata_rules.problems(parsed))
        if not problems:
            message = metadata_rules.normalized(parsed).as_rfc822()
    except pyproject_metadata.errors.ExceptionGroup as group:
        problems = [line for error in group.exceptions for line in str(error).splitlines()]
    if problems:
        raise ConfigError(
            f"the metadata of {table.get('name')} is not valid",
            details=problems,
            hint="correct [project] or [tool.polywheel.metadata] in pyproject.toml",
        )
    # The library refuses licence files beside `license = { text = ... }`, which is common.
    for name in licences:
        message["License-File"] = name

    content = {"METADATA": bytes(message)}
    content |= {f"licenses/{name}": (root / name).read_bytes() for name in licences}
    groups = {"console_scripts": parsed.scripts, "gui_scripts": parsed.gui_scripts}
    sections = [
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in sorted(entries.items()))
        for group, entries in sorted({**parsed.entrypoints, **groups}.items())
        if entries
    ]
    if sections:
        content["entry_points.txt"] = "\n".join(sections).encode()
    folder = f"{escaped(parsed.name)}-{parsed.version}.dist-info"
    return folder, {f"{folder}/{name}": data for name, data in content.items()}


def wheel_file(tags: Sequence[str], pure: bool) -> bytes:
    lines = [
        "Wheel-Version: 1.0",
        f"Generator: polywheel ({__version__})",
        f"Root-Is-Purelib: {str(pure).lower()}",
        *(f"Tag: {tag}" for tag in tags),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def normal_version(table: Mapping[str, Any]) -> str:
    from packaging.version import InvalidVersion, Version

    try:
        return str(Version(str(table["version"])))
    except InvalidVersion:
        raise ConfigError(
            f"the project's version is {table['version']!r}, which is not a valid version",
            hint="write it like 1.0, 1.2.0rc1 or 2.0.dev3",
        ) from None


def framework_pin(distribution: str, version: str, stable_floor: str | None = None) -> str:
    """Return the releases of a framework that binaries built against this one can run on."""
    if not stable_floor:
        return f"{distribution}=={series(version)}.*"
    # Vendors' containers hold builds such as 2.10.0a0, which sort before 2.10.
    early = re.match(rf"{re.escape(stable_floor)}\.0(a|b|rc|\.dev)", version)
    return f"{distribution}>={stable_floor}{'.dev0' if early else ''}"


def framework_needs(
    project: Project, distribution: str, version: str, stable_floor: str | None = None
) -> list[str]:
    pinned = project.settings.pin_framework
    pin = framework_pin(distribution, version, stable_floor) if pinned else distribution
    # Paddle imports setuptools to register ops, and does not declare it.
    return [pin, "setuptools"] if distribution.startswith("paddle") else [pin]


def requiring(table: Mapping[str, Any], requirements: Iterable[str]) -> dict[str, Any]:
    """Add requirements to a table. A bare name is dropped when another item constrains it."""
    listed = table.get("dependencies", [])
    if not isinstance(listed, list) or not all(isinstance(item, str) for item in listed):
        return dict(table)  # `render` reports it.
    items = list(dict.fromkeys([*listed, *requirements]))
    pinned = {
        escaped(m[1]) for item in items if (m := re.fullmatch(r"([\w.-]+) *[<>=~!][^;]*", item))
    }
    return {**table, "dependencies": [item for item in items if escaped(item) not in pinned]}


def pip_table(
    project: Project, table: Mapping[str, Any], backend: str, framework: tuple[str, str] | None
) -> dict[str, Any]:
    """Return the table of the one wheel that pip gets, from facts known before the build."""
    own = project.settings.backends.get(backend)
    requirements = list(own.requires if own else ())
    if framework:
        requirements += framework_needs(project, *framework)
    return requiring(table, requirements) | {"name": project.pyproject["project"]["name"]}


def pip_dist_info(
    ctx: Context, project: Project, backend: str, framework: tuple[str, str] | None
) -> tuple[str, dict[str, bytes]]:
    """Answer pip's request for metadata. `framework` is a distribution and its version."""
    return render(project.root, pip_table(project, project_table(ctx, project), backend, framework))
