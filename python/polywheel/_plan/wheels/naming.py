"""Formats the versions and tags of every kind of wheel."""

from __future__ import annotations

import re
from collections.abc import Collection

from packaging.version import InvalidVersion, Version

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._plan.model import Target
from polywheel._plan.request import Cell

_PLATFORM_VARIABLE = "POLYWHEEL_PLATFORM_TAG"
# One platform tag, or several joined by dots.
_PLATFORM_TAGS = re.compile(r"[a-z]\w*(\.[a-z]\w*)*", re.ASCII)


def normal_version(version: str) -> str | None:
    """Return a version's normal form, or None if it is not a valid version."""
    try:
        return str(Version(version))
    except InvalidVersion:
        return None


def series(version: str) -> str:
    """Return `2.13` for `2.13.0+cpu`."""
    # `Version` is not used, because a vendor's build of a framework may have an invalid version.
    return ".".join(re.findall(r"\d+", version)[:2])


def local_version(target: Target, *labels: str) -> str:
    """Join `labels` and the target's `debug_label` into a local version, such as `cu130.debug`."""
    text = " ".join([*labels, target.debug_label]).lower()
    return ".".join(re.findall(r"[a-z0-9]+", text))


def interpreter_tag(abi_tag: str) -> str:
    """Return the Python tag that goes with a CPython ABI tag: `cp313t` gives `cp313`."""
    # The letters are ABI flags: debug, pymalloc and free-threaded.
    return abi_tag.rstrip("dmt")


def python_tags(cell: Cell, module_abis: Collection[str]) -> tuple[str, str]:
    """Return the Python tag and the ABI tag of a wheel whose modules have these ABIs."""
    if "cpython" in module_abis:
        return interpreter_tag(cell.python.abi_tag), cell.python.abi_tag
    if "abi3" in module_abis:
        return interpreter_tag(cell.oldest_python.abi_tag), "abi3"
    return "py3", "none"


def sorted_platform_tags(tags: str) -> str:
    """Put dotted platform tags in the order that a wheel's file name must have."""
    return ".".join(sorted(tags.split(".")))


def platform_override(ctx: Context, target: Target) -> str | None:
    """Return the platform tag that the user asks for in place of the audited one."""
    tag = ctx.value(_PLATFORM_VARIABLE) or target.project.settings.platform_tag
    # A wheel for pip or `develop` is installed right here, and this machine may not accept the tag.
    if not tag or not target.packaging.portable:
        return None
    return sorted_platform_tags(tag)


def check_platform_override(ctx: Context, project: Project) -> None:
    """Refuse a malformed platform tag.

    The wheel step calls this rather than the planner, so that a bad tag does not fail a run that
    makes no wheel.
    """
    origin, tag = _PLATFORM_VARIABLE, ctx.value(_PLATFORM_VARIABLE)
    if not tag:
        origin, tag = "tool.polywheel.platform-tag", project.settings.platform_tag
    if tag and not _PLATFORM_TAGS.fullmatch(tag):
        raise ConfigError(
            f"{origin} is {tag!r}, which is not a platform tag",
            hint="give one such as linux_x86_64 or manylinux_2_28_x86_64",
        )
