"""Fills the dynamic fields of `[project]` with what setuptools was given or worked out."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace
from setuptools import Distribution

from polywheel._config.model import Project
from polywheel._wheels.dynamic import entry_points


def with_static_fields(project: Project, distribution: Distribution) -> Project:
    """A field that setuptools has no value for stays dynamic."""
    table = dict(project.pyproject.get("project", {}))
    values = _values(distribution)
    dynamic = table.get("dynamic", ())
    table |= {name: values[name] for name in dynamic if values.get(name)}
    table["dynamic"] = [name for name in dynamic if not values.get(name)]
    return replace(project, pyproject={**project.pyproject, "project": table})


def _values(distribution: Any) -> dict[str, Any]:
    known = distribution.metadata
    groups = _entry_points(distribution.entry_points)
    readme = {
        "text": known.long_description,
        "content-type": known.long_description_content_type or "text/x-rst",
    }
    return {
        "version": known.version,
        "description": known.description,
        "readme": known.long_description and readme,
        "requires-python": str(distribution.python_requires or ""),
        "license": known.license_expression or (known.license and {"text": known.license}),
        "authors": _people(known.author, known.author_email),
        "maintainers": _people(known.maintainer, known.maintainer_email),
        "keywords": list(known.keywords or ()),
        "classifiers": list(known.classifiers or ()),
        "urls": ({"Homepage": known.url} if known.url else {}) | (known.project_urls or {}),
        "dependencies": list(distribution.install_requires or ()),
        "optional-dependencies": {
            extra: list(requirements) for extra, requirements in distribution.extras_require.items()
        },
        "scripts": groups.pop("console_scripts", None),
        "gui-scripts": groups.pop("gui_scripts", None),
        "entry-points": groups,
    }


def _people(name: str | None, email: str | None) -> list[dict[str, str]]:
    person = {key: text for key, text in (("name", name), ("email", email)) if text}
    return [person] if person else []


def _entry_points(given: str | dict[str, Any] | None) -> dict[str, dict[str, str]]:
    """setuptools takes INI text, or groups of lines as a list or as one string."""
    if isinstance(given, dict):
        given = "\n".join(
            f"[{group}]\n" + (lines if isinstance(lines, str) else "\n".join(lines))
            for group, lines in given.items()
        )
    lines = map(str.strip, (given or "").splitlines())
    return entry_points("\n".join(lines), "entry_points")
