"""Adds what `files`, toolchains, hooks and `device-files` put in a target's wheels."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from polywheel._backends.model import Arch
from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.errors import BuildError, ConfigError, near_match
from polywheel._plan.model import Target
from polywheel._runtime.choice import folder_of
from polywheel._wheels.stage.contents import BACKEND, FRONT, Contents, ShippedFile
from polywheel._wheels.stage.packages import is_litter

_PLACEHOLDER = re.compile(r"\{(plugin|backend|arch|toolchains\.[^{}]+)\}")


class _FilesEntry(Struct, frozen=True, kw_only=True):
    """One entry of a `files` table, with its placeholders still in it."""

    destination: str
    source: str
    """A file, a folder or a pattern."""
    owner: str
    """As in `ShippedFile.owner`."""
    origin: str
    """The table that it is in, for messages."""


def add_extra_files(ctx: Context, target: Target, contents: Contents) -> None:
    """Add the entries of every `files` table, and then the files that hooks have left."""
    for entry in _files_entries(target):
        _add_entry(ctx, target, contents, entry)
    # Hooks fill this folder. It must be the one that `added_files` in `_steps/hooks.py` names.
    hook_folder = target.work / "hook-files"
    if not hook_folder.is_dir():
        return
    for name in globs.walk(hook_folder):
        if not is_litter(name):
            file = ShippedFile(source=hook_folder / name, owner=BACKEND, origin="a hook")
            _add_file(contents, name, file, replace=True)


def add_device_files(ctx: Context, target: Target, contents: Contents) -> None:
    """Add the backend's `device-files`, each arch's to its own folder."""
    pattern, backend = target.device_files, target.backend
    if pattern is None:
        return
    key = f"tool.polywheel.backends.{backend.name}.device-files"
    hint = "add that key, or remove this one"
    if contents.package is None:
        raise ConfigError(f"{key} is set, but the project has no `package`", hint=hint)
    if "{arch}" in pattern and not backend.archs:
        raise ConfigError(f"{key} is set, but the backend has no `archs`", hint=hint)

    # A backend with no archs has one set of device files.
    for arch in backend.archs or (None,):
        arch_name = arch.name if arch else ""
        patterns = _patterns_for_arch(target, pattern, arch, key)
        matches = []
        for filled in patterns:
            matches += _matches(ctx, target, filled)
        if not matches:
            raise BuildError(
                f"{key} has nothing for {arch_name or backend.name}: "
                f"{patterns[0]} is missing or empty",
                hint="put that arch's files there, or take the arch out of `archs`",
            )
        owner = arch_name if arch in target.archs_with_wheels else BACKEND
        folder = device_folder(target, contents).replace("{arch}", folder_of(arch_name))
        for name, source in matches:
            file = ShippedFile(source=source, owner=owner, origin="`device-files`", kind="device")
            contents.add(f"{folder}/{name}", file)


def device_folder(target: Target, contents: Contents) -> str:
    """Return where device files lie in the wheel, with `{arch}` left in."""
    subfolder = target.project.settings.device_files_dir
    if subfolder.startswith("/") or ".." in subfolder.split("/"):
        raise ConfigError(
            f"tool.polywheel.device-files-dir is {subfolder}, which leaves the backend's folder",
            hint="give a relative folder such as `{arch}` or `lib`",
        )
    return posixpath.normpath(f"{contents.backend_folder}/{subfolder}")


def _patterns_for_arch(target: Target, pattern: str, arch: Arch | None, key: str) -> list[str]:
    """Return the `device-files` pattern filled in with each spelling of an arch.

    The user's folders may use any spelling, such as `sm_90a` or `9.0a`. The files for
    `gfx942:xnack+` ship with gfx942.
    """
    spellings = [arch.name, arch.tag, *arch.spellings] if arch else [""]
    values = _placeholder_values(target, spellings[0])
    patterns = [_fill(pattern, values | {"arch": spelling}, key) for spelling in spellings]
    return list(dict.fromkeys(patterns))


def _files_entries(target: Target) -> list[_FilesEntry]:
    """List the entries of the project, the backend and the toolchains. Later ones win."""
    settings, backend = target.project.settings, target.backend.name
    entries = []
    for destination, source in settings.files.items():
        # An entry with no placeholder is the same for every backend.
        owner = BACKEND if _PLACEHOLDER.search(destination + source) else FRONT
        entries.append(
            _FilesEntry(destination=destination, source=source, owner=owner, origin="`files`")
        )

    backend_tables: list[tuple[str, Mapping[str, str]]] = []
    if backend in settings.backends:
        backend_tables.append((f"`backends.{backend}.files`", settings.backends[backend].files))
    for toolchain in target.toolchains:
        backend_tables.append((f"toolchain {toolchain.name}", toolchain.files))
    for origin, table in backend_tables:
        for destination, source in table.items():
            entries.append(
                _FilesEntry(destination=destination, source=source, owner=BACKEND, origin=origin)
            )
    return entries


def _add_entry(ctx: Context, target: Target, contents: Contents, entry: _FilesEntry) -> None:
    """Add the files that one entry matches. An entry with `{arch}` is added once for each arch."""
    has_arch_placeholder = "{arch}" in entry.destination + entry.source
    archs = []
    if has_arch_placeholder:
        archs = [arch.name for arch in target.backend.archs]
    if not archs and "{plugin}" in entry.source:
        # Without `{arch}`, one copy ships for all archs. Every plugin run's copy is still added, so
        # that `Contents.add` refuses copies that differ.
        archs = [run.archs[0].name for run in target.plugin_runs if run.archs]
    archs_with_wheels = {arch.name for arch in target.archs_with_wheels}

    added = set()
    for arch in archs or [""]:  # The empty name stands for no arch.
        values = _placeholder_values(target, arch)
        destination = _fill(entry.destination, values, entry.origin)
        pattern = _fill(entry.source, values, entry.origin)
        matches = _matches(ctx, target, pattern)
        if not matches:
            raise BuildError(
                f"{entry.origin} names {pattern}, which matches no file",
                hint="correct the path, or make the step that writes it do so",
            )
        owner = arch if has_arch_placeholder and arch in archs_with_wheels else entry.owner
        is_one_file = ctx.expand(pattern, target.project.root).is_file()
        is_renamed = is_one_file and posixpath.basename(destination) not in ("", ".")
        for name, source in matches:
            path = destination if is_renamed else posixpath.join(destination, name)
            file = ShippedFile(source=source, owner=owner, origin=entry.origin)
            # An entry may replace an earlier entry's file, but not its own for another arch.
            _add_file(contents, path, file, replace=path not in added)
            added.add(path)


def _add_file(contents: Contents, path: str, file: ShippedFile, *, replace: bool) -> None:
    """Add a file. Only one in the main package is moved to its backend's or arch's folder."""
    # What lies outside the package, such as a .pth file, only works where it was asked for.
    is_in_package = posixpath.normpath(path).startswith(f"{contents.package}/")
    contents.add(path, file, move=is_in_package, replace=replace)


def _placeholder_values(target: Target, arch: str) -> dict[str, str]:
    """Return the placeholders' values for one arch, or for none if `arch` is empty."""
    values = {}
    for toolchain in target.toolchains:
        values[f"toolchains.{toolchain.name}"] = str(toolchain.root)
    for run in target.plugin_runs:
        # `{plugin}` is the output folder of the arch's own run, or else of the first run.
        if "plugin" not in values or any(built.name == arch for built in run.archs):
            values["plugin"] = str(run.out)
    values["backend"] = target.backend.name
    if arch:
        values["arch"] = arch
    return values


def _fill(text: str, values: Mapping[str, str], origin: str) -> str:
    """Replace each `{placeholder}` in a text."""

    def value_for(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        if name not in values:
            raise ConfigError(
                f"{origin} has {placeholder[0]}, but backend {values['backend']} has no such thing"
                + near_match(name, values),
                hint="move the entry to the `files` of a backend that has it",
            )
        return values[name]

    return _PLACEHOLDER.sub(value_for, text)


def _matches(ctx: Context, target: Target, pattern: str) -> list[tuple[str, Path]]:
    """Return `(relative_name, file)` for each file that a pattern matches.

    The name is relative to the deepest folder before any wildcard: `out/*/a.so` gives `x/a.so` for
    the file `out/x/a.so`.
    """
    absolute_pattern = ctx.expand(pattern, target.project.root)
    base = absolute_pattern
    while not base.is_dir():
        base = base.parent
    names = globs.expand(base, os.path.relpath(absolute_pattern, base))
    return [(name, base / name) for name in names if not is_litter(name)]
