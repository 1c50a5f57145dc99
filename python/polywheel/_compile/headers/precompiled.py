"""Chooses a precompiled header for each source that can have one.

The candidates are *umbrella* headers, such as `torch/extension.h`. `prelude` explains when a source
may use one.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct

from polywheel._base import files, process, state, store
from polywheel._base.context import Context
from polywheel._compile.commands.arguments import Arguments, depfile_flags, inputs
from polywheel._compile.commands.flags import files_named, project_path
from polywheel._compile.commands.recipes import PROCESSOR_SETTING, Recipe, framework_prefixes
from polywheel._compile.commands.units import Unit
from polywheel._compile.dependencies.build_log import BuildLog, Job
from polywheel._compile.dependencies.depfiles import take_depfile
from polywheel._compile.dependencies.header_tracker import HeaderTracker
from polywheel._compile.dependencies.reader import CONTENT
from polywheel._compile.drivers.base import Driver
from polywheel._compile.headers import prelude, size_cap
from polywheel._compile.model import Graph

# The one-line header that includes the umbrella, and that is what the compiler precompiles.
_WRAPPER = "polywheel-pch.h"
# Matches warning flags, which do not affect a precompiled header. -W[no-]deprecated is excluded
# because it controls the macro __DEPRECATED. -Wp, -Wa and -Wl are not warning flags.
_ONLY_WARNS = re.compile(r"-w|-W(?![pal],)(?!(no-)?deprecated$).*")
_REFUSALS_SHOWN = 3


class Precompiled(Struct, frozen=True, eq=False):
    """A precompiled header in the store, which may not be built yet."""

    header: str
    """The umbrella header, as an include line spells it."""
    folder: Path
    """The store entry, named by a key of everything that affects the precompiled header."""
    driver: Driver
    argv: tuple[str, ...]
    """The command that builds the precompiled header, without `-o`."""
    dependencies: dict[str, str]
    """The umbrella's dependencies and their values, which the depfile of a compile omits."""
    umbrella: prelude.Umbrella

    @property
    def binary(self) -> Path:
        """The file that the compiler makes."""
        return self.folder / f"{_WRAPPER}.{self.driver.pch_suffix}"

    @property
    def is_required(self) -> bool:
        """Whether a compile that uses `self.flags` fails without the binary."""
        return self.driver.pch_is_required

    @property
    def flags(self) -> list[str]:
        """The flags that make a compile use it."""
        return self.driver.pch_use_flags(self.folder / _WRAPPER, self.binary)


class _Refusal(Struct, frozen=True):
    """Why a source that includes an umbrella header cannot use its precompiled form."""

    reason: str


class _UmbrellaScan(Struct, frozen=True):
    """What the preprocessor found in an umbrella header, with one recipe's flags."""

    files: list[str]
    """Every file that it read."""
    defines: list[str]
    """The names of the macros that are defined at its end."""


