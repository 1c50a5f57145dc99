"""Finds a ROCm: its runtime, a clang with device libraries, and the HIP headers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from polywheel._backends.device_code import check_major, on_path, toolkit_places, wanted_release
from polywheel._backends.kind import BackendQuery, Survey
from polywheel._base.context import Context
from polywheel._config.backend_tables import PartTable
from polywheel._sdk import places
from polywheel._sdk.model import Found, Place, Search
from polywheel._sdk.search import UnfitError, search

DEFAULT_MAJOR = "6"
_CATALOG = f"rocm{DEFAULT_MAJOR}"
_COMPILERS = (
    "llvm/bin/clang++",
    "lib/llvm/bin/clang++",
    "bin/hipcc",
    "bin/clang++",
    "bin/clang++-[0-9]*",
)
_BITCODE = (
    "amdgcn/bitcode",
    "lib/amdgcn/bitcode",
    f"{places.MULTIARCH_LIB}/amdgcn/bitcode",
    "lib*/llvm*/lib/clang/*/lib/amdgcn/bitcode",
    "lib*/llvm*/lib/clang/*/amdgcn/bitcode",
    "lib*/clang/*/amdgcn/bitcode",
)
_HEADERS = PartTable(
    variable=("HIP_INCLUDE_DIR",), headers=("hip/hip_runtime.h", "hip/hip_version.h")
)


def survey(query: BackendQuery) -> Survey:
    ctx = query.ctx
    part = replace(query.table.sdk["toolkit"], library_dirs=("lib", "lib64", places.MULTIARCH_LIB))
    wanted = wanted_release(query)
    major = wanted.split(".")[0] if wanted else None

    def judge(found: Found) -> Found:
        compiler = _compiler(ctx, found.root)
        device_libraries(ctx, found.root)
        version = _runtime_version(found)
        check_major(query, "ROCm", version)
        return replace(found, programs=(compiler,), version=version)

    candidates = toolkit_places(query, part, [_CATALOG], _detected(query, part))
    toolkit = search("toolkit", part, candidates, judge, prefer=wanted)
    headers = _headers(ctx, toolkit.found)
    ours = toolkit.found is not None and toolkit.found.place.origin == f"toolchain {_CATALOG}"
    # A download is of no use without the headers, which no registry has for it.
    lacking = not toolkit.found and not toolkit.refused and query.fetch_sdk is not False
    fetchable = (ours or lacking) and headers.found and major in (None, DEFAULT_MAJOR)
    fix = "" if headers.found or headers.refused else "sudo apt install libamdhip64-dev"
    return Survey((toolkit, headers), _CATALOG if fetchable else None, fix)


def device_libraries(ctx: Context, root: Path) -> Path:
    if named := ctx.path("HIP_DEVICE_LIB_PATH"):
        if (named / "ocml.bc").exists():
            return named
        raise UnfitError(f"is used with HIP_DEVICE_LIB_PATH={named}, which has no ocml.bc")
    for pattern in _BITCODE:
        for file in sorted(root.glob(f"{pattern}/ocml.bc"), reverse=True):
            return file.parent
    raise UnfitError("has no device libraries (amdgcn/bitcode), and HIP_DEVICE_LIB_PATH is not set")


def _compiler(ctx: Context, root: Path) -> Path:
    for variable, below in (("HIPCXX", ""), ("HIP_CLANG_PATH", "/clang++")):
        if text := ctx.value(variable):
            found = ctx.which(str(ctx.expand(text + below)) if "/" in text + below else text)
            if found is None:
                raise UnfitError(f"is used with {variable}={text}, which names no compiler")
            return found
    for pattern in _COMPILERS:
        for program in sorted(root.glob(pattern), reverse=True):
            return program
    found = ctx.which("clang++")
    if found is None:
        raise UnfitError("has no hipcc or clang++, and HIPCXX is not set")
    return found


def _detected(query: BackendQuery, part: PartTable) -> Iterator[Place]:
    for program in on_path(query, "hipcc"):
        yield places.under(part, program.resolve().parent.parent, f"{program} on PATH")
    for root in query.ctx.paths("CONDA_PREFIX"):
        yield places.under(part, root, "CONDA_PREFIX")
    for site in query.site_dirs:
        for root in sorted(site.glob("_rocm_sdk_*"), reverse=True):
            yield places.under(part, root, "PyPI wheels")
    if query.ctx.value("HIPCXX") or query.ctx.value("HIP_CLANG_PATH"):
        yield places.under(part, Path("/usr"), "the system")


def _runtime_version(found: Found) -> str:
    match = re.search(r"\.so\.(\d+\.\d+)", os.path.basename(os.path.realpath(found.libraries[0])))
    header = found.root / "include/hip/hip_version.h"
    version = match[1] if match else _header_version(header) if header.exists() else ""
    if not version:
        raise UnfitError("has a libamdhip64 whose version cannot be told")
    return ".".join(version.split(".")[:2])


def _header_version(header: Path) -> str:
    text = header.read_text(errors="replace")
    return ".".join(re.findall(r"#\s*define\s+HIP_VERSION_(?:MAJOR|MINOR|PATCH)\s+(\d+)", text))


def _headers(ctx: Context, toolkit: Found | None) -> Search:
    candidates = []
    if named := ctx.paths("HIP_INCLUDE_DIR"):
        candidates.append(Place("HIP_INCLUDE_DIR", named[0], tuple(named), (), explicit=True))
    if toolkit:
        candidates.append(Place("the toolkit", toolkit.root, (toolkit.root / "include",), ()))
    candidates.append(replace(places.system(ctx), library_dirs=()))
    return search(
        "headers",
        _HEADERS,
        candidates,
        lambda found: replace(found, version=_header_version(found.headers[1])),
    )
