"""Compares every CUDA toolkit on the machine with the framework."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from polywheel._backends.device_code import check_major, on_path, toolkit_places, wanted_release
from polywheel._backends.kind import BackendQuery, Survey
from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import PolywheelError
from polywheel._compile.compilers import identify
from polywheel._config.backend_tables import PartTable
from polywheel._sdk import places
from polywheel._sdk.model import Found, Place
from polywheel._sdk.search import UnfitError, search

DEFAULT_MAJOR = "13"
_CATALOG = ("cuda13", "cuda12")
_TARGET = "targets/" + ("sbsa" if places.MACHINE == "aarch64" else places.MACHINE) + "-linux"


class _Nvcc(Struct, frozen=True):
    real: str
    """The program behind a wrapper script or a link."""
    archs: list[str]


def survey(query: BackendQuery) -> Survey:
    ctx = query.ctx
    part = replace(
        query.table.sdk["toolkit"],
        include_dirs=(f"{_TARGET}/include", "include"),
        library_dirs=(f"{_TARGET}/lib", "lib64", places.MULTIARCH_LIB, "lib"),
    )
    wanted = wanted_release(query)
    major = wanted.split(".")[0] if wanted else None

    def judge(found: Found) -> Found:
        try:
            nvcc = identify(ctx, found.programs, found.place.origin)
        except PolywheelError as error:
            raise UnfitError(f"has an nvcc that does not work: {error.message}") from error
        if nvcc.family != "nvcc":
            raise UnfitError("has an nvcc that is not NVIDIA's")
        version = ".".join(nvcc.version.split(".")[:2])
        check_major(query, "CUDA", version)
        return replace(found, version=version)

    candidates = toolkit_places(query, part, _CATALOG, _detected(query, part))
    if not query.fetch_sdk and (named := _named_compiler(ctx, part)):
        candidates.insert(0, named)
    result = search("toolkit", part, candidates, judge, prefer=wanted)
    entry = f"cuda{major or DEFAULT_MAJOR}"
    ours = result.found is not None and result.found.place.origin == f"toolchain {entry}"
    lacking = not result.found and not result.refused and query.fetch_sdk is not False
    return Survey((result,), entry if entry in _CATALOG and (lacking or ours) else None)


def supported_archs(ctx: Context, nvcc: Path) -> list[str]:
    return _ask(ctx, nvcc).archs


def _named_compiler(ctx: Context, part: PartTable) -> Place | None:
    text = ctx.value("CUDACXX")
    if text is None:
        return None
    program = ctx.expand(text) if "/" in text else ctx.which(text) or Path(text)
    root = _root_of(ctx, program) if os.path.isfile(program) else program
    return places.under(part, root, "CUDACXX", explicit=True)


def _detected(query: BackendQuery, part: PartTable) -> Iterator[Place]:
    ctx = query.ctx
    for program in on_path(query, "nvcc"):
        yield places.under(part, _root_of(ctx, program), f"{program} on PATH")
    for root in ctx.paths("CONDA_PREFIX"):
        yield places.under(part, root, "CONDA_PREFIX")
    for site in query.site_dirs:
        for root in sorted(site.glob("nvidia/cu[0-9]*"), reverse=True):
            yield places.under(part, root, "PyPI wheels")


def _root_of(ctx: Context, program: Path) -> Path:
    """Return the toolkit of an nvcc, which may be a wrapper script far away from it."""
    real = Path(_ask(ctx, program).real)
    roots = [path.parents[1] for path in (real, program) if len(path.parents) > 1] or [program]
    for root in roots:
        if any((root / at / "include/cuda_runtime.h").exists() for at in ("", _TARGET)):
            return root
    return roots[0]


def _ask(ctx: Context, program: Path) -> _Nvcc:
    def output(*args: str) -> str:
        done = process.capture(ctx, [program, *args], check=False, timeout=60)
        return done.output + done.errors

    def probe() -> _Nvcc:
        here = re.search(r"^#\$ _HERE_=(.*)$", output("--dryrun", "-E", "-x", "cu", "-"), re.M)
        # --list-gpu-code leaves out the archs with a suffix, which the help text has.
        names = re.findall(r"\bsm_\d+[af]?\b", output("--list-gpu-code"))
        names += re.findall(r"'(sm_\d+[af])'", output("--help"))
        archs = sorted(set(names), key=lambda name: (int(name[3:].rstrip("af")), name))
        return _Nvcc(os.path.realpath(f"{here[1]}/nvcc" if here else program), archs)

    try:
        compiler = identify(ctx, [program], "PATH")
    except PolywheelError:
        # The search examines its folder next, and reports there why it does not work.
        return _Nvcc(os.path.realpath(program), [])
    return state.cached_probe(ctx, _Nvcc, (program, compiler.identity), [program], probe)
