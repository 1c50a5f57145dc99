"""Writes a wheel's `.dist-info` files from its `[project]` table."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polywheel import __version__
from polywheel._base.errors import ConfigError
from polywheel._plan.model import PlannedWheel, escape_name

if TYPE_CHECKING:
    from pyproject_metadata import RFC822Message, StandardMetadata

# The first version of the metadata format that has `License-File`.
_VERSION_WITH_LICENCE_FILES = "2.4"


def render(root: Path, table: Mapping[str, Any]) -> tuple[str, dict[str, bytes]]:
    """Return the `.dist-info` folder's name, and its files by their paths in the wheel.

    WHEEL and RECORD are not included. They are written when the wheel is packed.
    """
    fields = dict(table)
    # pyproject-metadata refuses licence files beside `license = { text = ... }`, which is common.
    licence_files: list[str] = fields.pop("license-files", [])
    parsed, message = _parse(root, fields, has_licence_files=bool(licence_files))
    for name in licence_files:
        message["License-File"] = name  # Each assignment adds a header.

    folder = f"{escape_name(parsed.name)}-{parsed.version}.dist-info"
    members = {f"{folder}/METADATA": bytes(message)}
    for name in licence_files:
        members[f"{folder}/licenses/{name}"] = (root / name).read_bytes()
    entry_points = _entry_points_text(parsed)
    if entry_points:
        members[f"{folder}/entry_points.txt"] = entry_points.encode()
    return folder, members


def wheel_file(wheel: PlannedWheel, platform: str) -> bytes:
    """Return the WHEEL file of a wheel with this final platform tag."""
    # A backend or arch wheel holds native code or its data, even when the audit finds no binary.
    is_pure = platform == "any" and wheel.kind not in ("backend", "arch")
    lines = [
        "Wheel-Version: 1.0",
        f"Generator: polywheel ({__version__})",
        f"Root-Is-Purelib: {str(is_pure).lower()}",
    ]
    for platform_tag in platform.split("."):
        lines.append(f"Tag: {wheel.python}-{wheel.abi}-{platform_tag}")
    return "\n".join(lines).encode() + b"\n"


def _parse(
    root: Path, fields: dict[str, Any], *, has_licence_files: bool
) -> tuple[StandardMetadata, RFC822Message]:
    """Check a table, and return it both parsed and as the headers of METADATA."""
    # Imported here, so that a build with no change does not pay for them.
    import pyproject_metadata

    from polywheel._wheels.metadata import rules

    try:
        with warnings.catch_warnings():
            # The warnings are about styles that setuptools accepts too. In a pip build,
            # setuptools shows its own.
            warnings.simplefilter("ignore", pyproject_metadata.errors.ConfigurationWarning)
            parsed = pyproject_metadata.StandardMetadata.from_pyproject(
                {"project": fields}, root, allow_extra_keys=False, all_errors=True
            )
        if has_licence_files and parsed.auto_metadata_version < _VERSION_WITH_LICENCE_FILES:
            parsed.metadata_version = _VERSION_WITH_LICENCE_FILES
        problems = list(rules.problems(parsed))
        if not problems:
            return parsed, rules.normalized(parsed).as_rfc822()
    except pyproject_metadata.errors.ExceptionGroup as group:
        problems = []
        for error in group.exceptions:
            problems += str(error).splitlines()
    raise ConfigError(
        f"the metadata of {fields.get('name')} is not valid",
        details=problems,
        hint="correct [project] or [tool.polywheel.metadata] in pyproject.toml",
    )


def _entry_points_text(parsed: StandardMetadata) -> str:
    """Return the text of entry_points.txt, which is empty if there are none."""
    groups = {
        **parsed.entrypoints,
        "console_scripts": parsed.scripts,
        "gui_scripts": parsed.gui_scripts,
    }
    sections = []
    for group, entries in sorted(groups.items()):
        if not entries:
            continue
        section = f"[{group}]\n"
        for name, reference in sorted(entries.items()):
            section += f"{name} = {reference}\n"
        sections.append(section)
    return "\n".join(sections)
