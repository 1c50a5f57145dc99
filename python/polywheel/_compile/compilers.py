"""Chooses the host compilers and the flags that every compile starts from."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, SdkError
from polywheel._base.flags import Flags
from polywheel._compile.identity import describe
from polywheel._compile.model import Compiler, Compilers

CACHES = ("ccache", "sccache")
_LAUNCHERS = (*CACHES, "distcc")
_C_NAMES = (("clang++", "clang"), ("g++", "gcc"), ("c++", "cc"), ("icpx", "icx"))
# CPython's releases spell the same wishes differently, which would keep them from sharing objects.
_WRAPPING = ("-fwrapv", "-fno-strict-overflow")
_NOT_INHERITED = re.compile(r"-g.*|-W(no-)?unused-result|-Wstrict-prototypes|-std=.*")


def identify(ctx: Context, argv: Sequence[str | Path], origin: str) -> Compiler:
    """Return a compiler's facts. `origin` is the variable or setting that named it."""
    words = [os.fspath(word) for word in argv]
    # The engine adds the launchers itself, so that it can set them up and do without them.
    while len(words) > 1 and os.path.basename(words[0]) in _LAUNCHERS:
        del words[0]
    program = _locate(ctx, words[0])
    if program is None:
        raise SdkError(
            f"the compiler {words[0]} (from {origin}) was not found",
            hint="install it, or set CXX and CC to compilers that exist",
        )
    return describe(ctx, (program, *words[1:]), origin)


def _locate(ctx: Context, name: str) -> str | None:
    """Find a program, looking past the links by which ccache poses as a compiler."""
    folders = [os.path.dirname(ctx.expand(name))] if "/" in name else []
    if not folders or _is_launcher(ctx.expand(name)):
        folders = ctx.env.get("PATH", os.defpath).split(os.pathsep)
    for folder in folders:
        path = os.path.abspath(os.path.join(folder, os.path.basename(name)))
        if os.path.isfile(path) and os.access(path, os.X_OK) and not _is_launcher(path):
            return path
    return None


def _is_launcher(path: str | Path) -> bool:
    return os.path.basename(os.path.realpath(path)) in _LAUNCHERS


def words_of(ctx: Context, name: str) -> tuple[str, ...]:
    """Return a variable split as a shell would split it."""
    return _split(ctx.value(name) or "", name)


def command_of(text: str, origin: str, folder: Path = Path()) -> tuple[str, ...]:
    """Return a program with its arguments. The path of a file needs no quotes."""
    return (text,) if os.path.isfile(folder / text) else _split(text, origin)


