"""Lists the project's Python packages and overlays, less what must never ship."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError
from polywheel._config.model import Project
from polywheel._plan.wheel_names import import_name
from polywheel._wheels.tree import BACKEND, FRONT, Entry, Tree

_LITTER = re.compile(r"\.py[co]$|(^|/)(\.DS_Store|\.git|\.[^/]+\.sw[op])$|(^|/)\.\w+_cache/")
# An in-place build leaves NAME.so, with or without a Python tag. A library is libNAME.so.
_SUFFIX = re.compile(r"(\.cpython-[^/]+|\.abi3)?\.so$")
_IN_PLACE = re.compile(r"\.(cpython-[^/]+|abi3)\.so$|\.pyd$|(^|/)(?!lib)[^/]+\.so$")


def add_packages(ctx: Context, project: Project, tree: Tree) -> None:
    settings = project.settings
    unused = set(settings.exclude)
    for package in settings.package:
        source, name = ctx.expand(package, project.root), import_name(package)
        if not source.exists() or project.root.is_relative_to(source):
            raise ConfigError(
                f"tool.polywheel.package names {package}, which is not a package in the project",
                hint="give the folder that holds `__init__.py`, relative to pyproject.toml",
            )
        if source.is_file():
            tree.add(name, Entry(source, FRONT, "`package`"))
            continue
        found = list(_shipped(project, tree, source, f"{name}/", unused))
        if not found:
            raise ConfigError(
                f"tool.polywheel.package names {package}, which has no file to ship",
                hint="add an `__init__.py`, or narrow `exclude`",
            )
        for path, file in found:
            tree.add(path, Entry(file, FRONT, "`package`"))
    tree.warnings += [
        f"`exclude` has {pattern}, which matches nothing" for pattern in sorted(unused)
    ]


def add_overlay(ctx: Context, project: Project, tree: Tree, overlay: str) -> None:
    folder = ctx.expand(overlay, project.root)
    found = list(_shipped(project, tree, folder, "", set())) if folder.is_dir() else []
    if not found:
        raise ConfigError(
            f"tool.polywheel.backends.{tree.backend}.overlay names {overlay}, which has no file",
            hint="give a folder that is laid out like the wheel's root",
        )
    for path, file in found:
        tree.add(path, Entry(file, BACKEND, f"the overlay {overlay}"), move=True, replace=True)


def is_litter(path: str) -> bool:
    return bool(_LITTER.search(path))


def _shipped(
    project: Project, tree: Tree, folder: Path, prefix: str, unused: set[str]
) -> Iterator[tuple[str, Path]]:
    settings, plugin = project.settings, project.settings.plugin
    skip = {str(project.work), str(project.dist)}
    if plugin and plugin.out_dir:
        skip.add(os.path.normpath(project.root / os.path.expanduser(plugin.out_dir)))
    broken: list[str] = []
    names = list(globs.walk(folder, skip, broken=broken))
    # People write these patterns from the project's root, the wheel's, or the package's.
    anywhere = {f"{os.path.relpath(folder, project.root)}/", prefix, ""}
    excluded = set()
    for pattern in settings.exclude:
        starts = {prefix} if pattern.startswith("**/") else anywhere
        if found := {
            n for n in names + broken for start in starts if globs.matches(start + n, [pattern])
        }:
            unused.discard(pattern)
            excluded |= found

    tree.warnings += [
        f"{folder / name} is a link that leads nowhere, so it is left out"
        for name in broken
        if name not in excluded
    ]
    built = {name.replace(".", "/") for name in settings.extensions}
    outputs = {os.path.basename(output) for output in plugin.outputs} if plugin else set()
    for name in names:
        path = prefix + name
        if name in excluded or is_litter(name):
            continue
        if ".so" in name or name.endswith(".pyd"):
            if _SUFFIX.sub("", path) in built or os.path.basename(name) in outputs:
                continue
            if _IN_PLACE.search(name):
                tree.left_out.append(folder / name)
                continue
        yield path, folder / name
