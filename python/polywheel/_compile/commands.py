"""The compiler's arguments for a unit, for the build and for editors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from polywheel._base import files, process, state
from polywheel._base.context import Context
from polywheel._compile.model import Compiler, Graph
from polywheel._compile.options import inside
from polywheel._compile.recipes import Recipe, Unit

# clang refuses one attribute in libgomp's header, which is the runtime that the binary will use.
OMP_HEADER = '#define __malloc__(...)\n#include "{path}"\n#undef __malloc__\n'
_DEBUG_INFORMATION = re.compile(r"(^|[=, ])(-g(?!encode)|-G|-lineinfo|--(device-)?debug)")


class Commands:
    def __init__(self, ctx: Context, graph: Graph) -> None:
        self._ctx = ctx
        self._graph = graph
        self._known: dict[tuple[Recipe, str], list[str]] = {}

    def start(self, recipe: Recipe, compiler: Compiler | None = None) -> list[str]:
        """Return a compile's arguments, up to those that name its files."""
        compiler = compiler or recipe.compiler
        if (recipe, compiler.identity) not in self._known:
            self._known[recipe, compiler.identity] = [
                *compiler.argv,
                *recipe.options.rest,
                *recipe.options.macros.values(),
                *recipe.module_macros.values(),
                *self.folders(recipe, compiler),
                *self.fixed(recipe, compiler),
            ]
        return self._known[recipe, compiler.identity]

    def folders(self, recipe: Recipe, compiler: Compiler) -> list[str]:
        listed = [*recipe.options.folders, *(("-isystem", path) for path in recipe.python_dirs)]
        if recipe.openmp and compiler.family == "clang" and recipe.stand_in:
            listed.append(("-idirafter", self._omp_folder(recipe.stand_in)))
        return [word for pair in listed for word in pair]

    def fixed(self, recipe: Recipe, compiler: Compiler) -> list[str]:
        """Return the flags that polywheel needs itself."""
        flags = ["-fPIC", *(f"-ffile-prefix-map={old}={new}" for old, new in self._maps(recipe))]
        if compiler.family == "nvcc":
            # nvcc splits these at commas and hands them to a shell.
            plain = [flag for flag in flags if not re.search(r"[,\"$`\\]", flag)]
            return [f'-Xcompiler="{f}"' if re.search(r"[^\w/=.+-]", f) else f"-Xcompiler={f}"
                    for f in plain]  # fmt: skip
        if compiler.family == "gcc":
            # Otherwise gcc reports a header under its real path, and a moved link goes unseen.
            flags.append("-fno-canonical-system-headers")
        return [*flags, "-pipe"]

    def ending(self, unit: Unit, output: str) -> list[str]:
        """Return the arguments that name a unit's files."""
        source = unit.sources[-1]
        seeded = []
        if unit.recipe.compiler.family == "nvcc":
            seeded = self._repeatable(unit.recipe.compiler, source)
        elif unit.recipe.language == "hip":
            seeded = [f"-cuid={state.key_of(source, unit.recipe.module_macros)}"]
        elif any(flag.startswith("-flto") for flag in unit.recipe.options.rest):
            seeded = [f"-frandom-seed={state.key_of(source)}"]
        depfile = ["-MD", "-MT", "object", "-MF", f"{output}.d"]
        return [*seeded, *depfile, "-c", *inputs(unit), "-o", output]

    def _maps(self, recipe: Recipe) -> list[tuple[str, str]]:
        """Hide this machine's folders, except from a debugger. The last match wins."""
        graph = self._graph
        if graph.debug or graph.sanitize:
            return []
        maps = [(str(self._ctx.store), "store"), *((path, "python") for path in recipe.python_dirs)]
        if os.path.isabs(inside(graph.root, graph.work)):
            maps.append((str(graph.work), "build"))
        # Sources are named by relative path, so the root shows only in debug information. Leaving
        # it out elsewhere keeps commands alike between checkouts, for the compiler caches.
        rest = recipe.options.rest
        if any(map(_DEBUG_INFORMATION.search, rest)):
            maps.append((str(graph.root), "."))
        return sorted((pair for pair in maps if os.path.isabs(pair[0])), key=lambda m: len(m[0]))

    def _omp_folder(self, gnu: Compiler) -> str:
        folder = self._ctx.store / "headers" / f"omp-{gnu.identity}"
        found = [path for each in gnu.include_dirs if os.path.isfile(path := f"{each}/omp.h")]
        if found:
            files.write(folder / "omp.h", OMP_HEADER.format(path=found[0]))
        return str(folder)

    def _repeatable(self, nvcc: Compiler, source: str) -> list[str]:
        """Return the flags, of those that this nvcc has, that give the same bytes on each run."""

        def probe() -> list[str]:
            manual = process.capture(self._ctx, [*nvcc.argv, "--help"]).output
            trial = [*nvcc.argv, "--dryrun", "-c", "-x", "cu", os.devnull]
            steps = process.capture(self._ctx, trial, check=False).errors
            flags = ("--objdir-as-tempdir", "--frandom-seed", "--orig_src_path_name")
            return [flag for flag in flags if flag in manual + steps]

        known = state.cached_probe(self._ctx, list[str], ("repeatable", nvcc.identity), (), probe)
        plain = re.sub(r"[^\w/.+-]", "_", source, flags=re.ASCII)
        spelled = {
            "--objdir-as-tempdir": ["--objdir-as-tempdir"],
            "--frandom-seed": [f"--frandom-seed={int(state.key_of(source)[:7], 16)}"],
            "--orig_src_path_name": ["-Xcudafe", f"--orig_src_path_name={plain}"],
        }
        return [word for flag in known for word in spelled[flag]]

    def for_editors(self, units: Iterable[Unit]) -> list[dict[str, object]]:
        """Return compile_commands.json: one entry for each source, with no launcher or batch."""
        starts: dict[Recipe, list[str]] = {}
        entries: list[dict[str, object]] = []
        root = str(self._graph.root)
        for unit in units:
            if unit.recipe not in starts:
                starts[unit.recipe] = self._editor_start(unit.recipe)
            for source in unit.sources:
                arguments = [*starts[unit.recipe], "-c", source, "-o", unit.output]
                file = os.path.normpath(os.path.join(root, source))
                entries.append({"directory": root, "file": file, "arguments": arguments})
        return entries

    def _editor_start(self, recipe: Recipe) -> list[str]:
        compiler = recipe.compiler
        start: Sequence[str] = [*compiler.argv, *recipe.options.rest, "-fPIC"]
        if compiler.family == "nvcc":  # clangd knows none of nvcc's flags.
            homes = [path.partition("/bin/..")[0] for path in compiler.include_dirs[:1]]
            start = [
                *("clang++", "-xcuda", "--cuda-host-only", "-Wno-unknown-cuda-version"),
                *(f"--cuda-path={home}" for home in homes),
                *(f"-isystem{path}" for path in compiler.include_dirs),
                *(flag for flag in recipe.options.rest if flag.startswith(("-std=", "--std="))),
            ]
        macros = [*recipe.options.macros.values(), *recipe.module_macros.values()]
        return [*start, *macros, *self.folders(recipe, compiler)]


def inputs(unit: Unit) -> list[str]:
    """Name a unit's sources. A batch needs no file of its own: the others are included first."""
    return [*(word for path in unit.sources[:-1] for word in ("-include", path)), unit.sources[-1]]
