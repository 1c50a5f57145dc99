"""The rules of the packaging specifications that pyproject-metadata leaves to its caller."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.utils import canonicalize_name, is_normalized_name
from pyproject_metadata import StandardMetadata

from polywheel._wheels.metadata.dynamic import SCRIPT_GROUPS

_README_TYPES = ("text/plain", "text/x-rst", "text/markdown")
# A valid key in an INI file: no `=`, no space at either end, and no `[`, `#` or `;` first.
_ENTRY_POINT_NAME = re.compile(r"[^=\s\[#;]([^=\r\n]*[^=\s])?")
# `package.module`, then optionally `:object.attribute`, then optionally `[extras]`.
_OBJECT_REFERENCE = re.compile(
    r" *\w+(?:\.\w+)*(?P<attribute> *: *\w+(?:\.\w+)*)? *(?:\[[\w., -]*\] *)?"
)


def problems(parsed: StandardMetadata) -> Iterator[str]:
    """Describe everything in the metadata that an installer or PyPI would refuse."""
    yield from _problems_of_extras(parsed)
    if isinstance(parsed.license, str):
        try:
            canonicalize_license_expression(parsed.license)
        except InvalidLicenseExpression:
            yield (
                f"license: {parsed.license!r} is not an SPDX expression, such as Apache-2.0 "
                "or LicenseRef-Proprietary"
            )
    if parsed.readme:
        content_type = parsed.readme.content_type or ""
        media_type = content_type.partition(";")[0].strip().lower()
        if media_type not in _README_TYPES:
            yield (
                f"readme: the content-type {content_type!r} is not one of "
                f"{', '.join(_README_TYPES)}"
            )

    for field, group in SCRIPT_GROUPS.items():
        if group in parsed.entrypoints:
            yield f"entry-points.{group}: write these as `{field}`"
    yield from _problems_of_entry_points("scripts", parsed.scripts)
    yield from _problems_of_entry_points("gui-scripts", parsed.gui_scripts)
    for group, entries in parsed.entrypoints.items():
        yield from _problems_of_entry_points(f"entry-points.{group}", entries)


def normalized(parsed: StandardMetadata) -> StandardMetadata:
    """Return a copy with normalized extras, description and licence. Check `problems` first."""
    result = copy.copy(parsed)
    extras = parsed.optional_dependencies
    result.optional_dependencies = {canonicalize_name(name): extras[name] for name in extras}
    result.description = " ".join((parsed.description or "").split())
    if isinstance(parsed.license, str):
        result.license = canonicalize_license_expression(parsed.license)
    return result


def _problems_of_extras(parsed: StandardMetadata) -> Iterator[str]:
    """Describe each extra whose name is invalid, or is another spelling of an earlier one."""
    spellings: dict[str, str] = {}
    for extra in parsed.optional_dependencies:
        name = canonicalize_name(extra)
        if not is_normalized_name(name):
            yield f"optional-dependencies: {extra!r} is not a name for an extra"
        elif name in spellings:
            yield f"optional-dependencies: {spellings[name]!r} and {extra!r} are the same extra"
        else:
            spellings[name] = extra


def _problems_of_entry_points(key: str, entries: Mapping[str, str]) -> Iterator[str]:
    """Describe the invalid entries of the table that `key` names, such as `scripts`."""
    # A script must name a function to call. Any other entry point may name just a module.
    needs_attribute = key in SCRIPT_GROUPS
    for name, reference in entries.items():
        parts = _OBJECT_REFERENCE.fullmatch(reference)
        if not _ENTRY_POINT_NAME.fullmatch(name):
            yield f"{key}: {name!r} is not a name for an entry point"
        elif not parts or (needs_attribute and not parts["attribute"]):
            yield f"{key}.{name}: {reference!r} is not of the form module:function"
