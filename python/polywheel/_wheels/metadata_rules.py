"""The rules of the packaging specifications that pyproject-metadata leaves to its caller."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.utils import canonicalize_name
from pyproject_metadata import StandardMetadata

_README_TYPES = ("text/plain", "text/x-rst", "text/markdown")
_EXTRA = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_ENTRY_NAME = re.compile(r"[^=\s\[#;]([^=\r\n]*[^=\s])?")
_OBJECT = re.compile(r" *\w+(?:\.\w+)*( *: *\w+(?:\.\w+)*)? *(?:\[[\w., -]*\] *)?")


def problems(parsed: StandardMetadata) -> Iterator[str]:
    extras: dict[str, str] = {}
    for extra in parsed.optional_dependencies:
        normal = canonicalize_name(extra)
        if not _EXTRA.fullmatch(normal):
            yield f"optional-dependencies: {extra!r} is not a name for an extra"
        elif extras.setdefault(normal, extra) != extra:
            yield f"optional-dependencies: {extras[normal]!r} and {extra!r} are the same extra"
    if isinstance(parsed.license, str):
        try:
            canonicalize_license_expression(parsed.license)
        except InvalidLicenseExpression:
            yield (
                f"license: {parsed.license!r} is not an SPDX expression, such as Apache-2.0 "
                "or LicenseRef-Proprietary"
            )
    kind = (parsed.readme.content_type or "") if parsed.readme else _README_TYPES[0]
    if kind.partition(";")[0].strip().lower() not in _README_TYPES:
        yield f"readme: the content-type {kind!r} is not one of {', '.join(_README_TYPES)}"
    yield from _entry_points(parsed)


def normalized(parsed: StandardMetadata) -> StandardMetadata:
    """Spell metadata that has no problems as the specifications ask."""
    result = copy.copy(parsed)
    extras = parsed.optional_dependencies
    result.optional_dependencies = {canonicalize_name(name): extras[name] for name in extras}
    result.description = " ".join((parsed.description or "").split())
    if isinstance(parsed.license, str):
        result.license = canonicalize_license_expression(parsed.license)
    return result


def _entry_points(parsed: StandardMetadata) -> Iterator[str]:
    for group, key in (("console_scripts", "scripts"), ("gui_scripts", "gui-scripts")):
        if group in parsed.entrypoints:
            yield f"entry-points.{group}: write these as `{key}`"
    commands = {"scripts": parsed.scripts, "gui-scripts": parsed.gui_scripts}
    others = {f"entry-points.{group}": entries for group, entries in parsed.entrypoints.items()}
    for key, entries in (commands | others).items():
        for name, reference in entries.items():
            found = _OBJECT.fullmatch(reference)
            if not _ENTRY_NAME.fullmatch(name):
                yield f"{key}: {name!r} is not a name for an entry point"
            elif not found or (key in commands and not found[1]):
                yield f"{key}.{name}: {reference!r} is not of the form module:function"
