"""Runs the stale jobs, records each as it ends, and recovers from what is not the user's fault."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._compile import budget, caches, diagnostics, machine, ninja
from polywheel._compile.assessment import Assessment
from polywheel._compile.facts import Observer
from polywheel._compile.headers import Headers, parse_depfile
from polywheel._compile.jobs import RECOMPILED, Jobs
from polywheel._compile.ledger import Ledger, Record
from polywheel._compile.model import Graph
from polywheel._compile.pch import Precompiled
from polywheel._compile.timeline import TIMELINE, Span, Timeline

# Compilers touch gigabytes of heap at random. Huge pages, where the kernel wants to be asked for
# them, make that about a tenth quicker with a precompiled header.
_HUGE_PAGES = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=33554432"


class Execution:
    def __init__(
        self,
        ctx: Context,
        graph: Graph,
        work: Assessment,
        ledger: Ledger,
        observer: Observer,
        headers: Headers,
        jobs: Jobs,
    ) -> None:
        self._ctx = ctx
        self._graph = graph
        self._work = work
        self._ledger = ledger
        self._observer = observer
        self._headers = headers
        self._jobs = jobs
        self._file = graph.work / graph.name / "build.ninja"
        self._pending = {*work.stale, *jobs.to_precompile}
        self._total = len(self._pending)
        self._failures: list[ninja.Result] = []
        self._spans: list[Span] = []
        self._counters: Counter[str] = Counter()
        self._started_ns = 0
        self._threads = 1

    def run(self) -> str:
        """Build all that is stale, and return a summary such as `compiled 3, linked 1`."""
        room = machine.measure()
        allowed = self._budget(room)
        if self._pending - self._work.links.keys():
            budget.announce(self._ctx, allowed)
        self._ctx.report.progress("compiling", 0, self._total)
        try:
            while self._pending:
                starved = self._recover(self._attempt(allowed))
                for result in starved:
                    self._retry_alone(result, allowed)
                if starved:  # The estimates were too low, so the rest get more room each.
                    room = replace(room, memory=room.memory * 2 // 3)
                if self._pending:
                    allowed = self._budget(room)
        finally:
            self._ledger.save()
            self._save_timeline(room, allowed)
        if self._counters["remote_storage_error"] or self._counters["remote_storage_timeout"]:
            self._ctx.report.warn("the remote cache did not answer, so the build went without it")
        done = Counter(span.kind for span in self._spans if not span.failed)
        hits = sum(span.cache_hit for span in self._spans)
        cached = f" ({hits} from the cache)" if hits else ""
        return f"compiled {done['compile']}{cached}, linked {done['link']}"

    def _budget(self, room: machine.Machine) -> budget.Budget:
        compiles = self._pending - self._work.links.keys()
        units = [self._work.units[output] for output in compiles & self._work.units.keys()]
        threads = max((unit.recipe.options.threads or 0 for unit in units), default=0)
        jobs, workers = self._graph.speed.jobs, self._jobs.launchers.workers
        demands = [self._jobs.demand(output) for output in compiles]
        threads = threads or self._ctx.count("NVCC_THREADS") or 0
        local = budget.allot(room, demands, None if workers else jobs, threads or None)
        if not workers:
            return local
        width = jobs or max(workers, local.jobs)
        return replace(local, jobs=width, summary=f"{width} jobs through distcc")

    def _attempt(self, allowed: budget.Budget, only: tuple[str, ...] = ()) -> list[ninja.Result]:
        for output in self._pending - self._jobs.to_precompile.keys():
            files.remove(Path(self._observer.locate(output)))
            if output in self._work.units:
                files.remove(Path(self._observer.locate(f"{output}.d")))
        edges = self._jobs.edges(self._pending, allowed)
        ninja.write(self._file, edges, {"limited": allowed.heavy_jobs})
        # The file system's own clock, which is the one that stamps an edit.
        os.utime(self._file)
        self._started_ns = self._file.stat().st_ctime_ns
        self._threads = allowed.threads
        variables = self._jobs.launchers.variables(self._ctx, self._graph)
        if self._jobs.precompiled and not self._ctx.value("GLIBC_TUNABLES"):
            variables["GLIBC_TUNABLES"] = _HUGE_PAGES
        ctx, self._failures = self._ctx.with_env(variables), []
        ninja.run(ctx, self._graph.root, self._file, edges, allowed.jobs, self._finished, only)
        if not self._failures and not only:
            # ninja skips a header that another build put into the store meanwhile.
            self._pending -= self._jobs.to_precompile.keys()
            if self._pending:
                raise BuildError(
                    f"{min(self._pending)} was written by another process during the build",
                    hint="run the build again",
                )
        return self._failures

    def _finished(self, result: ninja.Result) -> None:
        edge, work = result.edge, self._work
        unit, link = work.units.get(edge.output), work.links.get(edge.output)
        if unit and not result.status:
            result = self._checked(result)
        lines = [line for line in result.lines if line != RECOMPILED]
        self._log(f"$ {edge.script}", *lines)
        stats = Path(self._observer.locate(f"{unit.output}.stats")) if unit else None
        counters = caches.read_outcome(stats) if stats and self._jobs.launchers.cache else set()
        self._counters.update(counters)
        span = Span(
            label=edge.label,
            kind="compile" if unit else "link" if link else "precompile",
            output=edge.output,
            needs=tuple(path for path in edge.needs if path in work.stale or not link),
            start=result.began,
            end=result.ended,
            memory=result.memory,
            reason=work.stale.get(edge.output, ""),
            failed=bool(result.status),
            cache_hit=bool(counters & {"direct_cache_hit", "preprocessed_cache_hit"}),
            precompiled=self._jobs.uses_precompiled(edge),
            language=unit.recipe.language if unit else "",
        )
        self._spans.append(span)
        if not result.status or self._fault(result) == "source":
            for line in lines:
                self._ctx.report.output(diagnostics.with_full_path(self._graph.root, line))
        if result.status:
            self._failures.append(result)
            return
        if unit and unit.recipe.stand_in and RECOMPILED in result.lines:
            self._ctx.report.note(
                f"{edge.label} makes OpenMP calls, so {unit.recipe.stand_in.argv[0]} compiled it: "
                "clang's code would not run on libgomp"
            )
        if unit or link:
            self._record(span)
        else:
            self._check_precompiled(self._jobs.to_precompile[edge.output])
        self._pending.discard(edge.output)
        self._ctx.report.progress("compiling", self._total - len(self._pending), self._total)

    def _checked(self, result: ninja.Result) -> ninja.Result:
        """Some releases of sccache give no list of headers with a hit, and it cannot be tracked."""
        launchers = self._jobs.launchers
        if not launchers.cache or os.path.exists(self._observer.locate(f"{result.edge.output}.d")):
            return result
        said = f"{launchers.kind}: error: it listed no headers for {result.edge.label}"
        return replace(result, status=1, lines=[said])

    def _check_precompiled(self, pch: Precompiled) -> None:
        """Its name stands for its headers' contents, so it cannot stay if one changed meanwhile."""
        for fact, before in pch.facts.items():
            if self._observer.value_since(fact, self._started_ns) != before:
                pch.binary.unlink()
                raise BuildError(f"{fact[1:]} changed during the build", hint="run it again")

    def _record(self, span: Span) -> None:
        output, observer = span.output, self._observer
        known: dict[str, str] = {}
        portable, memory = None, span.memory
        if unit := self._work.units.get(output):
            recipe, pch = unit.recipe, self._jobs.precompiled.get(output)
            depfile = Path(observer.locate(f"{output}.d"))
            reads = parse_depfile(os.fsdecode(depfile.read_bytes()))
            depfile.unlink()
            if pch:
                known = pch.facts
                reads = [path for path in reads if f"/{pch.folder.name}/" not in path]
            facts = [*self._headers.facts(recipe, unit.sources, reads), *known]
            python = tuple(f"={folder}/" for folder in recipe.python_dirs)
            portable = None if any(fact.startswith(python) for fact in facts) else unit.portable
            key, settings = recipe.key, recipe.settings
            memory //= max(1, min(self._threads, self._jobs.demand(output).archs))
        else:
            link = self._work.links[output]
            facts, key, settings = link.facts(str(self._graph.root)), link.key, link.settings
        made = self._work.needs.get(output, ())
        values = {f"={path}": observer.value(f"={path}") for path in made}
        for fact in facts:
            if fact not in values:
                values[fact] = observer.value_since(fact, self._started_ns)
        earlier, seconds = self._work.earlier.get(output), span.seconds
        if span.cache_hit:  # That says nothing about the next miss.
            seconds, memory = (earlier.seconds, earlier.memory) if earlier else (seconds, 0)
        self._ledger.settings[key] = settings
        rows, digest = self._ledger.number(values), observer.afresh(f"={output}")
        self._ledger.records[output] = Record(
            span.label, key, rows, digest, seconds, memory, portable
        )
        self._ledger.checkpoint()

    def _fault(self, result: ninja.Result) -> str:
        said, output = "\n".join(result.lines), result.edge.output
        if output in self._jobs.to_precompile:
            return "precompile"
        if diagnostics.ran_out_of_memory(result.status, said):
            return "memory"
        pch = self._jobs.precompiled.get(output)
        if pch and pch.folder not in self._jobs.abandoned and diagnostics.blames_pch(said):
            return "pch"
        culprit = self._jobs.launchers.culprit(result.status, said)
        return culprit if culprit and output in self._work.units else "source"

    def _recover(self, failures: list[ninja.Result]) -> list[ninja.Result]:
        """Do without whatever help failed. Return the jobs that ran out of memory."""
        faults = [(result, self._fault(result)) for result in failures]
        wrong = [result.edge for result, fault in faults if fault == "source"]
        if wrong:
            raise self._error(wrong)
        for result, fault in faults:
            errors = (line for line in result.lines if "error" in line.lower())
            said = next(errors, f"{result.edge.label} ended with status {result.status}")
            output = result.edge.output
            if fault == "cache" and self._jobs.launchers.cache:
                self._ctx.report.warn(f"going on without {self._jobs.launchers.kind}: {said}")
                self._jobs.launchers = replace(self._jobs.launchers, cache=None)
            elif fault == "distcc" and self._jobs.launchers.distcc:
                self._ctx.report.warn(f"going on without distcc: {said}")
                self._jobs.launchers = replace(self._jobs.launchers, distcc=None, workers=0)
            elif fault in ("precompile", "pch"):
                pch = self._jobs.to_precompile.get(output) or self._jobs.precompiled.get(output)
                if pch:
                    self._ctx.report.warn(f"going on without precompiling {pch.header}: {said}")
                    self._pending.discard(str(pch.binary))
                    self._jobs.abandon(pch)
        return [result for result, fault in faults if fault == "memory"]

    def _retry_alone(self, result: ninja.Result, allowed: budget.Budget) -> None:
        label = result.edge.label
        self._ctx.report.warn(
            f"the compiler was killed on {label}, probably because memory ran out; "
            "trying it again alone"
        )
        alone = replace(allowed, jobs=1, heavy_jobs=1, threads=1)
        for again in self._recover(self._attempt(alone, (result.edge.output,))):
            free = f"{machine.measure().memory / budget.GIB:.1f} GiB of memory is free"
            raise BuildError(
                f"the compiler was killed on {label} even when it ran alone",
                details=[*again.lines[-20:], free],
                hint="memory probably ran out: free some, split the file, or build fewer archs",
            )
        if record := self._ledger.records.get(result.edge.output):
            self._work.earlier[result.edge.output] = record

    def _error(self, edges: list[ninja.Edge]) -> BuildError:
        lines = [
            f"{edge.label} did not {'link' if edge.output in self._work.links else 'compile'}"
            for edge in edges
        ]
        details = [*lines[1:], *([f"log: {self._ctx.log}"] if self._ctx.log else [])]
        return BuildError(lines[0], details=details, hint="the compiler's messages are above")

    def _log(self, command: str, *lines: str) -> None:
        self._ctx.report.detail(command)
        if self._ctx.log:
            self._ctx.log.parent.mkdir(parents=True, exist_ok=True)
            with self._ctx.log.open("a", encoding="utf-8", errors="replace") as log:
                log.write("\n".join((command, *lines, "")))

    def _save_timeline(self, room: machine.Machine, allowed: budget.Budget) -> None:
        graph, first = self._graph, min((span.start for span in self._spans), default=0)
        timeline = Timeline(
            target=graph.name,
            compiler=f"{graph.compilers.cxx.family} {graph.compilers.cxx.version}",
            cpus=room.cpus,
            jobs=allowed.jobs,
            jobs_were_given=graph.speed.jobs is not None,
            cache=self._jobs.launchers.kind,
            pch=graph.speed.pch,
            unity=graph.speed.unity,
            uses_framework_headers=any(binary.precompile for binary in graph.binaries),
            spans=[replace(s, start=s.start - first, end=s.end - first) for s in self._spans],
        )
        state.save(self._file.with_name(TIMELINE), timeline)
