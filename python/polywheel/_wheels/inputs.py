"""Names everything that a target's wheels are made from, for deciding whether they are current."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._base.freshness import Digests
from polywheel._base.state import key_of, own_code
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import planned
from polywheel._wheels.tree import Tree

_VARIABLES = ("SOURCE_DATE_EPOCH", "POLYWHEEL_PLATFORM_TAG", "STRIP")


def content_key(digests: Digests, source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return key_of(source)
    name = str(source)
    found = os.stat(name)
    return digests.of(name, found) + ("x" if found.st_mode & 0o100 else "")


def settings_key(ctx: Context, target: Target) -> str:
    return key_of(target.project.settings, [ctx.value(name) for name in _VARIABLES])


def platform_override(ctx: Context, target: Target) -> str | None:
    variable = ctx.value("POLYWHEEL_PLATFORM_TAG")
    tag = variable or target.project.settings.platform_tag
    if tag and not re.fullmatch(r"[a-z]\w*(\.[a-z]\w*)*", tag, re.ASCII):
        origin = "POLYWHEEL_PLATFORM_TAG" if variable else "tool.polywheel.platform-tag"
        raise ConfigError(
            f"{origin} is {tag!r}, which is not a platform tag",
            hint="give one such as linux_x86_64 or manylinux_2_28_x86_64",
        )
    # pip installs its wheel on this machine, which may not take the tag.
    return ".".join(sorted(tag.split("."))) if tag and target.packaging.portable else None


def inputs_of(
    ctx: Context, target: Target, tree: Tree, table: Mapping[str, Any], digests: Digests
) -> dict[str, str]:
    root, backend = target.project.root, target.backend
    features = [(f.name, f.enabled, f.remedy, f.bundled, f.outside) for f in target.features]
    links = [(b.flags.library_dirs, b.flags.link_flags) for b in target.graph.binaries]
    return {
        **{path: content_key(digests, entry.source) for path, entry in tree.entries.items()},
        **{f"./{name}": digests.of(root / name) for name in table["license-files"]},
        "the metadata": key_of(table),
        "the settings": key_of(settings_key(ctx, target), links, root),
        "the wheels' names": key_of(planned(target)),
        "the backend": key_of(backend.identity, backend.archs, backend.requires, backend.bundled),
        "the framework": key_of(target.framework),
        "the features": key_of(features),
        "polywheel itself": own_code(),
    }
