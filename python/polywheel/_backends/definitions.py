"""Knows the backends by name: polywheel's own, those that packages add, and a project's."""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

import msgspec

from polywheel._backends.kind import Kind
from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, near_match
from polywheel._config.backend_tables import BackendTable
from polywheel._config.decode import decode
from polywheel._config.load import read_toml
from polywheel._config.model import Project

ENTRY_POINTS = "polywheel.backends"
_KINDS = ("cpu", "cuda", "rocm")
_OTHER_NAMES = {"hip": "rocm", "nvidia": "cuda", "gpu": "cuda", "npu": "ascend", "musa": "mthreads"}


def kind_of(name: str) -> Kind:
    kind: Kind = importlib.import_module(f"{__package__}.{name if name in _KINDS else 'vendor'}")
    return kind


def built_in_names() -> list[str]:
    return ["cpu", *_built_in()]


def check_name(project: Project, name: str) -> None:
    """Refuse a backend that the project does not configure."""
    configured = project.settings.backends
    if name not in configured:
        raise ConfigError(
            f"backend {name} is not configured{_near(name, list(configured))}",
            hint=f"choose one of {', '.join(configured)}, "
            f"or add [tool.polywheel.backends.{name}] to pyproject.toml",
        )


def table_of(ctx: Context, project: Project | None, name: str) -> BackendTable:
    """Return the vendor's data with the project's own table laid over it."""
    own = project.settings.backends.get(name, BackendTable()) if project else BackendTable()
    if name == "cpu":
        return own
    if name in _built_in():
        return _laid_over(decode(_built_in()[name], BackendTable, name), own)
    if added := _from_entry_point(ctx, name):
        return _laid_over(added, own)
    near = _near(name, built_in_names())
    if own.sdk or own.device or (project and not near and _builds_itself(project, name)):
        return own
    raise ConfigError(
        f"nothing is known about a backend called {name}{near}",
        details=[f"known backends: {', '.join(built_in_names())}"],
        hint=f"to add a vendor, give [tool.polywheel.backends.{name}] a `device` or an `sdk`, "
        "or install the package that provides it",
    )


def switch_name(name: str) -> str:
    """Return the variable that forces or forbids a backend or a feature."""
    return f"BUILD_WITH_{variable_stem(name)}"


def variable_stem(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


@functools.cache
def _built_in() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("vendors.toml"))


def _near(name: str, known: list[str]) -> str:
    meant = _OTHER_NAMES.get(name)
    return f" (did you mean {meant}?)" if meant in known else near_match(name, known)


def _builds_itself(project: Project, name: str) -> bool:
    """Say whether a script or a toolchain gives meaning to a name that has no data."""
    plugin = project.settings.plugin
    if plugin and (not plugin.backends or name in plugin.backends):
        return True
    return any(name in table.backends for table in project.settings.toolchains.values())


def _laid_over(base: BackendTable, own: BackendTable) -> BackendTable:
    """Tables merge by key, and lists of flags and libraries add up. The rest is replaced."""
    unset = BackendTable()
    changes = {}
    for field in own.__struct_fields__:
        below, above = getattr(base, field), getattr(own, field)
        if above == getattr(unset, field):
            continue
        if isinstance(above, dict):
            above = below | above
        elif isinstance(above, tuple) and not field.endswith(("archs", "parts", "framework")):
            above = below + above
        changes[field] = above
    return msgspec.structs.replace(base, **changes)


def _from_entry_point(ctx: Context, name: str) -> BackendTable | None:
    def probe() -> dict[str, str]:
        from importlib.metadata import entry_points

        return {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINTS)}

    # Installing or removing a package changes its folder's times.
    folders = [os.path.abspath(entry) for entry in sys.path]
    value = state.cached_probe(ctx, dict[str, str], ENTRY_POINTS, folders, probe).get(name)
    if value is None:
        return None
    module, _, attribute = (text.strip() for text in value.partition(":"))
    where = f"the entry point {name} = {value}"
    try:
        data = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise ConfigError(
            f"{where} cannot be loaded: {type(error).__name__}: {error}",
            hint="it must name a dict with the keys of a backend's table, as `module:NAME`",
        ) from error
    return decode(data, BackendTable, where)
