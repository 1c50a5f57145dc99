"""What the backends that have a device compiler share."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._backends.kind import BackendQuery
from polywheel._backends.model import Arch, Backend
from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._compile.model import DeviceCompiler
from polywheel._config.backend_tables import PartTable
from polywheel._sdk import places
from polywheel._sdk.model import Place
from polywheel._sdk.search import UnfitError


def toolkit_places(
    query: BackendQuery, part: PartTable, catalog: Sequence[str], detected: Iterable[Place]
) -> list[Place]:
    """Return every toolkit: the user's, the project's, the machine's, then the fetched ones."""
    ctx = query.ctx
    tools = [
        (tool.name in catalog, places.under(part, tool.root, f"toolchain {tool.name}"))
        for tool in query.toolchains
        if tool.name in catalog or any((tool.root / name).exists() for name in _marks(part))
    ]
    fetched = [place for ours, place in tools if ours]
    if query.fetch_sdk:
        return fetched
    return [
        *places.from_variables(ctx, part),
        *(place for ours, place in tools if not ours),
        *detected,
        *places.usual(ctx, part, query.root),
        *fetched,
    ]


def _marks(part: PartTable) -> tuple[str, ...]:
    return part.programs or tuple(f"lib/lib{name}.so" for name in part.libraries)


def wanted_release(query: BackendQuery) -> str | None:
    """Return the toolkit release that the framework was built with, if it is of this kind."""
    framework = query.framework
    return framework.flavour_version if framework and framework.flavour == query.name else None


def check_major(query: BackendQuery, toolkit: str, version: str) -> None:
    framework, wanted = query.framework, wanted_release(query)
    if framework and wanted and version.split(".")[0] != wanted.split(".")[0]:
        raise UnfitError(
            f"is {toolkit} {version}, but {framework.name} {framework.version} "
            f"was built with {toolkit} {wanted}"
        )


def on_path(query: BackendQuery, program: str) -> list[Path]:
    """Return every program of this name on PATH, not only the first."""
    folders = query.ctx.env.get("PATH", os.defpath).split(os.pathsep)
    paths = (Path(folder, program) for folder in folders if os.path.isabs(folder))
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]


def with_compiler(
    backend: Backend,
    device: DeviceCompiler,
    script_flags: Sequence[str],
    arch_flags: Callable[[Sequence[Arch]], tuple[str, ...]],
    arch_variables: Callable[[Sequence[Arch]], dict[str, str]],
) -> Backend:
    """Give a backend its compiler, and tell the plugin script how to call it for each arch."""

    def variables(archs: Sequence[Arch]) -> dict[str, str]:
        flags = (*device.compiler.argv[1:], *device.flags, *script_flags, *arch_flags(archs))
        return arch_variables(archs) | {"POLYWHEEL_DEVICE_FLAGS": shlex.join(flags)}

    return replace(
        backend,
        identity=state.key_of(backend.identity, device.compiler.identity, device.flags),
        archs=tuple(replace(arch, variables=variables([arch])) for arch in backend.archs),
        device_compiler=device,
        variables=backend.variables
        | variables(backend.archs)
        | {"POLYWHEEL_DEVICE_COMPILER": device.compiler.argv[0]},
    )


def library_variables(ctx: Context, name: str, folders: Sequence[str]) -> dict[str, str]:
    """Point a script and CMake's searches at the folders that hold the linker's names."""
    if not folders:
        return {}
    searched = filter(None, [*folders, ctx.value("CMAKE_LIBRARY_PATH")])
    return {name: folders[0], "CMAKE_LIBRARY_PATH": os.pathsep.join(searched)}


def if_used(runtime: Flags) -> Flags:
    """Link the runtime into host code that calls it, and leave all other code free of it."""
    names = (f"-l{name}" for name in runtime.libraries)
    return Flags(link_flags=("-Wl,--push-state,--as-needed", *names, "-Wl,--pop-state"))
