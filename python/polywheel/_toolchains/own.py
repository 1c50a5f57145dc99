"""Toolchains that the user already has. They are used where they lie, and never written to."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._toolchains import exports, platforms, select
from polywheel._toolchains.model import Wanted

_MOST_FILES = 20_000
_FROM_WHEEL = "USE_FLAGTREE_MLIR_BUILD"
_MLIR_WHEEL = re.compile(r"mlir-[^-]+\.dist-info")


class Own(Struct, frozen=True):
    root: Path
    origin: str
    variables: dict[str, str] = field(default_factory=dict)
    """Exports that differ from the table's."""


def find(ctx: Context, wanted: Wanted, sites: Sequence[Path] = ()) -> Own | None:
    """Look at the override variables, then for an `mlir` wheel, then at the table's path."""
    if wanted.platform == platforms.host():
        wheel = _mlir_wheel(ctx, sites) if select.role(wanted.name) == "llvm" else None
        found = _from_wheel(ctx, wanted, wheel) if wheel else _from_variable(ctx, wanted)
        if found:
            return found
    if not (wanted.source and wanted.source.path):
        return None
    path = ctx.expand(wanted.source.path, wanted.base) / (wanted.source.subdir or "")
    if not path.exists():
        raise ConfigError(
            f"the toolchain {wanted.name} is not at {path}",
            hint=f"correct tool.polywheel.toolchains.{wanted.owner}.path",
        )
    return Own(path, "its path")


def overrides(wanted: Wanted) -> tuple[str, ...]:
    if wanted.table.override is not None:
        return wanted.table.override
    env = wanted.table.env
    return tuple(name for name in env if env[name] == "{root}" and name not in exports.LISTS)


def identity(root: Path) -> str:
    """Return a name that changes when a file does. Of a huge tree, the top levels count."""
    seen = [(str(root), None if root.is_dir() else state.signature(root))]
    folders = [str(root)] if root.is_dir() else []
    for folder in folders:
        if len(seen) > _MOST_FILES:
            break
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.is_dir(follow_symlinks=False):
                seen.append((entry.path, state.signature(entry.path)))
            elif entry.name not in (".git", "__pycache__"):
                folders.append(entry.path)
    return state.key_of(ascii(seen))


def _users_values(ctx: Context, wanted: Wanted) -> dict[str, str]:
    names = (*overrides(wanted), *wanted.table.env)
    return {name: text for name in names if name not in exports.LISTS and (text := ctx.value(name))}


def _from_variable(ctx: Context, wanted: Wanted) -> Own | None:
    for name in overrides(wanted):
        root = ctx.path(name)
        if root is None:
            continue
        if not root.is_dir():
            raise ConfigError(
                f"{name}={ctx.value(name)} is not a folder",
                hint=f"point it at your own {wanted.name}, or unset it to have that fetched",
            )
        theirs = _users_values(ctx, wanted)
        return Own(root, name, {k: v for k, v in theirs.items() if k not in overrides(wanted)})
    return None


def _mlir_wheel(ctx: Context, sites: Sequence[Path]) -> Path | None:
    """Look in the build environment, the active one, and the one that runs polywheel."""
    active = ctx.path("VIRTUAL_ENV") or ctx.path("CONDA_PREFIX")
    folders = [*sites, *ctx.paths("PYTHONPATH")]
    folders += sorted(active.glob("lib/python*/site-packages")) if active else []
    for folder in (*folders, *(Path(entry).absolute() for entry in sys.path)):
        package = folder / "mlir"
        if package.is_dir() and any(map(_MLIR_WHEEL.fullmatch, os.listdir(folder))):
            return package / "llvm_artifact" if (package / "llvm_artifact").is_dir() else package
    return None


def _from_wheel(ctx: Context, wanted: Wanted, root: Path) -> Own:
    ours = exports.filled(wanted, root)
    clashes = [k for k, text in _users_values(ctx, wanted).items() if ours.get(k) != text]
    # A build that polywheel or FlagTree started inherits both the variables and the switch.
    if clashes and not ctx.switch(_FROM_WHEEL):
        raise ConfigError(
            f"LLVM comes both from an installed mlir wheel and from {', '.join(clashes)}",
            details=[f"wheel  {root}", *(f"{name}={ctx.value(name)}" for name in clashes)],
            hint=f"unset {' '.join(clashes)}, or run `pip uninstall mlir`",
        )
    return Own(root, "the mlir wheel", {_FROM_WHEEL: "1"})
