"""Makes the extension objects and paths that torch's helpers would, without importing torch."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from setuptools import Extension

from polywheel._base.context import Context
from polywheel._base.errors import PolywheelError
from polywheel._fronts.boundary import boundary
from polywheel._fronts.dropin.handover import reason_for_machine, torch_module

NEEDS_TOOLKIT = "_polywheel_needs_toolkit"
"""Marks an extension whose build must find or fetch a toolkit, whatever its sources are."""


class _Paths(Struct, frozen=True):
    flavour: str | None
    includes: list[str]
    libraries: list[str]


def _is_handed_over() -> bool:
    try:
        return reason_for_machine(Context(dict(os.environ))) is not None
    except PolywheelError as error:
        raise SystemExit(f"error: {error}") from None


def _paths(*, own: bool, device: bool) -> _Paths:
    """What is absent is left out here, and is an error only when something is built."""
    with boundary() as ctx:
        from polywheel._fronts.dropin import surroundings

        with surroundings.with_torch(ctx) as (ctx, torch):
            includes, libraries = [], []
            if torch and own:
                includes = [torch.root / "include", torch.root / "include/torch/csrc/api/include"]
                libraries = [torch.root / "lib"]
            if device:
                if found := surroundings.toolkit(ctx, torch, surroundings.gpu_backend(torch)).found:
                    includes += found.include_dirs
                    libraries += found.library_dirs
                includes += ctx.paths("CUDA_INC_PATH")
                if cudnn := ctx.path("CUDNN_HOME") or ctx.path("CUDNN_PATH"):
                    includes.append(cudnn / "include")
                    libraries.append(cudnn / ("lib64" if (cudnn / "lib64").is_dir() else "lib"))
    # Naming the system's own folder would break the compiler's `#include_next`.
    usable = [folder for folder in map(str, includes) if folder != "/usr/include"]
    return _Paths(torch.flavour if torch else None, usable, list(map(str, libraries)))


def home(name: str) -> str | None:
    """As in torch, a CPU build has neither home: projects read that as "build no GPU code"."""
    if not _is_handed_over():
        backend = name.removesuffix("_HOME").lower()
        with boundary() as ctx:
            from polywheel._fronts.dropin import surroundings

            with surroundings.with_torch(ctx) as (ctx, torch):
                if torch is None or torch.flavour != backend:
                    return None
                search = surroundings.toolkit(ctx, torch, backend)
                # The build refuses a toolkit that the user named wrongly, and says why.
                named = search.found or search.refused
                return str(named.place.root) if named else None
    theirs: str | None = getattr(torch_module(), name)
    return theirs


def include_paths(
    device_type: str = "cpu", torch_include_dirs: bool = True, **others: Any
) -> list[str]:
    """Return the header folders for a `cpu` or `cuda` extension."""
    return _listed("include_paths", device_type, torch_include_dirs, others)


def library_paths(
    device_type: str = "cpu", torch_include_dirs: bool = True, **others: Any
) -> list[str]:
    """Return the library folders for a `cpu` or `cuda` extension."""
    return _listed("library_paths", device_type, torch_include_dirs, others)


def _listed(function: str, device_type: str | bool, own: bool, others: dict[str, Any]) -> list[str]:
    # Before 2.6, torch took a switch named `cuda`.
    device = others.pop("cuda", device_type)
    if others or device not in ("cpu", "cuda", True, False) or _is_handed_over():
        given = (device,) if own else (device, own)
        return list(getattr(torch_module(), function)(*given, **others))
    paths = _paths(own=own, device=device in ("cuda", True))
    return paths.includes if function == "include_paths" else paths.libraries


def CppExtension(name: str, sources: Iterable[Any], *args: Any, **kwargs: Any) -> Extension:
    """Return a `setuptools.Extension` that compiles and links against torch."""
    if _is_handed_over():
        return _torchs("CppExtension", name, sources, *args, **kwargs)
    return Extension(name, sources, *args, **_against(_paths(own=True, device=False), kwargs))


def CUDAExtension(name: str, sources: Iterable[Any], *args: Any, **kwargs: Any) -> Extension:
    """Return a `setuptools.Extension` that also takes `.cu` sources and links the GPU's runtime."""
    paths = None if _is_handed_over() else _paths(own=True, device=True)
    # On ROCm, projects count on the files that torch's hipify leaves beside their sources.
    if paths is None or paths.flavour == "rocm":
        return _torchs("CUDAExtension", name, sources, *args, **kwargs)
    device_libraries = list(kwargs.pop("dlink_libraries", None) or ())
    dlink = kwargs.pop("dlink", False) or device_libraries
    kwargs = _against(paths, kwargs)
    kwargs["libraries"] += [
        "cudart",
        *(() if paths.flavour == "cpu" else ("c10_cuda", "torch_cuda")),
    ]
    if dlink:
        flags = kwargs.get("extra_compile_args") or {}
        flags = dict(flags) if isinstance(flags, dict) else {"cxx": flags, "nvcc": list(flags)}
        flags["nvcc_dlink"] = [
            *flags.get("nvcc_dlink", ()),
            "-dlink",
            *(f"-L{folder}" for folder in kwargs["library_dirs"]),
            *(f"-l{library}" for library in device_libraries),
        ]
        # torch always asks for this, and then fails with PyPI's toolkit, which cannot do it.
        if device_libraries or any("lto" in str(flag) for flag in flags.get("nvcc", ())):
            flags["nvcc_dlink"].append("-dlto")
        kwargs["extra_compile_args"] = flags
    extension = Extension(name, sources, *args, **kwargs)
    setattr(extension, NEEDS_TOOLKIT, True)
    return extension


def _torchs(helper: str, *args: Any, **kwargs: Any) -> Extension:
    extension: Extension = getattr(torch_module(), helper)(*args, **kwargs)
    return extension


def _against(paths: _Paths, kwargs: dict[str, Any]) -> dict[str, Any]:
    libraries = ["c10", "torch", "torch_cpu"]
    if not kwargs.get("py_limited_api"):
        libraries.append("torch_python")
    added = {
        "include_dirs": paths.includes,
        "library_dirs": paths.libraries,
        "libraries": libraries,
    }
    lists = {key: [*(kwargs.get(key) or ()), *items] for key, items in added.items()}
    return kwargs | lists | {"language": "c++"}
