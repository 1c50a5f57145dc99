"""How the sources of one language in one binary are compiled, and which objects that gives."""

from __future__ import annotations

import functools
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.flags import Flags
from polywheel._compile.model import Binary, Compiler, Graph
from polywheel._compile.options import Options, canonical, files_named, inside, macro_flags

_LANGUAGES = {".c": "c", ".S": "c", **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++")}
_NAMES_ARCH = re.compile(
    r"--?(gencode|generate-code|arch|gpu-architecture|code|gpu-code"
    r"|offload-arch|amdgpu-target|cuda-gpu-arch)(=|$)"
)
_RELOCATABLE = re.compile(r"--?(rdc|relocatable-device-code)(=true)?|-dc|--device-c|-fgpu-rdc")
_UNITY_BATCH = 8


class Recipe(Struct, frozen=True, eq=False):
    """Everything about a compile but its source."""

    language: str
    compiler: Compiler
    options: Options
    module_macros: dict[str, str]
    python_dirs: tuple[str, ...]
    umbrellas: tuple[str, ...]
    openmp: bool
    stand_in: Compiler | None
    """Compiles again a source in which clang finds OpenMP calls."""
    search: tuple[str, ...]
    """Every folder that an include line is looked up in, in order."""
    named_files: tuple[str, ...]
    settings: dict[str, str]
    """What the result depends on besides files, under the names that a reason gives."""
    key: str
    portable_key: str
    """The key less Python's headers."""

    @property
    def on_device(self) -> bool:
        return self.language not in ("c", "c++")


class Unit(Struct, frozen=True):
    """One run of the compiler."""

    sources: tuple[str, ...]
    """One source, or a unity batch."""
    recipe: Recipe
    name: str
    output: str

    @property
    def label(self) -> str:
        return " + ".join(self.sources)

    @property
    def portable(self) -> str:
        return f"{self.recipe.portable_key}/{self.name}"


def units_of(
    ctx: Context, graph: Graph, binary: Binary, is_common: Callable[[Recipe, str], bool]
) -> list[Unit]:
    """`is_common` says whether a source can do without its module's name, and so be shared."""
    by_language: dict[str, list[str]] = {}
    for source in dict.fromkeys(inside(graph.root, source) for source in binary.sources):
        by_language.setdefault(_language(graph, binary, source), []).append(source)
    units = []
    objects = inside(graph.root, graph.work / "objects")
    for language, sources in sorted(by_language.items()):
        named = _recipe(ctx, graph, binary, language)
        nameless = _recipe(ctx, graph, replace(binary, module_defines=()), language)
        batched = graph.speed.unity and not named.on_device
        for batch in _batches(sources) if batched else [(source,) for source in sources]:
            recipe = nameless if all(is_common(named, source) for source in batch) else named
            stem = re.sub(r"[^\w.-]", "_", os.path.basename(batch[-1]), flags=re.ASCII)[-60:]
            name = f"{state.key_of(batch)[:12]}-{stem}"
            # nvcc names its scratch files after the source, and leaves them beside the object.
            name += "/device.o" if recipe.on_device else ".o"
            units.append(Unit(batch, recipe, name, f"{objects}/{recipe.key}/{name}"))
    return units


def _batches(sources: list[str]) -> list[tuple[str, ...]]:
    """Cut by name where there is a choice, so that one new source moves few others."""
    batches: list[tuple[str, ...]] = [(source,) for source in sources if source.endswith(".S")]
    batch: list[str] = []
    for source in sorted(source for source in sources if not source.endswith(".S")):
        batch.append(source)
        natural = len(batch) > _UNITY_BATCH // 2 and zlib.crc32(os.fsencode(source)) % 3 == 0
        if natural or len(batch) == _UNITY_BATCH:
            batches.append(tuple(batch))
            batch = []
    return [*batches, tuple(batch)] if batch else batches


def _language(graph: Graph, binary: Binary, source: str) -> str:
    suffix = os.path.splitext(source)[1]
    device = graph.compilers.device
    if "\n" in source or "\r" in source:
        raise BuildError(f"the name of {source!r} holds a line break", hint="rename the file")
    if device and suffix in device.suffixes:
        return device.language
    if suffix in _LANGUAGES:
        return _LANGUAGES[suffix]
    known = ", ".join((*_LANGUAGES, *(device.suffixes if device else ())))
    raise BuildError(
        f"{binary.name} lists {source}, which this backend has no compiler for",
        hint=f"it compiles {known}; list other sources for the backends that can build them",
    )


def wants_openmp(binary: Binary) -> bool:
    return binary.openmp or "-fopenmp" in (*binary.flags.c_flags, *binary.flags.cxx_flags)


def device_flags(binary: Binary, language: str) -> tuple[str, ...]:
    return binary.flags.cuda_flags if language == "cuda" else binary.flags.hip_flags


def is_separable(binary: Binary, language: str) -> bool:
    flags = device_flags(binary, language)
    pairs = zip(flags, (*flags[1:], ""), strict=False)
    asked = any(_RELOCATABLE.fullmatch(flag) and after != "false" for flag, after in pairs)
    return binary.separable or bool(binary.device_link_flags) or asked


def arch_flags(flags: tuple[str, ...]) -> list[str]:
    """Return the flags that name GPU archs, each with its value."""
    named = [place for place, flag in enumerate(flags) if _NAMES_ARCH.match(flag)]
    return [word for at in named for word in flags[at : at + (1 if "=" in flags[at] else 2)]]


def _raw_flags(graph: Graph, binary: Binary, language: str) -> tuple[Compiler, list[str]]:
    if language in ("c", "c++"):
        raw = list(binary.flags.c_flags if language == "c" else binary.flags.cxx_flags)
        compiler = graph.compilers.c if language == "c" else graph.compilers.cxx
        return compiler, ["-fopenmp", *raw] if binary.openmp else raw
    device = graph.compilers.device
    assert device is not None
    own = device_flags(binary, language)
    nvcc = device.compiler.family == "nvcc"
    raw = list(device.flags)
    if any(re.match(r"--?(ccbin|compiler-bindir)\b", flag) for flag in own):
        raw = [
            flag
            for before, flag in zip(["", *raw], raw, strict=False)
            if before != "-ccbin" and not flag.startswith("-ccbin")
        ]
    raw += () if arch_flags(own) else device.arch_flags
    if is_separable(binary, language) and not any(map(_RELOCATABLE.fullmatch, own)):
        raw.append("-rdc=true" if nvcc else "-fgpu-rdc")
    if binary.openmp and nvcc and graph.compilers.cxx.family == "gcc":
        raw.append("-Xcompiler=-fopenmp")
    return device.compiler, [*raw, *own]


def _recipe(ctx: Context, graph: Graph, binary: Binary, language: str) -> Recipe:
    compiler, raw = _raw_flags(graph, binary, language)
    if graph.debug or graph.sanitize:
        raw.append("-O0")  # A project's own -O3 is meant for its releases.
    flags = binary.flags
    if language in ("c", "c++"):
        flags = Flags(defines=flags.inherited_defines) + flags
    options = canonical(graph.root, flags, raw, nvcc=compiler.family == "nvcc")
    module_macros = macro_flags(("-D", text) for text in binary.module_defines)
    module_macros = {n: flag for n, flag in module_macros.items() if n not in options.macros}
    python_dirs = tuple(inside(graph.root, folder) for folder in binary.python_include_dirs)
    openmp = language in ("c", "c++") and "-fopenmp" in options.rest
    gnu = graph.compilers.gnu
    stand_in = gnu[language == "c++"] if gnu and openmp and compiler.family == "clang" else None
    umbrellas = binary.precompile if graph.speed.pch and language == "c++" else ()
    tools = [compiler, stand_in, graph.compilers.cxx if compiler.family == "nvcc" else None]
    path_variable = "C_INCLUDE_PATH" if language == "c" else "CPLUS_INCLUDE_PATH"

    def listed(flags: tuple[str, ...], variable: str = "") -> list[str]:
        extra = ctx.env[variable].split(":") if ctx.env.get(variable) else []
        given = [folder for flag, folder in options.folders if flag in flags]
        return [*given, *(inside(graph.root, folder) for folder in extra)]

    def is_frozen(folder: str) -> bool:
        return f"{folder}/".startswith(frozen_prefixes(graph))

    search = [
        *listed(("-iquote", "-I"), "CPATH"),
        *listed(("-isystem",)),
        *python_dirs,
        *listed((), path_variable),
        *(folder for tool in tools if tool for folder in tool.include_dirs),
        *listed(("-idirafter",)),
    ]
    variables = ["CPATH", path_variable]
    if language not in ("c", "c++"):
        variables += ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND"]
    settings = {
        "the compiler": state.key_of(language, [tool.identity for tool in tools if tool]),
        "the framework": state.key_of([folder for folder in search if is_frozen(folder)]),
        "the flags": state.key_of(options.rest, graph.debug),
        "the macros": state.key_of(options.macros, module_macros),
        "the include folders": state.key_of(
            [(flag, is_frozen(folder) or folder) for flag, folder in options.folders]
        ),
        "the pch setting": state.key_of(umbrellas),
        "the processor": _processor() if any("=native" in flag for flag in raw) else "",
        **{name: ctx.env.get(name, "") for name in variables},
    }
    portable_key = state.key_of(settings)
    settings["Python"] = state.key_of(python_dirs)
    return Recipe(
        language=language,
        compiler=compiler,
        options=options,
        module_macros=module_macros,
        python_dirs=python_dirs,
        umbrellas=umbrellas,
        openmp=openmp,
        stand_in=stand_in,
        search=tuple(dict.fromkeys(search)),
        named_files=tuple(files_named(graph.root, options.rest)),
        settings=settings,
        key=state.key_of(settings),
        portable_key=portable_key,
    )


def frozen_prefixes(graph: Graph) -> tuple[str, ...]:
    return tuple(inside(graph.root, folder) + "/" for folder in graph.frozen_dirs)


@functools.cache
def _processor() -> str:
    text = Path("/proc/cpuinfo").read_text(errors="replace")
    return state.key_of(re.findall(r"^(?:flags|Features|model name).*", text, re.MULTILINE)[:2])
