"""Adds what `files`, toolchains, hooks and `device-files` put in a target's wheels."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError, near_match
from polywheel._plan.model import Target
from polywheel._plan.wheel_names import arch_wheels, device_files
from polywheel._runtime.choice import folder_of
from polywheel._wheels.packages import is_litter
from polywheel._wheels.tree import BACKEND, FRONT, Entry, Tree

_PLACEHOLDER = re.compile(r"\{(plugin|backend|arch|toolchains\.[^{}]+)\}")


def add_extra_files(ctx: Context, target: Target, tree: Tree) -> None:
    settings, backend = target.project.settings, target.backend.name
    for path, source in settings.files.items():
        shared = not _PLACEHOLDER.search(path + source)
        _add_mapping(ctx, target, tree, path, source, FRONT if shared else BACKEND, "`files`")
    table = settings.backends.get(backend)
    for path, source in (table.files if table else {}).items():
        _add_mapping(ctx, target, tree, path, source, BACKEND, f"`backends.{backend}.files`")
    for toolchain in target.toolchains:
        for path, source in toolchain.files.items():
            _add_mapping(ctx, target, tree, path, source, BACKEND, f"toolchain {toolchain.name}")
    hooked = target.work / "hook-files"
    for name in globs.walk(hooked) if hooked.is_dir() else ():
        if not is_litter(name):
            _lay_over(tree, name, Entry(hooked / name, BACKEND, "a hook"))


def add_device_files(ctx: Context, target: Target, tree: Tree) -> None:
    pattern, backend = device_files(target), target.backend
    if pattern is None:
        return
    key = f"tool.polywheel.backends.{backend.name}.device-files"
    if tree.package is None or (not backend.archs and "{arch}" in pattern):
        lacks = "the backend has no `archs`" if tree.package else "the project has no `package`"
        raise ConfigError(f"{key} is set, but {lacks}", hint="add that key, or remove this one")
    for arch in backend.archs or (None,):
        name = arch.name if arch else ""
        values = _values(target, name)
        # Folders are named as their makers spell the arch, and `gfx942:xnack+` ships with gfx942.
        spellings = dict.fromkeys([name, arch.tag, *arch.spellings] if arch else [name])
        sources = dict.fromkeys(_fill(pattern, values | {"arch": each}, key) for each in spellings)
        found = [pair for source in sources for pair in _matches(ctx, target, source)]
        if not found:
            raise BuildError(
                f"{key} has nothing for {name or backend.name}: "
                f"{next(iter(sources))} is missing or empty",
                hint="put that arch's files there, or take the arch out of `archs`",
            )
        owner = name if arch in arch_wheels(target) else BACKEND
        folder = device_folder(target, tree).replace("{arch}", folder_of(name))
        for path, file in found:
            tree.add(f"{folder}/{path}", Entry(file, owner, "`device-files`", "device"))


def device_folder(target: Target, tree: Tree) -> str:
    """Return where device files lie, with `{arch}` left in."""
    inner = target.project.settings.device_files_dir
    if inner.startswith("/") or ".." in inner.split("/"):
        raise ConfigError(
            f"tool.polywheel.device-files-dir is {inner}, which leaves the backend's folder",
            hint="give a relative folder such as `{arch}` or `lib`",
        )
    return posixpath.normpath(f"{tree.backend_folder}/{inner}")


def _add_mapping(
    ctx: Context, target: Target, tree: Tree, path: str, source: str, owner: str, origin: str
) -> None:
    per_arch = "{arch}" in path + source
    names = [arch.name for arch in target.backend.archs] if per_arch else []
    # Without `{arch}` a file ships once, so every arch's run of the plugin must agree on it.
    runs = [run.archs[0].name for run in target.plugin_runs if run.archs and "{plugin}" in source]
    apart = {arch.name for arch in arch_wheels(target)} if per_arch else set()
    laid = set()
    for arch in names or runs or [""]:
        values = _values(target, arch)
        to, pattern = _fill(path, values, origin), _fill(source, values, origin)
        found = _matches(ctx, target, pattern)
        if not found:
            raise BuildError(
                f"{origin} names {pattern}, which matches no file",
                hint="correct the path, or make the step that writes it do so",
            )
        one_file = ctx.expand(pattern, target.project.root).is_file()
        renamed = one_file and posixpath.basename(to) not in ("", ".")
        for name, file in found:
            where = to if renamed else posixpath.join(to, name)
            entry = Entry(file, arch if arch in apart else owner, origin)
            _lay_over(tree, where, entry, replace=where not in laid)
            laid.add(where)


def _lay_over(tree: Tree, path: str, entry: Entry, replace: bool = True) -> None:
    # What lies outside the package, such as a .pth file, only works where it was asked for.
    inside = posixpath.normpath(path).startswith(f"{tree.package}/")
    tree.add(path, entry, move=inside, replace=replace)


def _values(target: Target, arch: str) -> dict[str, str]:
    values = {f"toolchains.{each.name}": str(each.root) for each in target.toolchains}
    for run in target.plugin_runs:
        if "plugin" not in values or arch in (each.name for each in run.archs):
            values["plugin"] = str(run.out)
    return values | {"backend": target.backend.name} | ({"arch": arch} if arch else {})


def _fill(text: str, values: Mapping[str, str], origin: str) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise ConfigError(
                f"{origin} has {found[0]}, but backend {values['backend']} has no such thing"
                + near_match(found[1], values),
                hint="move the entry to the `files` of a backend that has it",
            )
        return values[found[1]]

    return _PLACEHOLDER.sub(value, text)


def _matches(ctx: Context, target: Target, pattern: str) -> list[tuple[str, Path]]:
    """Return each file with its path below the last folder that the pattern names in full."""
    whole = base = ctx.expand(pattern, target.project.root)
    while not base.is_dir():
        base = base.parent
    names = globs.expand(base, os.path.relpath(whole, base))
    return [(name, base / name) for name in names if not is_litter(name)]
