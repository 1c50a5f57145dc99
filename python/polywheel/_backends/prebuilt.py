"""Finds a built plugin to use in place of the script, and checks that it fits the build."""

from __future__ import annotations

import mmap
import re
from collections.abc import Sequence
from pathlib import Path

from polywheel._backends.definitions import table_of
from polywheel._base import globs, state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._config.model import Project
from polywheel._envs.model import Environment
from polywheel._frameworks.model import Framework
from polywheel._toolchains.model import Toolchain

_COMPILE = "POLYWHEEL_COMPILE_PLUGIN"
_INTERNALS = "pybind11/detail/internals.h"


def prebuilt_plugin(
    ctx: Context,
    project: Project,
    backend_name: str,
    toolchains: Sequence[Toolchain],
    environment: Environment,
    framework: Framework | None,
) -> Path | None:
    """Return a file or a folder, or None when the script is to run."""
    if ctx.switch(_COMPILE):
        return None
    path = _locate(ctx, project, backend_name, toolchains)
    if path:
        _check_pybind11(ctx, path, environment, framework)
    return path


def _locate(
    ctx: Context, project: Project, backend_name: str, toolchains: Sequence[Toolchain]
) -> Path | None:
    table = table_of(ctx, project, backend_name).prebuilt
    if table is None:
        return next((tool.plugin for tool in toolchains if tool.plugin), None)
    where = f"tool.polywheel.backends.{backend_name}.prebuilt"
    roots = {tool.name: tool.root for tool in toolchains}
    if table.toolchain and table.toolchain not in roots:
        raise ConfigError(
            f"{where} names toolchain {table.toolchain}, which this backend does not use",
            hint=f"its toolchains are: {', '.join(roots) or 'none'}",
        )
    path = ctx.expand(table.path, roots[table.toolchain] if table.toolchain else project.root)
    if path == project.root or not path.exists():
        raise ConfigError(
            f"{where}: there is no built plugin at {path}",
            hint=f"correct its `path`, or set {_COMPILE}=1 to run the script",
        )
    return path


def _check_pybind11(
    ctx: Context, plugin: Path, environment: Environment, framework: Framework | None
) -> None:
    """Modules with different pybind11 internals load, and then cannot see each other's types."""
    files = [plugin / name for name in globs.walk(plugin)] if plugin.is_dir() else [plugin]
    binaries = [path for path in files if re.search(r"\.(a|o|so(\.\d+)*)$", path.name)]
    held = state.cached_probe(
        ctx, list[list[int]], "pybind11 internals", binaries, lambda: list(map(_held, binaries))
    )
    if not any(held):
        return
    folders = [site / "pybind11/include" for site in environment.site_dirs]
    folders += map(Path, framework.include_dirs if framework else ())
    header = next((at / _INTERNALS for at in folders if (at / _INTERNALS).exists()), None)
    if header is None:
        ctx.report.warn(
            f"{plugin.name} uses pybind11, but the build has none to check it against; "
            "add pybind11 to build-requires"
        )
        return
    ours = _defined(header, environment)
    for path, versions in zip(binaries, held, strict=True):
        if versions and versions != [ours]:
            raise SdkError(
                f"the prebuilt plugin {path.name} does not match this build's pybind11",
                details=[
                    f"{path} has internals version {', '.join(map(str, versions))}",
                    f"{header} has version {ours}",
                ],
                hint=f"pin a matching pybind11 in build-requires, or set {_COMPILE}=1",
            )


def _held(path: Path) -> list[int]:
    if not path.stat().st_size:
        return []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return sorted({int(text) for text in re.findall(rb"__pybind11_internals_v(\d+)", data)})


def _defined(header: Path, environment: Environment) -> int:
    text = header.read_text(errors="replace")
    versions = list(map(int, re.findall(r"#\s*define\s+PYBIND11_INTERNALS_VERSION\s+(\d+)", text)))
    if not versions:
        raise SdkError(
            f"{header} does not define PYBIND11_INTERNALS_VERSION",
            hint=f"use a released pybind11, or set {_COMPILE}=1",
        )
    # pybind11 2.11 to 2.13 define two, and take the later one from Python 3.12 on.
    minor = re.search(r"python3\.(\d+)", " ".join(map(str, environment.site_dirs)))
    return max(versions) if minor and int(minor[1]) >= 12 else min(versions)
