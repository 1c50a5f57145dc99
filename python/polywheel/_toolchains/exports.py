"""The variables that toolchains hand to a build."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._toolchains.model import Toolchain, Wanted

LISTS = frozenset(
    {
        "PATH",
        "PYTHONPATH",
        "LD_LIBRARY_PATH",
        "LIBRARY_PATH",
        "CPATH",
        "C_INCLUDE_PATH",
        "CPLUS_INCLUDE_PATH",
        "CMAKE_PREFIX_PATH",
        "PKG_CONFIG_PATH",
    }
)
"""Variables that a toolchain extends, where it replaces any other."""


def filled(wanted: Wanted, root: Path) -> dict[str, str]:
    """Return a table's exports. An empty one withdraws what the catalog would export."""
    return {k: text.replace("{root}", str(root)) for k, text in wanted.table.env.items() if text}


def inside(root: Path, path: str) -> Path:
    """Return a path that a table gives in the toolchain, with or without `{root}` before it."""
    return root / path.removeprefix("{root}").lstrip("/")


def described(
    wanted: Wanted, root: Path, identity: str, origin: str, changes: Mapping[str, str]
) -> Toolchain:
    table = wanted.table
    exported = {k: text for k, text in filled(wanted, root).items() if k not in LISTS}
    search_paths = {
        name: tuple(
            item.replace("{root}", str(root))
            for item in text.split(os.pathsep)
            if item not in ("", f"${name}", f"${{{name}}}")
        )
        for name, text in table.env.items()
        if text and name in LISTS
    }
    plugin = inside(root, table.plugin) if table.plugin else None
    if plugin:
        exported["POLYWHEEL_PREBUILT_PLUGIN"] = str(plugin)
    return Toolchain(
        wanted.name,
        root,
        identity,
        origin,
        variables={**exported, **changes},
        search_paths=search_paths,
        files={place: str(inside(root, path)) for place, path in table.files.items()},
        links={os.path.normpath(k): str(inside(root, path)) for k, path in table.links.items()},
        plugin=plugin,
    )


def variables(ctx: Context, toolchains: Iterable[Toolchain]) -> dict[str, str]:
    """Return what to lay over the caller's variables."""
    found: dict[str, str] = {}
    owners: dict[str, str] = {}
    lists: dict[str, list[str]] = {}
    for toolchain in toolchains:
        for name, text in toolchain.variables.items():
            if found.setdefault(name, text) != text:
                raise ConfigError(
                    f"the toolchains {owners[name]} and {toolchain.name} both export {name}",
                    hint=f'switch one off, or give it `env = {{ {name} = "" }}`',
                )
            owners[name] = toolchain.name
        for name, folders in toolchain.search_paths.items():
            lists.setdefault(name, []).extend(folders)
    for name, items in lists.items():
        items += filter(None, ctx.env.get(name, "").split(os.pathsep))
        found[name] = os.pathsep.join(dict.fromkeys(items))
    return found
