"""Names everything that a target's wheels are made from, for deciding whether they are current."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from polywheel import __version__
from polywheel._base.context import Context
from polywheel._base.freshness import Digests
from polywheel._base.state import key_of
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import planned
from polywheel._wheels.native import RUNTIME
from polywheel._wheels.tree import Tree

_VARIABLES = ("SOURCE_DATE_EPOCH", "POLYWHEEL_PLATFORM_TAG", "STRIP")


def content_key(digests: Digests, source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return key_of(source)
    name = str(source)
    found = os.stat(name)
    return digests.of(name, found) + ("x" if found.st_mode & 0o100 else "")


def settings_key(ctx: Context, target: Target) -> str:
    return key_of(__version__, target.project.settings, [ctx.value(name) for name in _VARIABLES])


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
        "the loader": key_of([digests.of(file) for file in RUNTIME]),
    }
