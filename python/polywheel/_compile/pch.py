"""Chooses a precompiled header for each source that can have one."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct

from polywheel._base import files, process, state
from polywheel._base.context import Context
from polywheel._compile import pch_store, prelude
from polywheel._compile.commands import Commands, inputs
from polywheel._compile.facts import Observer
from polywheel._compile.headers import Headers, parse_depfile
from polywheel._compile.model import Graph
from polywheel._compile.options import files_named
from polywheel._compile.recipes import Recipe, Unit, frozen_prefixes

_NAME = "polywheel-pch.h"
# Warnings leave no trace in a precompiled header, except through the macro __DEPRECATED.
_ONLY_WARNS = re.compile(r"-w|-W(?![pal],)(?!(no-)?deprecated$).*")


class _Survey(Struct, frozen=True):
    """What the preprocessor found in an umbrella header, with one recipe's flags."""

    reads: list[str]
    defines: list[str]
    facts: dict[str, str]


class Precompiled(Struct, frozen=True, eq=False):
    header: str
    folder: Path
    family: str
    argv: tuple[str, ...]
    """Builds it, given an output."""
    facts: dict[str, str]
    """Those of the headers inside, which a compile that uses it does not report."""
    umbrella: prelude.Umbrella

    @property
    def binary(self) -> Path:
        return self.folder / f"{_NAME}.{'pch' if self.is_required else 'gch'}"

    @property
    def is_required(self) -> bool:
        """clang's objects differ with and without it. g++ gives the same bytes from the text."""
        return self.family == "clang"

    @property
    def flags(self) -> list[str]:
        if self.is_required:
            return ["-Xclang", "-fno-pch-timestamp", "-include-pch", str(self.binary)]
        # Found through the search path, it is used from the moment that it exists, and a compiler
        # cache sees the same plain include before and after.
        warn = ["-Winvalid-pch", "-Wno-error=invalid-pch"]
        return ["-iquote", str(self.folder), "-include", _NAME, *warn]


