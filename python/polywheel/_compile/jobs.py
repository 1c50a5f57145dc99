"""Turns an assessment into ninja's jobs: their commands, their order and their pools."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._compile.assessment import Assessment
from polywheel._compile.budget import Budget, Demand, expected_memory
from polywheel._compile.caches import Launchers
from polywheel._compile.commands import Commands
from polywheel._compile.facts import Observer
from polywheel._compile.headers import Headers
from polywheel._compile.links import Link
from polywheel._compile.model import Graph
from polywheel._compile.ninja import Edge, shell
from polywheel._compile.pch import Precompiled
from polywheel._compile.recipes import Recipe, Unit, arch_flags

RECOMPILED = "polywheel: compiled again by the stand-in"
# g++ takes about as long to precompile a header as it then saves over this many sources.
_SOURCES_THAT_PAY = 3
_LONGEST_LINK_LINE = 30_000


class Jobs:
    """A failure may take `launchers` or entries of `precompiled` away before another try."""

    def __init__(
        self,
        ctx: Context,
        graph: Graph,
        work: Assessment,
        observer: Observer,
        headers: Headers,
        launchers: Launchers,
        precompiled: Mapping[str, Precompiled],
    ) -> None:
        self._graph = graph
        self._work = work
        self._observer = observer
        self._headers = headers
        self._commands = Commands(ctx, graph)
        self._starts: dict[tuple[Recipe, str], str] = {}
        self.launchers = launchers
        self.precompiled = dict(precompiled)
        self.abandoned: set[Path] = set()
        self.to_precompile = {str(pch.binary): pch for pch in self._worth_building()}

    def _worth_building(self) -> list[Precompiled]:
        users = Counter(pch.folder for pch in self.precompiled.values())
        return [
            pch
            for output, pch in self.precompiled.items()
            if not pch.binary.exists()
            and (
                pch.is_required
                or users[pch.folder] >= _SOURCES_THAT_PAY
                # A source that is being edited will be compiled many times more.
                or (
                    self._work.stale[output].endswith(" changed")
                    and self._work.earlier[output].settings == self._work.units[output].recipe.key
                )
            )
        ]

    def abandon(self, pch: Precompiled) -> None:
        """Compile without a header that cannot be built or read. The next build makes it anew."""
        pch.binary.unlink(missing_ok=True)
        self.abandoned.add(pch.folder)
        self.to_precompile.pop(str(pch.binary), None)
        if pch.is_required:
            kept = self.precompiled.items()
            self.precompiled = {output: each for output, each in kept if each.folder != pch.folder}

    def uses_precompiled(self, edge: Edge) -> bool:
        pch = self.precompiled.get(edge.output)
        early = pch and str(pch.binary) in self.to_precompile and not edge.needs
        return bool(pch and not early and pch.binary.exists())

    def demand(self, output: str) -> Demand:
        """Return what a job took last time, or a guess."""
        unit = self._work.units.get(output)
        if unit is None:
            return Demand(expected_memory("c++", framework=output in self.to_precompile))
        recipe, earlier = unit.recipe, self._work.earlier.get(output)
        heavy = any(binary.precompile for binary in self._graph.binaries)
        memory = earlier.memory if earlier else 0
        archs = 0
        if recipe.compiler.family == "nvcc":
            named = arch_flags(recipe.options.rest)
            archs = max(1, sum("compute_" in flag or "sm_" in flag for flag in named))
        return Demand(memory or expected_memory(recipe.language, heavy), archs)

    def edges(self, pending: set[str], budget: Budget) -> list[Edge]:
        """Return every job of the graph, those that take longest first."""
        edges = [
            self._precompile(pch, self._pool(o, budget)) for o, pch in self.to_precompile.items()
        ]
        # g++ gives the same object from the header's text, so the jobs that would idle while it is
        # precompiled take one source each that way. A second would lose more than waiting does.
        idle = budget.jobs - len(self.to_precompile)
        for output in sorted(self._work.units, key=self._expected_length, reverse=True):
            unit, pch = self._work.units[output], self.precompiled.get(output)
            needs = [str(pch.binary)] if pch and str(pch.binary) in self.to_precompile else []
            if needs and pch and not pch.is_required and idle > 0:
                needs, idle = [], idle - 1
            script = self._compile(unit, output, budget, output in pending)
            pool = self._pool(output, budget) if output in pending else ""
            edges.append(Edge(unit.label, output, script, needs, pool))
        for output, link in self._work.links.items():
            # ninja starts first what lies on the longest path, so this gets the headers going.
            needs = [*self._work.needs[output], *self.to_precompile]
            edges.append(Edge(link.label, output, self._link(link), needs))
        return edges

    def _pool(self, output: str, budget: Budget) -> str:
        unit = self._work.units.get(output)
        if self.launchers.distcc:
            return "limited" if unit is None or unit.recipe.on_device else ""
        return "limited" if budget.is_heavy(self.demand(output)) else ""

    def _expected_length(self, output: str) -> tuple[bool, bool, float, int]:
        """Rank a compile. Until g++'s header is ready, those with no use for it go ahead."""
        if output not in self._work.stale:
            return False, False, 0, 0
        unit, earlier = self._work.units[output], self._work.earlier.get(output)
        pch = self.precompiled.get(output)
        would_wait = pch is not None and str(pch.binary) in self.to_precompile
        found = (state.signature(self._observer.locate(source)) for source in unit.sources)
        size = sum(signature[0] for signature in found if signature)
        guess = 120.0 if unit.recipe.on_device else 30.0
        return True, not would_wait, earlier.seconds if earlier else guess, size

    def _precompile(self, pch: Precompiled, pool: str) -> Edge:
        # Other builds read the store meanwhile, so the file appears whole or not at all.
        scratch = f"{shell([str(pch.binary)])}.$$.partial"
        script = f"{shell(pch.argv)} -o {scratch} && mv -f {scratch} {shell([str(pch.binary)])}"
        return Edge(pch.header, str(pch.binary), script, (), pool, optional=not pch.is_required)

    def _compile(self, unit: Unit, output: str, budget: Budget, runs: bool) -> str:
        recipe, pch = unit.recipe, self.precompiled.get(output)
        prefix = []
        if runs and (self.launchers.cache or self.launchers.distcc):
            key = self._headers.cache_key(recipe, unit.sources) if self.launchers.cache else ""
            prefix = self.launchers.prefix(unit, key, bool(pch and pch.is_required))
        ending = self._commands.ending(unit, output)
        if recipe.compiler.family == "nvcc" and (recipe.options.threads or budget.threads) > 1:
            ending.insert(0, f"--threads={recipe.options.threads or budget.threads}")

        def call(compiler_argv: tuple[str, ...], start: list[str], first: list[str]) -> str:
            if (recipe, compiler_argv[0]) not in self._starts:
                self._starts[recipe, compiler_argv[0]] = shell(start[len(compiler_argv) :])
            before = shell([*prefix, *compiler_argv, *first])
            return f"{before} {self._starts[recipe, compiler_argv[0]]} {shell(ending)}"

        script = call(recipe.compiler.argv, self._commands.start(recipe), pch.flags if pch else [])
        if recipe.stand_in:
            # Only an object that calls LLVM's OpenMP runtime has these symbols.
            again = call(recipe.stand_in.argv, self._commands.start(recipe, recipe.stand_in), [])
            calls = shell(["grep", "-q", "__kmpc_", output])
            script += f" && if {calls}; then echo {shlex.quote(RECOMPILED)}; {again}; fi"
        return script

    def _link(self, link: Link) -> str:
        arguments = shell(link.arguments)
        if len(arguments) > _LONGEST_LINK_LINE and link.compiler.family != "nvcc":
            listing = self._graph.work / self._graph.name / f"{os.path.basename(link.output)}.rsp"
            escaped = (word.replace("\\", "\\\\").replace('"', '\\"') for word in link.arguments)
            files.write(listing, "".join(f'"{word}"\n' for word in escaped))
            arguments = shell([f"@{listing}"])
        return f"{shell(link.compiler.argv)} {arguments} {shell(['-o', link.output])}"
