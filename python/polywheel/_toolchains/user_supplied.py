"""Toolchains that the user already has. They are used in place, and never written to."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._toolchains import exports
from polywheel._toolchains.catalog import select
from polywheel._toolchains.model import Toolchain, ToolchainSpec

_MAX_FILES_IN_IDENTITY = 20_000
# This variable tells the build scripts of FlagTree (see docs/moving/flagtree.md) that LLVM comes
# from the `mlir` wheel.
_MLIR_WHEEL_SWITCH = "USE_FLAGTREE_MLIR_BUILD"
_MLIR_DIST_INFO = re.compile(r"mlir-[^-]+\.dist-info")


def find(ctx: Context, spec: ToolchainSpec, site_dirs: Sequence[Path]) -> Toolchain | None:
    """Look for an `mlir` wheel, then at the override variables, then at the table's `path`."""
    # A wheel or a variable gives programs for this machine, so skip both for another platform.
    if spec.platform == ctx.host:
        toolchain = _from_mlir_wheel(ctx, spec, site_dirs) or _from_variable(ctx, spec)
        if toolchain:
            return toolchain
    return _from_path_key(ctx, spec)


def override_variables(spec: ToolchainSpec) -> tuple[str, ...]:
    """Return the variables through which the user can name their own copy of a toolchain.

    Unless the table has `override`, these are the variables that its `env` sets to `{root}`, such
    as LLVM_SYSPATH.
    """
    if spec.table.override is not None:
        return spec.table.override
    names = []
    for name, text in spec.table.env.items():
        if text == "{root}" and name not in exports.SEARCH_PATHS:
            names.append(name)
    return tuple(names)


def _from_variable(ctx: Context, spec: ToolchainSpec) -> Toolchain | None:
    """Return the toolchain that an override variable names. The first one that is set wins."""
    overrides = override_variables(spec)
    for variable in overrides:
        root = ctx.path(variable)
        if root is None:
            continue
        if not root.is_dir():
            raise ConfigError(
                f"{variable}={ctx.value(variable)} is not a folder",
                hint=f"point it at your own {spec.name}, or unset it to have that fetched",
            )
        # The user's copy may have another layout, so keep their values of the toolchain's other
        # variables, such as LLVM_INCLUDE_DIRS.
        already_set = _exports_already_set(ctx, spec)
        kept = {name: text for name, text in already_set.items() if name not in overrides}
        return _toolchain(spec, root, origin=variable, extra_variables=kept)
    return None


def _from_path_key(ctx: Context, spec: ToolchainSpec) -> Toolchain | None:
    """Return the toolchain that its table names with `path`."""
    if spec.source is None or not spec.source.path:
        return None
    root = ctx.expand(spec.source.path, spec.base_folder)
    if spec.source.subdir:
        root /= spec.source.subdir
    if not root.exists():
        raise ConfigError(
            f"the toolchain {spec.name} is not at {root}",
            hint=f"correct tool.polywheel.toolchains.{spec.source_table_name}.path",
        )
    return _toolchain(spec, root, origin="its path", extra_variables={})


def _from_mlir_wheel(
    ctx: Context, spec: ToolchainSpec, site_dirs: Sequence[Path]
) -> Toolchain | None:
    """Return the LLVM of an installed `mlir` wheel, if the spec is for an LLVM."""
    if select.role_of(spec.name) != "llvm":
        return None
    root = _mlir_wheel_root(ctx, site_dirs)
    if root is None:
        return None
    wheel_exports = exports.expanded_env(spec, root)
    already_set = _exports_already_set(ctx, spec)
    clashes = [name for name, text in already_set.items() if wheel_exports.get(name) != text]
    # With the switch on, the variables are not a conflict: a build that polywheel or FlagTree
    # started inherits them together with the switch.
    if clashes and not ctx.switch(_MLIR_WHEEL_SWITCH):
        raise ConfigError(
            f"LLVM comes both from an installed mlir wheel and from {', '.join(clashes)}",
            details=[f"wheel  {root}", *(f"{name}={already_set[name]}" for name in clashes)],
            hint=f"unset {' '.join(clashes)}, or run `pip uninstall mlir`",
        )
    return _toolchain(
        spec, root, origin="the mlir wheel", extra_variables={_MLIR_WHEEL_SWITCH: "1"}
    )


def _mlir_wheel_root(ctx: Context, site_dirs: Sequence[Path]) -> Path | None:
    """Return the LLVM folder of an installed `mlir` wheel, or None.

    The search covers the build environment, PYTHONPATH, the activated environment, and the one that
    runs polywheel.
    """
    folders = [*site_dirs, *ctx.paths("PYTHONPATH")]
    active_environment = ctx.path("VIRTUAL_ENV") or ctx.path("CONDA_PREFIX")
    if active_environment:
        folders += sorted(active_environment.glob("lib/python*/site-packages"))
    folders += [Path(entry).absolute() for entry in sys.path]
    for folder in folders:
        package = folder / "mlir"
        if not package.is_dir():
            continue
        # MLIR's own Python bindings have the same folder name, but no `.dist-info`.
        if any(_MLIR_DIST_INFO.fullmatch(name) for name in os.listdir(folder)):
            artifact = package / "llvm_artifact"
            return artifact if artifact.is_dir() else package
    return None


def _exports_already_set(ctx: Context, spec: ToolchainSpec) -> dict[str, str]:
    """Return the user's values of the variables that the toolchain would replace."""
    values = {}
    for name in (*override_variables(spec), *spec.table.env):
        text = ctx.value(name)
        if text and name not in exports.SEARCH_PATHS:
            values[name] = text
    return values


def _toolchain(
    spec: ToolchainSpec, root: Path, origin: str, extra_variables: Mapping[str, str]
) -> Toolchain:
    """Return the `Toolchain` for the user's own copy at `root`.

    `origin` is shown in messages. If a variable named the copy, `origin` must be exactly that
    variable's name, because `fetch._warn_of_left_over_variable` looks for it.
    """
    return exports.toolchain_at(
        spec, root, identity=_identity(root), origin=origin, extra_variables=extra_variables
    )


def _identity(root: Path) -> str:
    """Return a cache key that changes when a file under `root` does.

    The steps take this key as an input of their stamps. It is computed from sizes and times rather
    than contents, because a toolchain can hold gigabytes. The walk stops after about
    `_MAX_FILES_IN_IDENTITY` files.
    """
    if not root.is_dir():  # The `path` key may name a single file.
        return state.key_of(ascii([(str(root), state.signature(root))]))
    signatures: list[object] = [(str(root), None)]  # Of the root, only the path counts.
    # The list grows during the loop. So the walk is breadth first, and the limit leaves out the
    # deepest files.
    folders = [str(root)]
    for folder in folders:
        if len(signatures) > _MAX_FILES_IN_IDENTITY:
            break
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.is_dir(follow_symlinks=False):
                signatures.append((entry.path, state.signature(entry.path)))
            elif entry.name not in (".git", "__pycache__"):
                folders.append(entry.path)
    # `ascii` escapes file names that are not valid UTF-8, which JSON cannot hold.
    return state.key_of(ascii(signatures))