class Chooser:
    """Holds the store's entries that it hands out for as long as `held` is open."""

    def __init__(
        self,
        ctx: Context,
        graph: Graph,
        observer: Observer,
        headers: Headers,
        held: contextlib.ExitStack,
    ) -> None:
        self._ctx = ctx
        self._graph = graph
        self._observer = observer
        self._headers = headers
        self._held = held
        self._commands = Commands(ctx, graph)
        self._lock = threading.Lock()
        self._found: dict[str, Precompiled | str] = {}
        self._stubs: dict[tuple[str, ...], Path] = {}

    def choose(self, units: Sequence[Unit], jobs: int) -> dict[str, Precompiled]:
        """Return the header for each output. A choice depends on that source alone."""
        for umbrellas in {unit.recipe.umbrellas for unit in units}:
            folder = self._stubs[umbrellas] = self._entry(f"stubs-{state.key_of(umbrellas)}")
            for header in umbrellas:
                files.write(folder / header, prelude.marker(header))
        pool = ThreadPoolExecutor(jobs)
        try:
            choices = list(pool.map(self._choose, units))
        finally:
            pool.shutdown(cancel_futures=True)
        refused = [(u, c) for u, c in zip(units, choices, strict=True) if isinstance(c, str)]
        for unit, reason in refused[:3]:
            self._ctx.report.note(f"no precompiled header for {unit.label}: {reason}")
        if len(refused) > 3:
            self._ctx.report.note(f"no precompiled header for {len(refused) - 3} more sources")
        return {
            unit.output: choice
            for unit, choice in zip(units, choices, strict=True)
            if isinstance(choice, Precompiled)
        }

    def _entry(self, name: str) -> Path:
        return self._held.enter_context(pch_store.using(self._ctx, name))

    def _preprocess(self, argv: Sequence[str]) -> process.Finished:
        quiet = self._ctx.changed(log=None)
        return process.capture(quiet, [*argv, "-E", "-w"], cwd=self._graph.root, check=False)

    def _choose(self, unit: Unit) -> Precompiled | str | None:
        """Return a header, or why the one that the source reaches cannot be used."""
        recipe = unit.recipe
        stubs, start = self._stubs[recipe.umbrellas], self._commands.start(recipe)
        program = len(recipe.compiler.argv)
        # Code after a marker may well fail for want of the real header. Only what precedes counts.
        argv = [*start[:program], f"-I{stubs}", *start[program:], "-dD", *inputs(unit)]
        text = self._preprocess(argv).output
        trusted = (*frozen_prefixes(self._graph), *(f"{p}/" for p in (stubs, *recipe.python_dirs)))
        reason = None
        for header in recipe.umbrellas:
            before, reached, _ = text.partition(prelude.marker(header))
            if reached:
                with self._lock:
                    found = self._precompiled(recipe, header)
                if isinstance(found, str):
                    return found
                reason = prelude.obstacle(before, found.umbrella, trusted, self._read)
                if reason is None:
                    return found
        return reason

    def _read(self, path: str) -> str:
        file = Path(self._observer.locate(path))
        return file.read_text(errors="replace") if file.is_file() else ""

    def _precompiled(self, recipe: Recipe, header: str) -> Precompiled | str:
        compiler = recipe.compiler
        rest = _without_forced_includes(recipe.options.rest)
        rest = [flag for flag in rest if not _ONLY_WARNS.fullmatch(flag)]
        folders = self._commands.folders(recipe, compiler)
        start = [*compiler.argv, *rest, *self._commands.fixed(recipe, compiler)]
        argv = [*start, *recipe.options.macros.values(), *folders]
        tools = (compiler.identity, recipe.settings["the processor"])
        question = state.key_of(tools, header, argv, recipe.search)
        if question in self._found:
            return self._found[question]
        survey = self._survey(recipe, header, argv, question)
        if isinstance(survey, str):
            return self._found.setdefault(question, survey)
        frozen = frozen_prefixes(self._graph)
        for path in survey.reads:
            if not path.startswith(("/", *frozen)):
                return self._found.setdefault(question, f"{header} reads the project's {path}")

        contents = [(path, survey.facts.get(f"={path}")) for path in survey.reads]
        named = files_named(self._graph.root, rest)
        contents += [(path, self._observer.value(f"={path}")) for path in named]
        words = self._vocabulary(state.key_of(contents), survey.reads)
        umbrella = prelude.Umbrella(
            set(survey.reads), set(survey.defines), words, compiler.include_dirs
        )
        # With only the macros that the headers mention, other projects can use it too.
        macros = [flag for name, flag in recipe.options.macros.items() if umbrella.mentions(name)]
        debugging = (self._graph.debug, self._graph.sanitize)
        folder = self._entry(state.key_of(tools, header, rest, macros, contents, debugging))
        files.write(folder / _NAME, f"#include <{header}>\n")
        build = [*start, *macros, *folders, "-w", "-x", "c++-header", str(folder / _NAME)]
        if compiler.family == "clang":
            build += ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
        found = Precompiled(header, folder, compiler.family, tuple(build), survey.facts, umbrella)
        files.write(found.binary.with_name(found.binary.name + ".sum"), folder.name)  # For ccache.
        return self._found.setdefault(question, found)

    def _survey(self, recipe: Recipe, header: str, argv: list[str], question: str) -> _Survey | str:
        record = self._graph.work / "surveys" / f"{question}.json"
        known = state.load(self._ctx, record, _Survey)
        if known and all(self._observer.value(f) == value for f, value in known.facts.items()):
            return known
        source, depfile = record.with_suffix(".h"), record.with_suffix(".d")
        files.write(source, f"#include <{header}>\n")
        depend = ["-MD", "-MT", "object", "-MF", str(depfile)]
        done = self._preprocess([*argv, "-dM", *depend, "-x", "c++", str(source)])
        if done.code:
            errors = [line for line in done.errors.splitlines() if "error" in line]
            return f"{header} cannot be read first: {''.join(errors[:1])}"
        listed = parse_depfile(os.fsdecode(depfile.read_bytes()))
        reads = [path for path in listed if os.path.basename(path) != source.name]
        facts = self._headers.facts(recipe, (), reads)
        found = _Survey(
            reads,
            re.findall(r"^#define (\w+)", done.output, re.MULTILINE),
            {fact: self._observer.value(fact) for fact in facts},
        )
        state.save(record, found)
        depfile.unlink()
        return found

    def _vocabulary(self, key: str, reads: list[str]) -> set[str]:
        path = self._entry(f"vocabulary-{key}") / "words.txt"
        if not path.exists():
            texts = (Path(self._observer.locate(name)).read_bytes() for name in reads)
            files.write(path, prelude.vocabulary(texts))
        return set(path.read_text().split())


def _without_forced_includes(flags: Sequence[str]) -> list[str]:
    pairs = zip(["", *flags], flags, strict=False)
    return [flag for before, flag in pairs if before != "-include" and flag[:8] != "-include"]
