"""The rules that relate one key to another, which types alone cannot state."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from polywheel._base.errors import near_match
from polywheel._config.decode import dotted
from polywheel._config.limits import limit_problems
from polywheel._config.model import Settings
from polywheel._config.table import FlagsTable

_TOP = "tool.polywheel"
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TWO_FLAGS = re.compile(r"-(?![X-])[^\s'\"]+\s+-[A-Za-z-].*|-[DUILl]\s.*")


def problems(settings: Settings, pyproject: dict[str, Any]) -> Iterator[str]:
    yield from _names(settings, pyproject)
    yield from _extensions(settings, pyproject["tool"]["polywheel"].get("extensions"))
    yield from _commands(settings, pyproject["tool"]["polywheel"].get("generate"))
    yield from _requirements(settings)
    yield from limit_problems(settings)
    for kind, cells in (("include", settings.matrix.include), ("exclude", settings.matrix.exclude)):
        named = [cell.backend.lower() for cell in cells if cell.backend]
        yield from _undeclared(f"{_TOP}.matrix.{kind}", "backend", named, settings.backends)
    if plugin := settings.plugin:
        where = f"{_TOP}.plugin"
        yield from _undeclared(f"{where}.backends", "backend", plugin.backends, settings.backends)
        for output in plugin.outputs:
            if os.path.isabs(output) or os.path.normpath(output).split("/")[0] == "..":
                yield f"{where}.outputs: {output!r} must lie under the script's output folder"


def _names(settings: Settings, pyproject: dict[str, Any]) -> Iterator[str]:
    project = pyproject.get("project")
    own_name = project.get("name") if isinstance(project, dict) else None
    if not isinstance(own_name, str):
        yield "project.name: is required"
    dynamic = project.get("dynamic", []) if isinstance(project, dict) else []
    if not isinstance(dynamic, list) or not all(isinstance(key, str) for key in dynamic):
        yield 'project.dynamic: expected a list of keys, such as ["version"]'
    for where, name in (("project.name", own_name), (f"{_TOP}.name", settings.name)):
        if isinstance(name, str) and not _NAME.fullmatch(name):
            yield f"{where}: {name!r} is not a distribution name"
    for kind, names in (("backends", settings.backends), ("features", settings.features)):
        for name in names:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) or name == "none":
                yield f"{dotted(f'{_TOP}.{kind}', name)}: use letters, digits, - and _ (not `none`)"
    for alias, meaning in settings.env_aliases.items():
        if not (_VARIABLE.fullmatch(alias) and _VARIABLE.fullmatch(meaning)):
            yield f"{dotted(f'{_TOP}.env-aliases', alias)}: both sides must be variable names"
    for name, backend in settings.backends.items():
        exported = [*backend.env, *(key for part in backend.sdk.values() for key in part.env)]
        for key in (*exported, *filter(None, [backend.arch_variable])):
            if not _VARIABLE.fullmatch(key):
                yield f"{dotted(f'{_TOP}.backends', name)}: {key!r} is not a variable's name"


def _extensions(settings: Settings, written: Any) -> Iterator[str]:
    packages = [os.path.basename(os.path.normpath(path)) for path in settings.package]
    for name, table in settings.extensions.items():
        where = dotted(f"{_TOP}.extensions", name)
        yield from _flags(where, table)
        for backend, variant in table.per_backend.items():
            yield from _flags(dotted(f"{where}.per-backend", backend), variant)
        if name in packages:
            yield f"{where}: is also a package, which would hide it; try {name}._C"
        elif packages and name == f"{packages[0]}._native":
            yield f"{where}: is the name of the generated loader; try {packages[0]}._C"
        if not all(part.isidentifier() for part in name.split(".")):
            yield f"{where}: is not a dotted module name"
        if not written[name].get("sources") and not table.per_backend:
            yield f"{where}.sources: is required"
        yield from _undeclared(f"{where}.backends", "backend", table.backends, settings.backends)
        yield from _undeclared(
            f"{where}.per-backend", "backend", table.per_backend, settings.backends
        )
        if table.feature:
            yield from _undeclared(
                f"{where}.feature", "feature", [table.feature], settings.features
            )


def _flags(where: str, table: FlagsTable) -> Iterator[str]:
    """Catch what a compiler would misread, or blame on the source."""
    for field in FlagsTable.__struct_fields__:
        key = f"{where}.{field.replace('_', '-')}"
        for item in getattr(table, field):
            if not item.strip():
                yield f"{key}: holds an empty item"
            elif field.endswith("_flags") and _TWO_FLAGS.fullmatch(item):
                yield f"{key}: {item!r} is several arguments; write one per item"
            elif not field.endswith("_flags") and re.match("-[DUILl]", item):
                yield f"{key}: {item!r} is a flag; write {item[2:].strip()!r}"


def _commands(settings: Settings, written: Any) -> Iterator[str]:
    if not all(settings.generate):
        yield f"{_TOP}.generate: holds an empty command"
    words = written if isinstance(written, list) else []
    if len(words) > 1 and isinstance(words[0], str) and " " not in words[0]:
        yield f'{_TOP}.generate: is a list of commands, such as [["python", "gen.py"]]'


def _requirements(settings: Settings) -> Iterator[str]:
    lists = {"framework": settings.framework}
    for name, backend in settings.backends.items():
        lists[f"backends.{name}.framework"] = backend.framework or ()
        lists[f"backends.{name}.requires"] = backend.requires
    for key, texts in lists.items():
        for text in texts:
            try:
                Requirement(text)
            except InvalidRequirement:
                yield f"{_TOP}.{key}: {text!r} is not a requirement such as torch==2.13.0"


def _undeclared(where: str, kind: str, used: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    for name in used:
        if name not in known:
            yield f"{where}: no {kind} {name!r} is declared{near_match(name, known)}"
