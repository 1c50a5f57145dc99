"""Runs a compiler with flags such as `--version`, so that a driver can recognise it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from polywheel._base import process, state
from polywheel._base.context import Context
from polywheel._base.errors import CommandError
from polywheel._base.freshness import sha256
from polywheel._compile.model import Compiler

# These are unset for a probe, or the compiler would report their folders as built in. The engine
# tracks them separately.
_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
# A larger program is identified by its size instead of its digest.
_LARGEST_HASHED = 48 << 20
# How many bytes of a wrapper script are searched for the programs that it runs.
_LONGEST_SCRIPT = 1 << 16


class ProbeResult(Struct, frozen=True):
    """What a driver found out about its compiler."""

    compiler: Compiler
    helpers: tuple[str, ...]
    """The programs that the compiler runs, such as the assembler."""


class Probe:
    """Examines one compiler command. Outputs that several drivers need are cached.

    `origin` says, for errors, where the command came from: `CXX` or `the compiler setting`.
    """

    def __init__(self, ctx: Context, argv: tuple[str, ...], origin: str) -> None:
        self._ctx = ctx
        self._origin = origin
        self.argv = argv
        self.programs: list[str] = []
        """The program, those that it wraps if it is a script, and files among its arguments."""
        self.variables = {"GCC_EXEC_PREFIX", "COMPILER_PATH"}
        """The variables that can change which programs the compiler runs."""
        self._add_program(argv[0])
        self.programs += filter(os.path.isfile, argv[1:])

    @property
    def hint(self) -> str:
        """The hint for a program that is not a working compiler, if a variable named it."""
        if self._origin.isupper():  # Only the names of variables, such as CXX, are upper case.
            return f"set {self._origin} to a working gcc, clang or nvcc"
        return ""

    def ask(self, *arguments: str, check: bool = True) -> process.Finished:
        """Run the compiler, in English and without the user's search paths."""
        env = {**self._ctx.env, "LC_ALL": "C"}
        for name in _SEARCH_VARIABLES:
            env.pop(name, None)
        what = f"the compiler {shlex.join(self.argv)} (from {self._origin})"
        return process.capture(
            self._ctx, [*self.argv, *arguments], env=env, what=what, hint=self.hint, check=check
        )

    @cached_property
    def banner(self) -> str:
        """The output of `--version`."""
        return self.ask("--version").output

    @cached_property
    def empty_compile(self) -> process.Finished:
        """A verbose run on an empty file, which shows the predefined macros and the search path."""
        try:
            return self.ask("-E", "-dM", "-v", "-x", "c++", os.devnull)
        except CommandError:  # A C compiler may be installed without its C++ half.
            return self.ask("-E", "-dM", "-v", "-x", "c", os.devnull)

    @cached_property
    def macros(self) -> dict[str, str]:
        """The predefined macros, with their values."""
        return dict(re.findall(r"^#define (\w+) (.*)$", self.empty_compile.output, re.MULTILINE))

    def program_path(self, name: str) -> str:
        """Return the path or bare name by which the compiler would run a helper program."""
        return self.ask(f"-print-prog-name={name}").output.strip()

    def host_result(
        self, family: str, version_macros: Sequence[str], front_ends: Sequence[str]
    ) -> ProbeResult:
        """Describe a compiler that supports gcc's `-print-prog-name` and `-print-search-dirs`.

        `version_macros` name the parts of its version, the major first. `front_ends` are the
        programs that it runs to do the compiling, such as `cc1plus`.
        """
        helpers = []
        for name in (*front_ends, self.program_path("as"), self.program_path("ld")):
            path = self._ctx.which(name)
            if path:
                helpers.append(str(path))

        listing = self.empty_compile.errors.partition("<...> search starts here:")[2]
        include_dirs = listing.partition("End of search")[0].strip().splitlines()
        search_dirs = self.ask("-print-search-dirs").output
        libraries = search_dirs.partition("libraries: =")[2].strip()
        library_dirs = [os.path.realpath(folder) for folder in libraries.split(":") if folder]
        compiler = Compiler(
            argv=self.argv,
            family=family,
            version=".".join(self.macros[name] for name in version_macros),
            identity=self.identity(self.macros, helpers),
            include_dirs=tuple(map(str.strip, include_dirs)),
            library_dirs=tuple(dict.fromkeys(library_dirs)),
        )
        return ProbeResult(compiler=compiler, helpers=tuple(helpers))

    def identity(self, answer: object, helpers: Sequence[str]) -> str:
        """Return a key from the compiler's content, so `c++` and `/usr/bin/g++` get the same key.

        `answer` is what the compiler printed about itself: its banner or its predefined macros.
        """
        contents = set()
        for path in filter(os.path.isfile, (*self.programs, *helpers)):
            size = os.path.getsize(path)
            if size < _LARGEST_HASHED:
                contents.add(sha256(path))
            else:
                contents.add(str(size))
        return state.key_of(self.argv[1:], answer, sorted(contents))

    def _add_program(self, program: str) -> None:
        """Note a program and, if it is a wrapper script, the programs and variables it names."""
        if program in self.programs:
            return
        self.programs.append(program)
        with open(program, "rb") as file:
            if file.read(2) != b"#!":
                return
            script = os.fsdecode(file.read(_LONGEST_SCRIPT)).partition("\n")[2]
        self.variables.update(re.findall(r"\$\{?([A-Za-z]\w*)", script))

        # Absolute paths, such as /usr/bin/g++.
        candidates = re.findall(r"(?<![\w)}])/[\w.+/-]+", script)
        # A name after a computed folder, as in "$(dirname "$0")"/g++, is looked up next to the
        # script.
        for name in re.findall(r"[)}\w]\"?/([\w.+-]+)", script):
            candidates.append(os.path.join(os.path.dirname(program), name))
        # A bare name after `exec` is looked up on PATH.
        for name in re.findall(r"\bexec\s+([\w.+-]+)\s", script):
            candidates.append(self._ctx.which(name))
        for path in candidates:
            if path and os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK):
                self._add_program(str(path))
