"""Refuses a build of the framework that cannot serve a backend."""

from __future__ import annotations

import os
import re

from polywheel._backends.kind import BackendQuery
from polywheel._base import state
from polywheel._base.errors import SdkError
from polywheel._compile.includes import reach
from polywheel._config.extensions import Extension, source_files

_GPU_FLAVOURS = ("cuda", "rocm")
_DEVICE_HEADER = re.compile(r"(ATen|c10)/(cuda|hip)/(?!Atomic\.cuh).*")
_DEVICE_LIBRARY = re.compile(r"(torch|c10)_(cuda|hip)")
_INDEX_PATHS = {
    ("torch", "cpu"): "/whl/cpu",
    ("torch", "cuda"): "/whl/cu130",
    ("torch", "rocm"): "/whl/rocm7.2",
    ("paddle", "cuda"): "/packages/stable/cu130/",
    ("paddle", "xpu"): "/packages/stable/xpu-p800/",
}


def check_flavour(query: BackendQuery) -> tuple[str, ...]:
    """Return notes. A CPU build serves any backend whose kernels stay behind a C header."""
    framework, name = query.framework, query.name
    wanted = query.table.framework_flavour or (name if name in _GPU_FLAVOURS else None)
    if framework is None or wanted in (None, framework.flavour):
        return ()
    reason: str | None = None
    if query.table.framework_flavour:
        reason = f"tool.polywheel.backends.{name}.framework-flavour says so"
    elif framework.flavour != "cpu":
        # The store's copy is there to compile against. The user's own is the one that will run.
        if framework.root.is_relative_to(query.ctx.store) and _suits_any_torch(query):
            return (
                f"torch {framework.version} is a {framework.flavour} build; it lends only its "
                f"stable ABI, and running the kernels takes a {name} build",
            )
        reason = f"a {framework.flavour} build cannot hand its tensors to {name} code"
    elif framework.name == "torch":
        reason = _use_of_device_api(query)
    if reason is None:
        return ()
    index = f"{framework.name}'s own index of {wanted} builds"
    if path := _INDEX_PATHS.get((framework.name, str(wanted))):
        index += f", such as the one whose address ends in {path}"
    raise SdkError(
        f"backend {name} needs a {wanted} build of {framework.name}, "
        f"but {framework.name} {framework.version} is a {framework.flavour} build",
        details=[reason, f"it lies in {framework.root}"],
        hint=f"set `index` in [tool.polywheel.backends.{name}] to {index}; "
        f"where the installed {framework.name} is used, install it from that index",
    )


def _suits_any_torch(query: BackendQuery) -> bool:
    """Say whether the binaries come out the same against every build of torch."""
    extensions = _torch_extensions(query)
    if not (extensions and query.framework and query.framework.name == "torch"):
        return False
    for extension in extensions:
        has_device_code = any(path.endswith((".cu", ".hip")) for path in _sources(query, extension))
        if has_device_code or not extension.stable_abi:
            return False
    return not _use_of_device_api(query)


def _use_of_device_api(query: BackendQuery) -> str | None:
    """Return the first thing in the project that a CPU build of torch cannot provide."""
    for extension in _torch_extensions(query):
        if extension.feature:  # The feature may turn out to be off.
            continue
        flags = extension.flags + extension.backend_flags
        for library in (*flags.libraries, *query.table.libraries):
            if _DEVICE_LIBRARY.fullmatch(library):
                return f"{extension.name} links {library}"
        use = _device_include(query, _sources(query, extension), list(flags.include_dirs))
        if use:
            return use
    return None


def _torch_extensions(query: BackendQuery) -> list[Extension]:
    """Return the extensions that are built against both torch and this backend's SDK."""
    extensions = []
    for extension in query.extensions:
        is_for_torch = not extension.frameworks or "torch" in extension.frameworks
        if is_for_torch and extension.use_framework and extension.use_sdk:
            extensions.append(extension)
    return extensions


def _sources(query: BackendQuery, extension: Extension) -> list[str]:
    skip = [str(query.project.work)] if query.project else []
    return list(source_files(query.ctx, query.root, extension, skip, must_match=False))


def _device_include(query: BackendQuery, sources: list[str], folders: list[str]) -> str:
    def probe() -> str:
        files, _ = reach(query.root, sources, folders, certain=True)
        for path, headers in files.items():
            for header in filter(_DEVICE_HEADER.fullmatch, headers):
                return f"{os.path.relpath(path, query.root)} includes {header}"
        return ""

    # Only the sources are watched. A refusal is checked afresh, so mending a header ends it.
    watched = [query.root / source for source in sources]
    return (
        state.cached_probe(query.ctx, str, ("device headers", folders), watched, probe) and probe()
    )
