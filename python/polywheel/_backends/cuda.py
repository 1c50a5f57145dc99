"""The cuda backend: nvcc, its host compiler, and the CUDA runtime."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._backends import cuda_archs, cuda_toolkits
from polywheel._backends.archs import refuse_unsupported
from polywheel._backends.device_code import if_used, library_variables, with_compiler
from polywheel._backends.kind import BackendQuery, Survey
from polywheel._backends.model import Arch, Backend
from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._base.flags import Flags
from polywheel._compile.compilers import identify, words_of
from polywheel._compile.model import Compiler, Compilers, DeviceCompiler
from polywheel._config.backend_tables import BackendTable
from polywheel._sdk.library_folders import linkable
from polywheel._sdk.model import Found
from polywheel._sdk.places import SYSTEM_INCLUDE_DIRS

survey = cuda_toolkits.survey

_OTHER_HOSTS = ("g++", *(f"g++-{major}" for major in range(16, 7, -1)))
_ANY_HOST = ("-allow-unsupported-compiler", "--allow-unsupported-compiler")


def parse_archs(table: BackendTable, words: Sequence[str]) -> tuple[Arch, ...]:
    return cuda_archs.parse(words)


def devices(ctx: Context, table: BackendTable) -> list[str]:
    from polywheel._runtime.devices import nvidia_gpus

    return list(nvidia_gpus(ctx.env))


def wheel_suffix(name: str, table: BackendTable) -> str:
    named = re.search(r"\bcu(\d\d)\d\b", " ".join([table.index or "", *(table.framework or ())]))
    return name + (named[1] if named else cuda_toolkits.DEFAULT_MAJOR)


def complete(
    query: BackendQuery, survey: Survey, backend: Backend, compilers: Compilers
) -> Backend:
    ctx, framework = query.ctx, query.framework
    result = survey.searches[0]
    toolkit = result.found
    assert toolkit
    nvcc = identify(ctx, toolkit.programs, toolkit.place.origin)
    title = f"nvcc {toolkit.version} ({toolkit.root})"
    refuse_unsupported(
        backend.archs, cuda_toolkits.supported_archs(ctx, toolkit.programs[0]), title
    )
    host, notes = _host_compiler(query, nvcc, title, compilers.cxx)
    passed_over = [loss for loss in result.losses if loss.why.startswith("is CUDA")]
    notes += [f"using CUDA {toolkit.version} at {toolkit.root}: {loss}" for loss in passed_over]

    on_gpu = framework is not None and framework.flavour == "cuda"
    includes, libraries = _folders(query, toolkit, on_gpu)
    library_dirs = linkable(ctx, libraries)
    # A CUDA build of the framework brings the runtime. Without one the wheel carries its own.
    static = not on_gpu and any((path / "libcudart_static.a").exists() for path in libraries)
    runtime = Flags(libraries=("cudart_static", "dl", "rt", "pthread") if static else ("cudart",))
    stubs = tuple(str(path / "stubs") for path in toolkit.library_dirs if (path / "stubs").is_dir())
    major, minor = toolkit.version.split(".")
    backend = replace(
        backend,
        local_label=f"cu{major}{minor}",
        wheel_suffix=f"cuda{major}",
        identity=state.key_of(backend.identity, host.identity),
        flags=Flags(system_include_dirs=includes, library_dirs=library_dirs + stubs)
        + Flags(defines=backend.flags.defines)
        + if_used(runtime),
        variables=backend.variables
        | library_variables(ctx, "CUDA_LIB_DIR", library_dirs)
        | {
            "CUDACXX": nvcc.argv[0],
            "CUDAHOSTCXX": host.argv[0],
            # nvcc looks for its libraries in lib64, which PyPI's layout lacks.
            "CUDAFLAGS": shlex.join(
                [*(f"-L{at}" for at in library_dirs[:1]), *words_of(ctx, "CUDAFLAGS")]
            ),
        },
        origins=backend.origins
        | {"toolkit": f"CUDA {toolkit.version}, {toolkit.place}", "host compiler": host.argv[0]},
        notes=(*backend.notes, *notes),
    )
    # nvcc reads two variables of its own, and runs the host compiler. Both shape its output.
    extra = [ctx.value(name) for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")]
    device = DeviceCompiler(
        replace(nvcc, identity=state.key_of(nvcc.identity, host.identity, extra)),
        "cuda",
        (".cu",),
        _host_flags(host),
        cuda_archs.nvcc_flags(backend.archs),
        len(backend.archs),
        runtime,
    )
    script_flags = ("-Xcompiler=-fPIC", *query.table.cuda_flags)
    return with_compiler(
        backend, device, script_flags, cuda_archs.nvcc_flags, cuda_archs.script_variables
    )


def _folders(
    query: BackendQuery, toolkit: Found, on_gpu: bool
) -> tuple[tuple[str, ...], list[Path]]:
    """Return the toolkit's folders, then those of the cuBLAS and such that came with torch."""
    includes = [*toolkit.include_dirs, *(path / "cccl" for path in toolkit.include_dirs)]
    libraries = list(toolkit.library_dirs)
    if on_gpu and query.framework:
        wheels = query.framework.root.parent / "nvidia"
        includes += sorted(wheels.glob("*/include"))
        libraries += sorted(wheels.glob("*/lib"))
    usable = (path for path in includes if path.is_dir() and path not in SYSTEM_INCLUDE_DIRS)
    return tuple(map(str, dict.fromkeys(usable))), list(dict.fromkeys(libraries))


