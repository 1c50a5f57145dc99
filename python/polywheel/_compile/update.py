"""Brings a graph up to date: assess, run what is stale, and seal the result."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.freshness import Digests
from polywheel._base.locks import locked
from polywheel._compile import caches, facts, machine, pch_store
from polywheel._compile.assessment import Assessment, assess
from polywheel._compile.commands import Commands
from polywheel._compile.execution import Execution
from polywheel._compile.headers import Headers
from polywheel._compile.jobs import Jobs
from polywheel._compile.ledger import Ledger
from polywheel._compile.model import Graph
from polywheel._compile.pch import Chooser


def update(
    ctx: Context, graph: Graph, starting: Callable[[str], None], seal_file: Path, key: str
) -> str | None:
    with locked(ctx, graph.work / "objects.lock", f"the objects of {graph.name}"):
        seal_file.unlink(missing_ok=True)
        ledger = Ledger(ctx, graph.work)
        digests = Digests(ctx, graph.work / "object-digests.json")
        looked_ns = time.time_ns()
        observer = facts.Observer(ctx, graph.root, digests)
        work = assess(ctx, graph, ledger, observer)
        database = seal_file.with_name("compile_commands.json")
        state.save(database, Commands(ctx, graph).for_editors(work.units.values()))
        outputs = [*work.units, *work.links]
        summary = late = None
        if work.stale:
            starting(work.reason)
            ledger.owners[graph.name] = [*{*ledger.owners.get(graph.name, ()), *outputs}]
            summary = _run(ctx, graph, work, ledger, observer)
            # A second look, as a file may have been edited meanwhile.
            looked_ns = time.time_ns()
            observer = facts.Observer(ctx, graph.root, digests)
            late = next(filter(None, (ledger.why_stale(path, observer) for path in outputs)), None)
            if late:
                ctx.report.warn(f"the result is already out of date, so build again: {late}")
        ledger.settle(graph.name, outputs, observer)
        ledger.save()
        digests.save()
        observer.seen[str(database)] = state.signature(database)
        own = (f"{graph.work}/", *map(observer.locate, work.links))
        if not late and (seal := facts.seal(observer, key, looked_ns, own)):
            state.save(seal_file, seal)
        return summary


def _run(
    ctx: Context, graph: Graph, work: Assessment, ledger: Ledger, observer: facts.Observer
) -> str:
    launchers = caches.find(ctx, graph)
    headers = Headers(graph, observer)
    units = [unit for output, unit in work.units.items() if output in work.stale]
    # A worker is sent preprocessed text, which no precompiled header can shorten.
    eligible = [unit for unit in units if unit.recipe.umbrellas and not launchers.distcc]
    with contextlib.ExitStack() as held:
        chosen = {}
        if eligible:
            pch_store.cap(ctx)
            held.callback(pch_store.trim, ctx)
            chooser = Chooser(ctx, graph, observer, headers, held)
            chosen = chooser.choose(eligible, graph.speed.jobs or machine.measure().cpus)
        jobs = Jobs(ctx, graph, work, observer, headers, launchers, chosen)
        for pch in jobs.to_precompile.values():
            ctx.report.note(f"precompiling {pch.header} into the store, for later builds too")
        return Execution(ctx, graph, work, ledger, observer, headers, jobs).run()
