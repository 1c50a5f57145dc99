"""Turns the list of what a target ships into the files that go in its wheels."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from polywheel._base import files
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.freshness import Digests
from polywheel._frameworks.stubs import python_stubs
from polywheel._plan.model import Target
from polywheel._wheels import native
from polywheel._wheels.bundling import Bundler
from polywheel._wheels.elf import Elf
from polywheel._wheels.family import Extras
from polywheel._wheels.kernel_exports import check_same_exports
from polywheel._wheels.machine_libraries import wheel_policy
from polywheel._wheels.patching import patched
from polywheel._wheels.tree import BACKEND, FRONT, Entry, Tree

_KEEPS_SYMBOLS = re.compile(r"-g([123]|gdb[123]?|dwarf.*|line-tables-only)?")


class Staged(Struct, frozen=True):
    binaries: dict[str, Elf]
    """The tree's files that run on this processor, as they were before patching."""
    libraries: list[Path]
    """The files that were bundled because a binary needs them."""


def stage(
    ctx: Context, target: Target, tree: Tree, digests: Digests, version: str, extras: Extras
) -> Staged:
    """Complete the tree: bundle libraries, patch binaries, and add the generated modules."""
    for warning in tree.warnings:
        ctx.report.warn(warning)
    for file in sorted(set(tree.left_out) - {entry.source for entry in tree.entries.values()}):
        ctx.report.note(
            f"{file} is left out, as an in-place build's; name it in `files` to ship it"
        )
    check_same_exports(target)
    bundler = Bundler(ctx, target, tree, digests, wheel_policy(target).outside)
    bundler.bundle()
    _add_stubs(ctx, target, tree, bundler)
    preload = _preloaded(tree, bundler.binaries)

    folder = target.work / "patched"
    for path in bundler.binaries:
        entry = tree.entries[path]
        assert isinstance(entry.source, Path)
        # A preloaded library is matched by its SONAME, so one that has none is given its name.
        soname = posixpath.basename(path) if path in preload else None
        strip = entry.kind in ("module", "kernels") and _is_stripped(target, entry.source)
        copy = patched(ctx, entry.source, folder, digests, bundler.run_paths(path), strip, soname)
        tree.entries[path] = replace(entry, source=copy)
    used = {e.source.parent for e in tree.entries.values() if isinstance(e.source, Path)}
    for old in set(folder.glob("*")) - used:
        files.remove(old)

    if tree.package:
        _check_package(ctx, target, tree, needs_load=tree.split or bool(bundler.binaries))
        native.add_loader(target, tree, version, extras, preload)
    return Staged(bundler.binaries, bundler.found)


def _add_stubs(ctx: Context, target: Target, tree: Tree, bundler: Bundler) -> None:
    if target.framework is None:
        return
    folders = [*target.backend.runtime_dirs, *(d for f in target.features for d in f.runtime_dirs)]
    sources = (tree.entries[path].source for path in bundler.binaries)
    folders += dict.fromkeys(source.parent for source in sources if isinstance(source, Path))
    for module in target.modules:
        if module.uses_framework:
            stubs = python_stubs(
                ctx, target.environment, target.framework, module.name, module.file, folders
            )
            for path, text in stubs.items():
                tree.add(
                    path, Entry(text.encode(), BACKEND, f"the ops of {module.name}"), move=True
                )


def _preloaded(tree: Tree, binaries: dict[str, Elf]) -> list[str]:
    """Return the kernel libraries, and an arch's libraries that the backend wheel needs."""
    shared = (BACKEND, FRONT)
    needed = {
        posixpath.basename(name)
        for path, binary in binaries.items()
        if tree.entries[path].owner in shared
        for name in binary.needed
    }
    return [
        path
        for path in sorted(binaries)
        if tree.entries[path].kind == "kernels"
        or (tree.entries[path].owner not in shared and posixpath.basename(path) in needed)
    ]


def _is_stripped(target: Target, file: Path) -> bool:
    if target.mode.for_debugging or target.mode.editable:
        return False
    flags = next(binary.flags for binary in target.graph.binaries if binary.output == file)
    levels = [
        f for f in (*flags.c_flags, *flags.cxx_flags) if f == "-g0" or _KEEPS_SYMBOLS.fullmatch(f)
    ]
    return not levels or levels[-1] == "-g0"


def _check_package(ctx: Context, target: Target, tree: Tree, needs_load: bool) -> None:
    own = tree.entries.get(f"{tree.package}/_native.py")
    if own:
        raise BuildError(
            f"{own.source!s} is in the way of the _native.py that polywheel generates",
            hint="rename it, or add it to `exclude`",
        )
    if f"{tree.package}/__init__.py" not in tree.entries:
        ctx.report.warn(
            f"{tree.package} has no __init__.py, so it ships as a namespace package; "
            "`package` names the folder that is imported, not the one that holds it"
        )
    if not needs_load:
        return
    for path in sorted(tree.entries, key=lambda path: os.path.basename(path) != "__init__.py"):
        source = tree.entries[path].source
        if path.endswith(".py") and isinstance(source, Path):
            code = re.sub(rb"#.*", b"", source.read_bytes())
            if b"_native" in code and re.search(rb"\b(load|info|library)\b", code):
                return
    effect = "its extensions cannot be imported" if tree.split else "nothing checks the framework"
    if not tree.split and target.framework is None:
        effect = "its checks and overrides are not applied"
    ctx.report.warn(
        f"{tree.package} never calls _native.load(), so {effect}; "
        f"add `from . import _native` and `_native.load()` to {tree.package}/__init__.py"
    )
