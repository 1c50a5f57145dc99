"""Asks a compiler what it is, and notices when the answer may have changed."""

from __future__ import annotations

import os
import re
import shlex

from msgspec import Struct

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import CommandError, SdkError
from polywheel._base.freshness import sha256
from polywheel._compile.model import Compiler

SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_LARGEST_HASHED = 48 << 20


class _Answer(Struct, frozen=True):
    family: str
    version: str
    identity: str
    include_dirs: tuple[str, ...]
    library_dirs: tuple[str, ...]
    parts: tuple[str, ...]
    """The programs that do the work behind the one that is called."""


def describe(ctx: Context, argv: tuple[str, ...], origin: str) -> Compiler:
    """Return the facts of a compiler whose program is given by absolute path."""
    programs: list[str] = []
    names = {"GCC_EXEC_PREFIX", "COMPILER_PATH"}
    _unwrap(ctx, argv[0], programs, names)
    programs += filter(os.path.isfile, argv[1:])
    question = ("compiler", argv, {name: ctx.env.get(name) for name in names})
    probed: list[_Answer] = []

    def probe() -> _Answer:
        if not probed:
            probed.append(_probe(ctx, argv, origin, programs))
        return probed[0]

    # Only an answer says which programs lie behind the driver, so those are watched second.
    parts = state.cached_probe(ctx, _Answer, question, programs, probe).parts
    found = state.cached_probe(ctx, _Answer, (question, parts), [*programs, *parts], probe)
    return Compiler(
        argv, found.family, found.version, found.identity, found.include_dirs, found.library_dirs
    )


def _unwrap(ctx: Context, program: str, programs: list[str], variables: set[str]) -> None:
    """Collect a program and, if it is a script, the programs and variables that it names."""
    if program in programs:
        return
    programs.append(program)
    with open(program, "rb") as file:
        if file.read(2) != b"#!":
            return
        text = os.fsdecode(file.read(1 << 16)).partition("\n")[2]
    variables.update(re.findall(r"\$\{?([A-Za-z]\w*)", text))
    beside = re.findall(r"[)}\w]\"?/([\w.+-]+)", text)
    named = [
        *re.findall(r"(?<![\w)}])/[\w.+/-]+", text),
        *(os.path.join(os.path.dirname(program), name) for name in beside),
        *(ctx.which(name) for name in re.findall(r"\bexec\s+([\w.+-]+)\s", text)),
    ]
    for path in named:
        if path and os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK):
            _unwrap(ctx, str(path), programs, variables)


def _probe(ctx: Context, argv: tuple[str, ...], origin: str, programs: list[str]) -> _Answer:
    env = {name: text for name, text in ctx.env.items() if name not in SEARCH_VARIABLES}
    hint = f"set {origin} to a working gcc, clang or nvcc" if origin.isupper() else ""

    def ask(*args: str, check: bool = True) -> process.Finished:
        what = f"the compiler {shlex.join(argv)} (from {origin})"
        return process.capture(
            ctx, [*argv, *args], env=env | {"LC_ALL": "C"}, what=what, hint=hint, check=check
        )

    banner = ask("--version").output
    release = re.search(r"Cuda compilation tools, release [\d.]+, V([\d.]+)", banner)
    if release:
        steps = ask("--dryrun", "-c", "-x", "cu", os.devnull, check=False).errors
        places = dict(re.findall(r"^#\$ (\w+)=(.*?)\s*$", steps, re.MULTILINE))
        here = places.get("_HERE_", "")
        parts = [f"{here}/nvcc", f"{here}/ptxas", f"{places.get('CICC_PATH', '')}/cicc"]
        includes = tuple(re.findall(r'"-I([^"]+)"', places.get("INCLUDES", "")))
        identity = _identity(argv, banner, [*programs, *parts])
        return _Answer("nvcc", release[1], identity, includes, (), tuple(parts))

    try:
        shown = ask("-E", "-dM", "-v", "-x", "c++", os.devnull)
    except CommandError:  # A C compiler may be installed without its C++ half.
        shown = ask("-E", "-dM", "-v", "-x", "c", os.devnull)
    macros = dict(re.findall(r"^#define (\w+) (.*)$", shown.output, re.MULTILINE))
    if "__clang__" in macros:
        family, fields = "clang", ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
        parts = re.findall(r'^ "([^"]+)" -cc1', shown.errors, re.MULTILINE)
    elif "__GNUC__" in macros:
        family, fields = "gcc", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
        parts = [ask(f"-print-prog-name={name}").output.strip() for name in ("cc1", "cc1plus")]
    else:
        raise SdkError(f"{argv[0]} (from {origin}) is not gcc, clang or nvcc", hint=hint)
    parts += [ask(f"-print-prog-name={name}").output.strip() for name in ("as", "ld")]
    parts = [str(path) for path in map(ctx.which, parts) if path]
    search = shown.errors.partition("<...> search starts here:")[2].partition("End of search")[0]
    libraries = ask("-print-search-dirs").output.partition("libraries: =")[2].strip()
    return _Answer(
        family,
        ".".join(macros[field] for field in fields),
        _identity(argv, macros, [*programs, *parts]),
        tuple(line.strip() for line in search.strip().splitlines()),
        tuple(dict.fromkeys(os.path.realpath(path) for path in libraries.split(":") if path)),
        tuple(parts),
    )


def _identity(argv: tuple[str, ...], answer: object, programs: list[str]) -> str:
    """Name a compiler by content, so that `c++` and `/usr/bin/g++` are the same one."""
    sizes = {path: os.path.getsize(path) for path in programs if os.path.isfile(path)}
    contents = {
        sha256(path) if size < _LARGEST_HASHED else str(size) for path, size in sizes.items()
    }
    return state.key_of(argv[1:], answer, sorted(contents))
