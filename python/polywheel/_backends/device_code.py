"""What the backends that have a device compiler share."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._backends.kind import BackendQuery
from polywheel._backends.model import Arch, Backend
from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._compile.model import Archs, DeviceCompiler
from polywheel._config.backend_tables import BackendTable, PartTable
from polywheel._sdk import places
from polywheel._sdk.model import Place
from polywheel._sdk.search import UnfitError


def toolkit_places(
    query: BackendQuery, part: PartTable, catalog: Sequence[str], detected: Iterable[Place]
) -> list[Place]:
    """Return every toolkit: the user's, the project's, the machine's, then the fetched ones."""
    ctx = query.ctx
    fetched = []
    from_project = []
    for toolchain in query.toolchains:
        place = places.under(part, toolchain.root, f"toolchain {toolchain.name}")
        if toolchain.name in catalog:
            fetched.append(place)
        elif _holds_part(toolchain.root, part):
            from_project.append(place)
    if query.fetch_sdk:
        return fetched
    return [
        *places.from_variables(ctx, part),
        *from_project,
        *detected,
        *places.usual(ctx, part, query.root),
        *fetched,
    ]


def _holds_part(root: Path, part: PartTable) -> bool:
    """Say whether a folder has one of a part's programs or, if it has none, of its libraries."""
    names = part.programs or [f"lib/lib{name}.so" for name in part.libraries]
    return any((root / name).exists() for name in names)


def wanted_release(query: BackendQuery) -> str | None:
    """Return the toolkit release that the framework was built with, if it is of this kind."""
    framework = query.framework
    if framework and framework.flavour == query.name:
        return framework.flavour_version
    return None


def major_of(version: str) -> str:
    """Return the first number of a toolkit's version."""
    return version.partition(".")[0]


def configured_major(table: BackendTable, pattern: str, default: str) -> str:
    """Return the toolkit's major version, as a pattern finds it in the index or the framework."""
    settings = " ".join([table.index or "", *(table.framework or ())])
    match = re.search(pattern, settings)
    return match[1] if match else default


def check_major(query: BackendQuery, toolkit: str, version: str) -> None:
    """Refuse a toolkit of another major version than the framework was built with."""
    framework = query.framework
    wanted = wanted_release(query)
    if framework and wanted and major_of(version) != major_of(wanted):
        raise UnfitError(
            f"is {toolkit} {version}, but {framework.name} {framework.version} "
            f"was built with {toolkit} {wanted}"
        )


def on_path(query: BackendQuery, program: str) -> list[Path]:
    """Return every program of this name on PATH, not only the first."""
    programs = []
    for folder in query.ctx.env.get("PATH", os.defpath).split(os.pathsep):
        path = Path(folder, program)
        if os.path.isabs(folder) and os.path.isfile(path) and os.access(path, os.X_OK):
            programs.append(path)
    return programs


def with_compiler(
    backend: Backend,
    device: DeviceCompiler,
    *,
    script_flags: Sequence[str],
    for_compiler: Callable[[Sequence[Arch]], Archs],
    arch_variables: Callable[[Sequence[Arch]], dict[str, str]],
) -> Backend:
    """Give a backend its compiler, and tell the plugin script how to call it for each arch.

    `for_compiler` spells archs for the compiler, and `arch_variables` for other build tools.
    """
    program, *arguments = device.compiler.argv

    def script_variables(archs: Sequence[Arch]) -> dict[str, str]:
        flags = (*arguments, *device.flags, *script_flags, *for_compiler(archs).flags)
        return arch_variables(archs) | {"POLYWHEEL_DEVICE_FLAGS": shlex.join(flags)}

    archs = [replace(arch, variables=script_variables([arch])) for arch in backend.archs]
    variables = backend.variables | script_variables(backend.archs)
    variables["POLYWHEEL_DEVICE_COMPILER"] = program
    return replace(
        backend,
        identity=state.key_of(backend.identity, device.compiler.identity, device.flags),
        archs=tuple(archs),
        device_compiler=device,
        variables=variables,
    )


def library_variables(ctx: Context, name: str, folders: Sequence[str]) -> dict[str, str]:
    """Point a script's variable `name`, and CMake's searches, at a toolkit's library folders."""
    if not folders:
        return {}
    search_path = filter(None, [*folders, ctx.value("CMAKE_LIBRARY_PATH")])
    return {name: folders[0], "CMAKE_LIBRARY_PATH": os.pathsep.join(search_path)}


def if_used(runtime: Flags) -> Flags:
    """Link the runtime into host code that calls it, and leave all other code free of it."""
    libraries = [f"-l{name}" for name in runtime.libraries]
    return Flags(link_flags=("-Wl,--push-state,--as-needed", *libraries, "-Wl,--pop-state"))
