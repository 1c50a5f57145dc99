"""Gives a backend its device compiler, and tells the plugin script how to call it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from polywheel._backends.model import Arch, Backend
from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._compile.model import Archs, DeviceCompiler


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
