"""Turns a setuptools extension into the engine's terms, as torch's builder would compile it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from polywheel._base import globs
from polywheel._base.context import Context
from polywheel._base.flags import Flags
from polywheel._compile.compilers import default_flags, environment_flags
from polywheel._compile.facts import SHARED_LIBRARY
from polywheel._compile.model import Binary
from polywheel._compile.options import inside
from polywheel._compile.recipes import arch_flags
from polywheel._config.model import ExtensionTable
from polywheel._frameworks.flags import contribution
from polywheel._frameworks.model import Framework
from polywheel._fronts.dropin.extensions import NEEDS_TOOLKIT
from polywheel._fronts.dropin.handover import MODULE, configured, options_in, usual_options
from polywheel._plan.model import Target

DEVICE_SUFFIXES = (".cu", ".hip")
_SYSTEM_HEADERS = "/usr/include"


def needs_toolkit(extension: Any) -> bool:
    on_device = any(os.fspath(source).endswith(DEVICE_SUFFIXES) for source in extension.sources)
    return on_device or getattr(extension, NEEDS_TOOLKIT, False)


def names_its_archs(extension: Any) -> bool:
    return bool(arch_flags(_arguments(extension, "nvcc")))


def relative(root: Path, paths: Iterable[Any]) -> tuple[str, ...]:
    return tuple(inside(root, path) for path in paths)


def binary_of(ctx: Context, target: Target, command: Any, extension: Any) -> Binary:
    root, torch, python = target.project.root, target.framework, target.cell.python
    name = command.get_ext_fullname(extension.name)
    sources = tuple(sorted(set(relative(root, extension.sources))))
    own = _own_flags(root, command, extension)
    binary = Binary(
        name=name,
        output=target.work / "lib" / command.get_ext_filename(name),
        sources=sources,
        flags=Flags(),
        module_defines=(f"TORCH_EXTENSION_NAME={name.rpartition('.')[2]}",),
        python_include_dirs=python.include_dirs,
        rpaths=(*map(str, extension.runtime_library_dirs), *command.compiler.runtime_library_dirs),
        links_as_cxx=extension.language == "c++",
        device_link_flags=_arguments(extension, "nvcc_dlink"),
    )

    flags = _inherited(ctx, target, command)
    provided = {*python.include_dirs, _SYSTEM_HEADERS, *_unused_venv_headers()}
    if torch:
        added, umbrellas = _from_torch(ctx, torch, name, own)
        installed = {os.path.realpath(torch.root / "include" / part) for part in _parts(torch)}
        if installed & set(map(os.path.realpath, own.include_dirs)):
            provided |= installed
            binary = replace(binary, precompile=umbrellas)
        else:
            added = replace(added, system_include_dirs=())
        flags += added
    provided = set(map(os.path.realpath, provided))
    kept = tuple(folder for folder in own.include_dirs if os.path.realpath(folder) not in provided)
    own = replace(own, include_dirs=kept)
    if needs_toolkit(extension):
        flags += target.backend.flags
        # The backend links the runtime in the form that its toolkit has.
        own = replace(own, libraries=tuple(one for one in own.libraries if one != "cudart"))
    if extension.py_limited_api and not any("Py_LIMITED_API" in one for one in own.cxx_flags):
        flags += Flags(defines=(f"Py_LIMITED_API={_limited_api(torch)}",))

    objects = [*map(os.fspath, extension.extra_objects), *command.compiler.objects]
    if any(item.startswith("-") or SHARED_LIBRARY.search(item) for item in objects):
        # Flags such as --whole-archive hide among them, and a shared library that has no SONAME
        # is found by this path at run time. The libraries that they call must come after them.
        own = Flags(link_flags=(*objects, *(f"-l{name}" for name in own.libraries))) + own
    else:
        binary = replace(binary, link_inputs=tuple(root / item for item in objects))
    return replace(binary, flags=_with_c(flags + own, own, command, extension))


def _arguments(extension: Any, compiler: str) -> tuple[str, ...]:
    given = extension.extra_compile_args or ()
    if not isinstance(given, dict):
        given = {"cxx": given, "nvcc": given}
    flags = map(str, given.get(compiler) or ())
    # torch's own definition of the module's name wins over the project's.
    return tuple(flag for flag in flags if flag and not flag.startswith("-DTORCH_EXTENSION_NAME="))


def _own_flags(root: Path, command: Any, extension: Any) -> Flags:
    """The compiler object holds what came from the command line, setup.cfg or a subclass."""
    compiler = command.compiler
    undefined = ((name,) for name in extension.undef_macros)
    macros = {m[0]: m[1:] for m in (*compiler.macros, *extension.define_macros, *undefined)}
    defines = tuple(
        name if value[0] is None else f"{name}={value[0]}"
        for name, value in macros.items()
        if value
    )
    undefines = tuple(name for name, value in macros.items() if not value)
    device = _arguments(extension, "nvcc")
    return Flags(
        include_dirs=relative(root, (*extension.include_dirs, *compiler.include_dirs)),
        defines=defines,
        undefines=undefines,
        # Repeated here, they override CPython's and the caller's flags, as they do in setuptools.
        cxx_flags=(
            *(f"-D{text}" for text in defines),
            *(f"-U{name}" for name in undefines),
            *_arguments(extension, "cxx"),
        ),
        cuda_flags=device,
        hip_flags=tuple(re.sub(r"^(-(?!I)[^=]*?)CUDA", r"\1HIP", flag) for flag in device),
        library_dirs=relative(root, (*extension.library_dirs, *compiler.library_dirs)),
        libraries=(*command.get_libraries(extension), *compiler.libraries),
        link_flags=tuple(map(str, extension.extra_link_args or ())),
    )


def _inherited(ctx: Context, target: Target, command: Any) -> Flags:
    """Return CPython's flags and the caller's, with a subclass's edits to the compiler's."""
    usual, compiling = usual_options(ctx.env), command.compiler.compiler_so[1:]

    def added(name: str) -> tuple[str, ...]:
        options = options_in(getattr(command.compiler, name, [])[1:])
        return tuple(word for option in options if option not in usual for word in option)

    def edited(name: str) -> tuple[str, ...]:
        plain, for_cxx = added(name), added(f"{name}_cxx")
        return (*plain, *(for_cxx if for_cxx != plain else ()))

    cpython = [f for f in target.cell.python.cflags if f in compiling or ctx.value("CFLAGS")]
    debug = ("-g",) if command.debug else ()
    edits = Flags(
        c_flags=(*added("compiler_so"), *debug),
        cxx_flags=(*edited("compiler_so"), *debug),
        cuda_flags=debug,
        hip_flags=debug,
        # CPython's library folders hold a conda environment's libraries. Its run path is left out.
        link_flags=(
            *(flag for flag in configured("LDSHARED") if flag.startswith("-L")),
            *edited("linker_so"),
        ),
    )
    return default_flags(ctx, cpython, False, None) + environment_flags(ctx) + edits


def _from_torch(
    ctx: Context, torch: Framework, name: str, own: Flags
) -> tuple[Flags, tuple[str, ...]]:
    """Return torch's macros, standard and headers. The extension names its libraries itself."""

    def choices(flags: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(flag for flag in flags if "TORCH_TARGET_VERSION" not in flag)

    table = ExtensionTable(
        cxx_flags=choices(own.cxx_flags),
        cuda_flags=choices(own.cuda_flags),
        hip_flags=choices(own.hip_flags),
    )
    added = contribution(ctx, torch, name, table, "hip" if torch.flavour == "rocm" else None)
    flags = replace(added.flags, libraries=(), library_dirs=())
    # Projects edit or replace this list, to get the half-precision operators back.
    if (common := _module_setting("COMMON_NVCC_FLAGS")) is not None:
        standard = tuple(flag for flag in flags.cuda_flags if flag.startswith("-std"))
        flags = replace(flags, cuda_flags=(*standard, *common))
    return flags, added.precompile


def _module_setting(name: str) -> Any:
    """Return a global of polywheel's module or of torch's, without importing either."""
    modules = filter(None, map(sys.modules.get, ("polywheel.cpp_extension", MODULE)))
    return next((vars(module)[name] for module in modules if name in vars(module)), None)


def _parts(torch: Framework) -> list[str]:
    return [os.path.relpath(folder, torch.include_dirs[0]) for folder in torch.include_dirs]


def _unused_venv_headers() -> list[str]:
    """setuptools always adds this folder, whose name would tie objects to one environment."""
    folder = os.path.join(sys.exec_prefix, "include")
    return [] if os.path.isdir(folder) and any(globs.walk(folder)) else [folder]


def _limited_api(torch: Framework | None) -> str:
    """Return the oldest Python that this torch supports, which is what its builder asks for."""
    if chosen := _module_setting("min_supported_cpython"):
        return str(chosen)
    code = (torch.root / "utils/cpp_extension.py").read_text("utf-8") if torch else ""
    found = re.search(r"^min_supported_cpython\W+(0x\w+)", code, re.MULTILINE)
    return found[1] if found else "0x030A0000"


def _with_c(flags: Flags, own: Flags, command: Any, extension: Any) -> Flags:
    """torch's ninja build gives `.c` files to the C++ compiler, and their callers rely on it."""
    only_c = all(os.fspath(source).endswith(".c") for source in extension.sources)
    if command.use_ninja and (extension.language == "c++" or not only_c):
        return replace(flags, c_flags=("-x", "c++", *flags.cxx_flags))
    for_c = (flag for flag in own.cxx_flags if not re.match(r"-std=.*\+\+", flag))
    return flags + Flags(c_flags=tuple(for_c))
