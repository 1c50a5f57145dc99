"""The rocm backend: clang or hipcc, and the HIP runtime."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._backends import rocm_toolkits
from polywheel._backends.archs import ArchError, refuse_unsupported
from polywheel._backends.device_code import if_used, library_variables, with_compiler
from polywheel._backends.kind import BackendQuery, Survey
from polywheel._backends.model import Arch, Backend
from polywheel._base import files, process, state
from polywheel._base.context import Context
from polywheel._base.errors import SdkError
from polywheel._base.flags import Flags
from polywheel._compile.compilers import identify, system_library_flags, words_of
from polywheel._compile.model import Compiler, Compilers, DeviceCompiler
from polywheel._config.backend_tables import BackendTable
from polywheel._sdk.library_folders import linkable
from polywheel._sdk.model import Found
from polywheel._sdk.places import SYSTEM_INCLUDE_DIRS

survey = rocm_toolkits.survey

_ARCH = re.compile(r"(gfx[0-9]{1,2}[0-9][0-9a-f]|gfx[0-9]{1,2}(?:-[0-9])?-generic)((?::\w+[+-])*)")
_NAME_IT = "set HIPCXX to ROCm's clang++"
_PLATFORM = "__HIP_PLATFORM_AMD__=1"


def parse_archs(table: BackendTable, words: Sequence[str]) -> tuple[Arch, ...]:
    """`gfx942:xnack+` and `gfx942:xnack-` are spellings of one arch, and share its wheel."""
    spellings: dict[str, set[str]] = {}
    for word in words:
        match = _ARCH.fullmatch(word.lower())
        features = sorted(set(match[2].split(":")[1:])) if match else []
        names = [feature[:-1] for feature in features]
        if match is None or len(set(names) & {"xnack", "sramecc"}) < len(names):
            raise ArchError(word, "spell archs as gfx90a, gfx1100, gfx942:xnack+ or native")
        spellings.setdefault(match[1], set()).add(":".join([match[1], *features]))
    return tuple(
        Arch(name, name, tuple(sorted(spellings[name])))
        for name in sorted(spellings, key=lambda name: (len(name), name))
    )


def devices(ctx: Context, table: BackendTable) -> list[str]:
    from polywheel._runtime.devices import amd_gpus

    return list(amd_gpus(ctx.env))


def wheel_suffix(name: str, table: BackendTable) -> str:
    named = re.search(r"\brocm(\d+)", " ".join([table.index or "", *(table.framework or ())]))
    return name + (named[1] if named else rocm_toolkits.DEFAULT_MAJOR)


def complete(
    query: BackendQuery, survey: Survey, backend: Backend, compilers: Compilers
) -> Backend:
    ctx = query.ctx
    toolkit, headers = (one.found for one in survey.searches)
    assert toolkit and headers
    clang = _compiler(ctx, toolkit)
    bitcode = rocm_toolkits.device_libraries(ctx, toolkit.root)
    title = f"clang {clang.version} with the device libraries in {bitcode}"
    refuse_unsupported(backend.archs, _supported(ctx, clang, bitcode), title)

    includes = tuple(
        str(path) for path in headers.include_dirs[:1] if path not in SYSTEM_INCLUDE_DIRS
    )
    paths = (
        f"--rocm-path={toolkit.root}",
        f"--rocm-device-lib-path={bitcode}",
        f"--hip-version={headers.version}",
        *_fence(ctx, headers, bitcode),
    )
    searched = (*(f"-isystem{path}" for path in includes), f"-D{_PLATFORM}")
    runtime = Flags(libraries=("amdhip64",))
    library_dirs = linkable(ctx, toolkit.library_dirs[:1])
    notes = []
    if headers.version.split(".")[0] != toolkit.version.split(".")[0]:
        notes.append(
            f"the HIP headers are {headers.version} and the runtime is {toolkit.version}; "
            "use one ROCm release for wheels that are to run on a GPU"
        )
    backend = replace(
        backend,
        local_label=f"rocm{toolkit.version}",
        wheel_suffix=f"rocm{toolkit.version.split('.')[0]}",
        flags=Flags(
            system_include_dirs=includes,
            defines=(_PLATFORM, *backend.flags.defines),
            library_dirs=library_dirs,
        )
        + if_used(runtime),
        variables=backend.variables
        | library_variables(ctx, "HIP_LIB_DIR", library_dirs)
        | {
            "HIPCXX": clang.argv[0],
            "HIPFLAGS": shlex.join(
                [*clang.argv[1:], *paths, *searched, *words_of(ctx, "HIPFLAGS")]
            ),
            "HIP_INC_DIR": str(headers.include_dirs[0]),
        },
        origins=backend.origins | {"toolkit": f"ROCm {toolkit.version}, {toolkit.place}"},
        notes=(*backend.notes, *notes),
    )
    device = DeviceCompiler(
        replace(clang, identity=state.key_of(clang.identity, backend.identity)),
        "hip",
        (".hip", ".cu"),
        ("-x", "hip", *paths),
        _arch_flags(backend.archs),
        len(backend.archs),
        runtime,
    )
    script_flags = ("-fPIC", *searched, *query.table.hip_flags)
    return with_compiler(backend, device, script_flags, _arch_flags, _arch_variables)


def _compiler(ctx: Context, toolkit: Found) -> Compiler:
    program = toolkit.programs[0]
    if program.name == "hipcc":
        program = _behind_hipcc(ctx.with_env({"ROCM_PATH": str(toolkit.root)}), program)
    # conda's clang would otherwise compile against a newer libstdc++ than the wheel may need.
    from_conda = (program.parent.parent / "conda-meta").is_dir()
    flags = system_library_flags(ctx) if from_conda else ()
    compiler = identify(ctx, [program, *flags], "HIPCXX" if ctx.value("HIPCXX") else "ROCm")
    if compiler.family != "clang":
        raise SdkError(f"{program} is neither clang nor hipcc", hint=_NAME_IT)
    return compiler


def _behind_hipcc(ctx: Context, hipcc: Path) -> Path:
    """hipcc turns to nvcc on a machine that has one, and CMake refuses it, so call its clang."""

    def probe() -> str:
        env = {**ctx.env, "HIP_PLATFORM": "amd"}
        return process.capture(ctx, [hipcc, "--version"], env=env, hint=_NAME_IT).output

    settings = {name: text for name, text in ctx.env.items() if name.startswith(("HIP", "ROCM"))}
    banner = state.cached_probe(ctx, str, ("hipcc", settings), [hipcc], probe)
    found = re.search(r"clang version (\d+).*^InstalledDir: ([^\n]+)", banner, re.S | re.M)
    names = [f"{found[2]}/clang++-{found[1]}", f"{found[2]}/clang++"] if found else []
    for clang in filter(None, map(ctx.which, names)):
        return clang
    raise SdkError(
        f"{hipcc} does not lead to a clang++", details=banner.splitlines(), hint=_NAME_IT
    )


def _fence(ctx: Context, headers: Found, bitcode: Path) -> tuple[str, ...]:
    """Supply the function behind `__syncthreads` where old headers meet new device libraries."""
    library = bitcode / "hip.bc"
    if not headers.version.startswith("5.") or (
        library.exists() and b"__atomic_work_item_fence" in library.read_bytes()
    ):
        return ()
    # In the store, its path is the same for every copy of polywheel, and so are the commands.
    text = Path(__file__).with_name("hip5_fence.h").read_text()
    path = ctx.store / "headers" / f"hip5-{state.key_of(text)}" / "hip5_fence.h"
    files.write(path, text)
    return ("-include", str(path))


def _supported(ctx: Context, clang: Compiler, bitcode: Path) -> list[str]:
    """An arch needs both the compiler and its own device library."""

    def probe() -> list[str]:
        argv = [*clang.argv, "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"]
        done = process.capture(ctx, argv, hint="the compiler must be a clang with AMDGPU support")
        names = re.findall(r"^\s*(gfx[\w-]+)\s*$", done.output + done.errors, re.MULTILINE)
        return [name for name in names if (bitcode / f"oclc_isa_version_{name[3:]}.bc").exists()]

    return state.cached_probe(ctx, list[str], ("gfx", clang.identity), [bitcode], probe)


def _arch_flags(archs: Sequence[Arch]) -> tuple[str, ...]:
    flags = []
    for arch in archs:
        # clang refuses a bare arch beside a variant of it, and the bare one's code serves both.
        targets = [arch.name] if arch.name in arch.spellings else arch.spellings
        flags += [f"--offload-arch={target}" for target in targets]
    return tuple(flags)


def _arch_variables(archs: Sequence[Arch]) -> dict[str, str]:
    return {"PYTORCH_ROCM_ARCH": ";".join(flag.partition("=")[2] for flag in _arch_flags(archs))}