class PrecompiledChooser:
    """Chooses precompiled headers. Their store entries stay locked until `in_use` closes."""

    def __init__(
        self,
        ctx: Context,
        graph: Graph,
        log: BuildLog,
        headers: HeaderTracker,
        in_use: contextlib.ExitStack,
    ) -> None:
        self._ctx = ctx
        self._graph = graph
        self._log = log
        self._headers = headers
        self._in_use = in_use
        self._arguments = Arguments(ctx, graph)
        self._stub_folders: dict[tuple[str, ...], Path] = {}
        # Sources are preprocessed in threads. The lock guards `_by_key` and the build log.
        self._lock = threading.Lock()
        self._by_key: dict[str, Precompiled | _Refusal] = {}

    def choose(self, units: Sequence[Unit], jobs: int) -> dict[str, Precompiled]:
        """Return the precompiled headers by object path. Each choice depends on one unit only.

        `jobs` is how many sources are preprocessed at once.
        """
        for umbrellas in {unit.recipe.umbrellas for unit in units}:
            self._stub_folders[umbrellas] = self._write_stubs(umbrellas)
        pool = ThreadPoolExecutor(jobs)
        try:
            choices = list(pool.map(self._choose_for, units))
        finally:
            pool.shutdown(cancel_futures=True)

        chosen = {}
        refusals = []
        for unit, choice in zip(units, choices, strict=True):
            if isinstance(choice, Precompiled):
                chosen[unit.output] = choice
            elif choice is not None:
                refusals.append(f"{unit.label}: {choice.reason}")
        if len(refusals) > _REFUSALS_SHOWN:
            refusals[_REFUSALS_SHOWN:] = [f"{len(refusals) - _REFUSALS_SHOWN} more sources"]
        for refusal in refusals:
            self._ctx.report.note(f"no precompiled header for {refusal}")
        return chosen

    def _write_stubs(self, umbrellas: tuple[str, ...]) -> Path:
        """Return an include folder in which each umbrella header holds only `prelude.marker`."""
        folder = self._store_entry(f"stubs-{state.key_of(umbrellas)}")
        for header in umbrellas:
            files.write(folder / header, prelude.marker(header))
        return folder

    def _choose_for(self, unit: Unit) -> Precompiled | _Refusal | None:
        """Return the largest umbrella that a source includes and can safely read before all else.

        Return a `_Refusal` if no included umbrella is usable, or None if the source includes none.
        """
        recipe = unit.recipe
        stubs = self._stub_folders[recipe.umbrellas]
        arguments = self._arguments.for_recipe(recipe, recipe.driver)
        # Errors are ignored: code after a marker may fail without the real header, and only the
        # text before the marker is used.
        # The stubs come first, to shadow the real umbrellas. -dD keeps the #define lines.
        argv = [*recipe.compiler.argv, f"-I{stubs}", *arguments, "-dD", *inputs(unit)]
        preprocessed = self._preprocess(argv).output
        trusted_folders = [f"{folder}/" for folder in (stubs, *recipe.python_dirs)]
        trusted = (*framework_prefixes(self._graph), *trusted_folders)

        refusal = None
        for header in recipe.umbrellas:
            before, reached, _ = preprocessed.partition(prelude.marker(header))
            if not reached:
                continue
            with self._lock:
                pch = self._precompiled(recipe, header)
            if isinstance(pch, _Refusal):
                return pch
            obstacle = prelude.obstacle(before, pch.umbrella, trusted, self._log.reader.read_text)
            if obstacle is None:
                return pch
            refusal = _Refusal(obstacle)
        return refusal

    def _precompiled(self, recipe: Recipe, header: str) -> Precompiled | _Refusal:
        """Return an umbrella's precompiled form for a recipe. Recipes that are alike share one."""
        argv = self._command(recipe, list(recipe.flags.macros.values()))
        key = state.key_of(_compiler_and_processor(recipe), header, argv, recipe.search_path)
        if key not in self._by_key:
            scanned = self._scan(recipe, header, argv, key)
            if isinstance(scanned, _Refusal):
                self._by_key[key] = scanned
            else:
                scan, values = scanned
                self._by_key[key] = self._prepare(recipe, header, scan, values)
        return self._by_key[key]

    def _command(self, recipe: Recipe, macros: Sequence[str]) -> list[str]:
        """Return the command that reads an umbrella header with these macro flags."""
        return [
            *recipe.compiler.argv,
            *_header_flags(recipe),
            *self._arguments.fixed_flags(recipe, recipe.driver),
            *macros,
            *self._arguments.include_flags(recipe, recipe.driver),
        ]

    def _scan(
        self, recipe: Recipe, header: str, argv: list[str], key: str
    ) -> tuple[_UmbrellaScan, dict[str, str]] | _Refusal:
        """Preprocess an umbrella header, and return `(scan, dependency_values)` or a `_Refusal`.

        The preprocessor runs only if the build log has no fresh scan under this key.
        """
        result_file = self._graph.work / "header-scans" / f"{key}.json"
        output = project_path(self._graph.root, result_file)
        values = self._log.fresh_scan(output)
        if values is not None:
            return state.from_json(result_file.read_bytes(), _UmbrellaScan), values

        source = result_file.with_suffix(".h")
        depfile = result_file.with_suffix(".d")
        files.write(source, f"#include <{header}>\n")
        # -dM prints only the macros that are defined at the end.
        run = self._preprocess(
            [*argv, "-dM", *depfile_flags(str(depfile)), "-x", "c++", str(source)]
        )
        source.unlink()
        if run.code:
            errors = [line for line in run.errors.splitlines() if "error" in line]
            first_error = errors[0] if errors else ""
            return _Refusal(f"{header} cannot be read first: {first_error}")

        paths = [path for path in take_depfile(depfile) if os.path.basename(path) != source.name]
        defines = re.findall(r"^#define (\w+)", run.output, re.MULTILINE)
        scan = _UmbrellaScan(files=paths, defines=defines)
        values = {}
        for dependency in self._headers.dependencies(recipe, (), paths):
            values[dependency] = self._log.reader.value(dependency)
        state.save(result_file, scan)
        self._log.record_scan(output, Job(label=header, key=recipe.key), values)
        return scan, values

    def _prepare(
        self, recipe: Recipe, header: str, scan: _UmbrellaScan, values: dict[str, str]
    ) -> Precompiled | _Refusal:
        """Create the store entry for a scanned umbrella, with every file except the binary."""
        graph = self._graph
        framework = framework_prefixes(graph)
        for path in scan.files:
            # A relative path is a project file, which must not go into a header that other projects
            # share.
            if not path.startswith(("/", *framework)):
                return _Refusal(f"{header} reads the project's {path}")

        flags = _header_flags(recipe)
        contents = [(path, values.get(CONTENT + path)) for path in scan.files]
        for path in files_named(graph.root, flags):
            contents.append((path, self._log.reader.value(CONTENT + path)))
        umbrella = prelude.Umbrella(
            files=set(scan.files),
            defines=set(scan.defines),
            vocabulary=self._vocabulary(state.key_of(contents), scan.files),
            builtin_dirs=recipe.compiler.include_dirs,
        )
        # Pass only the macros that the headers mention, so that other projects can share the entry.
        macros = [flag for name, flag in recipe.flags.macros.items() if umbrella.mentions(name)]
        mode = (graph.debug, graph.sanitize)
        key = state.key_of(_compiler_and_processor(recipe), header, flags, macros, contents, mode)
        folder = self._store_entry(key)
        files.write(folder / _WRAPPER, f"#include <{header}>\n")

        argv = [*self._command(recipe, macros), "-w", "-x", "c++-header", str(folder / _WRAPPER)]
        pch = Precompiled(
            header=header,
            folder=folder,
            driver=recipe.driver,
            argv=(*argv, *recipe.driver.pch_build_flags),
            dependencies=values,
            umbrella=umbrella,
        )
        # ccache hashes this small file in place of the binary.
        files.write(pch.binary.with_name(f"{pch.binary.name}.sum"), key)
        return pch

    def _vocabulary(self, key: str, paths: list[str]) -> set[str]:
        """Return `prelude.vocabulary` for some headers. It is slow, so the store caches it."""
        words_file = self._store_entry(f"vocabulary-{key}") / "words.txt"
        if not words_file.exists():
            texts = (Path(self._log.reader.locate(path)).read_bytes() for path in paths)
            files.write(words_file, prelude.vocabulary(texts))
        return set(words_file.read_text().split())

    def _store_entry(self, name: str) -> Path:
        """Return a folder in the store that cannot be evicted until the build ends."""
        folder = store.entry(self._ctx, size_cap.AREA, name)
        return self._in_use.enter_context(store.in_use(self._ctx, folder, "a precompiled header"))

    def _preprocess(self, argv: Sequence[str]) -> process.Finished:
        """Run the preprocessor, keeping its long output out of the step's log."""
        quiet = self._ctx.changed(log=None)
        return process.capture(quiet, [*argv, "-E", "-w"], cwd=self._graph.root, check=False)


def _compiler_and_processor(recipe: Recipe) -> tuple[str, str]:
    """Return the keys of the compiler and the processor, which also affect a precompiled header."""
    return recipe.compiler.identity, recipe.settings[PROCESSOR_SETTING]


def _header_flags(recipe: Recipe) -> list[str]:
    """Return the flags in `recipe.flags.other` that affect a precompiled header.

    Warning flags do not. Nor do forced includes, which are read after the precompiled header.
    """
    flags = []
    previous = ""
    for flag in recipe.flags.other:
        is_forced_include = previous == "-include" or flag.startswith("-include")
        if not is_forced_include and not _ONLY_WARNS.fullmatch(flag):
            flags.append(flag)
        previous = flag
    return flags