def _host_flags(host: Compiler) -> tuple[str, ...]:
    return ("-ccbin", host.argv[0], *(f"-Xcompiler={word}" for word in host.argv[1:]))


def _host_compiler(
    query: BackendQuery, nvcc: Compiler, title: str, cxx: Compiler
) -> tuple[Compiler, list[str]]:
    """Return the first host compiler that nvcc accepts. One that the user named is not replaced."""
    refusals: list[str] = []
    for host in _hosts(query.ctx, cxx):
        refusal = _refusal(query, nvcc, host)
        if not refusal:
            return host, [
                f"nvcc uses {host.argv[0]}, as it refuses {text}" for text in refusals[:1]
            ]
        refusals.append(f"{host.argv[0]} ({host.family} {host.version}): {refusal}")
    raise SdkError(
        f"{title} does not work with the host compiler",
        details=refusals,
        hint="install a g++ that this toolkit supports, and set CUDAHOSTCXX to it",
    )


def _hosts(ctx: Context, cxx: Compiler) -> Iterator[Compiler]:
    for variable in ("CUDAHOSTCXX", "NVCC_CCBIN"):
        if named := ctx.value(variable):
            folder = ctx.expand(named)
            yield identify(ctx, [folder / "g++" if folder.is_dir() else named], variable)
            return
    yield cxx
    if not ctx.value("CXX"):
        for name in filter(ctx.which, _OTHER_HOSTS):
            other = identify(ctx, [name], "PATH")
            if other.identity != cxx.identity:
                yield other


def _refusal(query: BackendQuery, nvcc: Compiler, host: Compiler) -> str:
    """Ask nvcc itself, since each release has its own limits."""
    ctx = query.ctx
    allowed = [flag for flag in query.table.cuda_flags if flag in _ANY_HOST]
    argv = [*nvcc.argv, *_host_flags(host), *allowed, "-E", "-x", "cu", os.devnull]

    def probe() -> str:
        done = process.capture(ctx, argv, check=False)
        lines = done.errors.splitlines() or [process.describe_exit(done.code)]
        first = next((line for line in lines if "error" in line or "fatal" in line), lines[0])
        return first.rpartition("#error")[2].strip(" -") if done.code else ""

    variables = {name: text for name, text in ctx.env.items() if name.startswith("NVCC_")}
    question = (argv, nvcc.identity, host.identity, variables)
    # A refusal that ends the build may have had a passing cause, such as a full disk.
    refusal = state.cached_probe(ctx, str, question, (), probe)
    return refusal if "unsupported" in refusal or not refusal else probe()
