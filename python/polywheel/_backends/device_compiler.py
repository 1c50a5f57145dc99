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
    """Return `backend` with its device compiler, and the variables that plugin scripts call it by.

    `script_flags` are compiler flags that only the plugin script gets. `for_compiler` turns archs
    into compiler flags, and `arch_variables` into variables such as TORCH_CUDA_ARCH_LIST.
    """
    program, *arguments = device.compiler.argv

    def script_variables(archs: Sequence[Arch]) -> dict[str, str]:
        flags = (*arguments, *device.flags, *script_flags, *for_compiler(archs).flags)
        return arch_variables(archs) | {"POLYWHEEL_DEVICE_FLAGS": shlex.join(flags)}

    # Each arch gets variables for building it alone, and the backend for building all at once.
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
    """Return variables that set `name` to the first folder, and put all on CMAKE_LIBRARY_PATH."""
    if not folders:
        return {}
    search_path = filter(None, [*folders, ctx.value("CMAKE_LIBRARY_PATH")])
    return {name: folders[0], "CMAKE_LIBRARY_PATH": os.pathsep.join(search_path)}


def if_used(runtime: Flags) -> Flags:
    """Return flags that link the `runtime` libraries only into binaries that call them."""
    libraries = [f"-l{name}" for name in runtime.libraries]
    return Flags(link_flags=("-Wl,--push-state,--as-needed", *libraries, "-Wl,--pop-state"))
