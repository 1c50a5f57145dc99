"""Translates what setuptools was given, or has worked out, into fields of `[project]`."""

from __future__ import annotations

from typing import Any

from polywheel._wheels.metadata.dynamic import entry_point_fields


def field_values(distribution: Any) -> dict[str, Any]:
    """Return each field's value in a setuptools distribution. It is empty if there is none."""
    metadata = distribution.metadata
    extras = {name: list(items) for name, items in distribution.extras_require.items()}
    urls = {"Homepage": metadata.url} if metadata.url else {}
    values = {
        "version": metadata.version,
        "description": metadata.description,
        "requires-python": str(distribution.python_requires or ""),
        "authors": _people(metadata.author, metadata.author_email),
        "maintainers": _people(metadata.maintainer, metadata.maintainer_email),
        "keywords": list(metadata.keywords or ()),
        "classifiers": list(metadata.classifiers or ()),
        "urls": urls | (metadata.project_urls or {}),
        "dependencies": list(distribution.install_requires or ()),
        "optional-dependencies": extras,
        **entry_point_fields(_entry_points_text(distribution.entry_points), "entry_points"),
    }
    if metadata.long_description:
        content_type = metadata.long_description_content_type or "text/x-rst"
        values["readme"] = {"text": metadata.long_description, "content-type": content_type}
    if metadata.license_expression:
        values["license"] = metadata.license_expression
    elif metadata.license:
        values["license"] = {"text": metadata.license}
    return values


def _people(name: str | None, email: str | None) -> list[dict[str, str]]:
    """Return setuptools' one author or maintainer as the list that `[project]` takes."""
    person = {}
    if name:
        person["name"] = name
    if email:
        person["email"] = email
    return [person] if person else []


def _entry_points_text(entry_points: str | dict[str, Any] | None) -> str:
    """Return setuptools' `entry_points` as INI text.

    It takes such text, or a dict of groups whose lines are a list or one string.
    """
    lines = []
    if isinstance(entry_points, dict):
        for group, entries in entry_points.items():
            lines.append(f"[{group}]")
            text = entries if isinstance(entries, str) else "\n".join(entries)
            lines += text.splitlines()
    elif entry_points:
        lines = entry_points.splitlines()
    # In INI text, an indented line would continue the one before it.
    return "\n".join(map(str.strip, lines))