def _split(text: str, origin: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise ConfigError(
            f"{origin} cannot be split into words: {error}", hint="balance its quotes"
        ) from None


def host_compilers(ctx: Context, configured: str | None, clang_root: Path | None) -> Compilers:
    """Return CXX and CC, else the configured compiler and its C sibling, else c++ and cc."""
    if named := ctx.value("CXX"):
        cxx = identify(ctx, command_of(named, "CXX"), "CXX")
    elif clang_root:
        argv = [str(clang_root / "bin" / "clang++"), *system_library_flags(ctx)]
        cxx = identify(ctx, argv, "compiler = clang")
    elif configured:
        name, *arguments = command_of(configured, "the compiler setting")
        name = {"gcc": "g++", "clang": "clang++"}.get(name, name)
        cxx = identify(ctx, [name, *arguments], "the compiler setting")
    else:
        found = next(filter(ctx.which, ("c++", "g++", "clang++")), "c++")
        cxx = identify(ctx, [found], "PATH")
    named = ctx.value("CC")
    c = identify(ctx, command_of(named, "CC"), "CC") if named else _c_sibling(ctx, cxx)
    if "clang" in (c.family, cxx.family) and ctx.which("g++"):
        gnu = identify(ctx, ["g++"], "PATH")
        return Compilers(c, cxx, gnu=(_c_sibling(ctx, gnu), gnu))
    return Compilers(c, cxx)


def _c_sibling(ctx: Context, cxx: Compiler) -> Compiler:
    folder, name = os.path.split(cxx.argv[0])
    for plus, plain in _C_NAMES:
        sibling = os.path.join(folder, name.replace(plus, plain))
        if plus in name and os.access(sibling, os.X_OK):
            shared = [word for word in cxx.argv[1:] if not word.startswith("-std")]
            return identify(ctx, [sibling, *shared], "the C++ compiler's folder")
    return identify(ctx, [next(filter(ctx.which, ("cc", "gcc", "clang")), "cc")], "PATH")


def system_library_flags(ctx: Context) -> list[str]:
    """Aim a fetched clang at g++'s libstdc++, so that its wheels run wherever g++'s do."""
    if not ctx.which("g++"):
        raise SdkError(
            'compiler = "clang" builds against the libstdc++ of g++, which was not found',
            hint="install g++, or set CXX to a clang++ that has a C++ library of its own",
        )
    gnu = identify(ctx, ["g++"], "PATH")
    return [
        "--no-default-config",
        f"--target={_ask(ctx, gnu, '-dumpmachine')}",
        f"--gcc-install-dir={os.path.dirname(_ask(ctx, gnu, '-print-libgcc-file-name'))}",
    ]


def _ask(ctx: Context, compiler: Compiler, flag: str) -> str:
    def probe() -> str:
        return process.capture(ctx, [*compiler.argv, flag]).output.strip()

    return state.cached_probe(ctx, str, (compiler, flag), (), probe)


def default_flags(
    ctx: Context, python_cflags: Sequence[str], debug: bool, sanitize: str | None
) -> Flags:
    """Return CPython's flags less `-g`, or those of a debug or sanitized build."""
    host = ["-fwrapv"] if set(_WRAPPING) & set(python_cflags) else []
    host += [f for f in python_cflags if f not in _WRAPPING and not _NOT_INHERITED.fullmatch(f)]
    device = ["-O3"]
    if debug or sanitize:
        host = [flag for flag in host if not re.fullmatch(r"-O.*|-DNDEBUG|.*_FORTIFY_.*", flag)]
        device = ["-g", "-O0"]
        host += device
    checks = (f"-fsanitize={sanitize}", "-fno-omit-frame-pointer") if sanitize else ()
    macros = [flag for flag in host if re.fullmatch(r"-D.+", flag)]
    host = [flag for flag in host if flag not in macros]
    return Flags(
        inherited_defines=tuple(flag[2:] for flag in macros),
        c_flags=(*host, *checks),
        cxx_flags=(*host, *checks),
        cuda_flags=(*device, *(f"-Xcompiler={flag}" for flag in checks)),
        hip_flags=(*device, *(word for flag in checks for word in ("-Xarch_host", flag))),
        link_flags=("-pthread", *checks[:1]),
    )


def environment_flags(ctx: Context) -> Flags:
    """Return what CPPFLAGS, CFLAGS, CXXFLAGS and LDFLAGS add."""
    both = words_of(ctx, "CPPFLAGS")
    c_flags = words_of(ctx, "CFLAGS")
    # torch's builder gives CFLAGS to C++ too, and install instructions rely on that.
    for_cxx = [flag for flag in c_flags if not re.fullmatch(r"-std=[^+]*", flag)]
    flags = Flags(
        c_flags=both + c_flags,
        cxx_flags=(*both, *for_cxx, *words_of(ctx, "CXXFLAGS")),
        link_flags=words_of(ctx, "LDFLAGS"),
    )
    # Instrumented objects need their runtime, and so the same flag at the link.
    wanted = re.compile(r"-fsanitize=.*|--coverage|-fprofile-(arcs|generate.*)|-flto.*").fullmatch
    return replace(flags, link_flags=(*filter(wanted, flags.cxx_flags), *flags.link_flags))


def sanitizer_runtime(ctx: Context, compilers: Compilers) -> tuple[Path, ...]:
    """Return the libraries to preload into a Python that imports a sanitized extension."""
    cxx = compilers.cxx
    names = ["libasan.so"]
    if cxx.family == "clang":
        names = ["libclang_rt.asan.so", f"libclang_rt.asan-{os.uname().machine}.so"]
    # ASan can only wrap C++ exceptions if their library is loaded when it starts.
    *runtimes, library = (
        Path(process.capture(ctx, [*cxx.argv, f"-print-file-name={name}"]).output.strip())
        for name in (*names, "libstdc++.so")
    )
    found = [path for path in runtimes if path.is_absolute()]
    if not found:
        raise SdkError(
            f"{cxx.argv[0]} has no AddressSanitizer runtime ({names[0]})",
            hint="install it (libasan or compiler-rt), or build with CXX=g++",
        )
    return tuple(path.resolve() for path in (found[0], library) if path.is_absolute())
