"""Lays a graph out as compiles and links, and finds which are stale and why."""

from __future__ import annotations

import os
from collections import Counter

from msgspec import Struct, field

from polywheel._base.context import Context
from polywheel._base.freshness import describe_changes
from polywheel._compile.facts import Observer
from polywheel._compile.headers import Headers
from polywheel._compile.ledger import Ledger, Record
from polywheel._compile.links import Link, links_of
from polywheel._compile.model import Graph
from polywheel._compile.recipes import Recipe, Unit, units_of

NEW = "no earlier result"


class Assessment(Struct):
    """Each table is keyed by a job's output."""

    units: dict[str, Unit] = field(default_factory=dict)
    links: dict[str, Link] = field(default_factory=dict)
    needs: dict[str, list[str]] = field(default_factory=dict)
    stale: dict[str, str] = field(default_factory=dict)
    """The reason for each job that must run."""
    earlier: dict[str, Record] = field(default_factory=dict)
    """The last run of the same source or binary, whatever its settings were."""

    @property
    def reason(self) -> str:
        causes = [cause for cause in dict.fromkeys(self.stale.values()) if cause]
        more = f" and {len(causes) - 3} more" if len(causes) > 3 else ""
        return ", ".join(causes[:3]) + more


def assess(ctx: Context, graph: Graph, ledger: Ledger, observer: Observer) -> Assessment:
    found = Assessment()
    records = ledger.records
    owned = [records[output] for output in ledger.owners.get(graph.name, ()) if output in records]
    by_label = {record.label: record for record in (*records.values(), *owned)}
    portable: dict[str | None, list[str]] = {}
    for output, record in records.items():
        portable.setdefault(record.portable, []).append(output)

    def why_stale(output: str, label: str, key: str, settings: dict[str, str]) -> str | None:
        record = records.get(output) or by_label.get(label)
        if record is None:
            return f"{label} is new" if owned else NEW
        found.earlier[output] = record
        if output in records and record.settings == key:
            return ledger.why_stale(output, observer)
        if not owned:
            return NEW
        return describe_changes(ledger.settings.get(record.settings, {}), settings) or NEW

    def place(unit: Unit) -> str:
        """Return the object to link: this unit's own, or a fresh one made for another Python."""
        if unit.output not in found.units:
            reason = why_stale(unit.output, unit.label, unit.recipe.key, unit.recipe.settings)
            if reason:
                for other in portable.get(unit.portable, ()):
                    if ledger.why_stale(other, observer) is None:
                        found.units.setdefault(other, unit)
                        return other
                found.stale[unit.output] = reason
            found.units[unit.output] = unit
        return unit.output

    named = (binary for binary in graph.binaries if binary.module_defines)
    listed = Counter(os.path.normpath(source) for binary in named for source in binary.sources)
    headers = Headers(graph, observer)

    def is_common(recipe: Recipe, source: str) -> bool:
        return listed[source] > 1 and not headers.may_read(recipe, source, recipe.module_macros)

    for binary in graph.binaries:
        units = units_of(ctx, graph, binary, is_common)
        for link in links_of(ctx, graph, binary, units, [place(unit) for unit in units]):
            found.links[link.output] = link

    made = found.units.keys() | found.links.keys()
    for output, link in found.links.items():
        read = dict.fromkeys(fact[1:] for fact in link.facts(str(graph.root)))
        found.needs[output] = [path for path in read if path in made and path != output]
        reason = why_stale(output, link.label, link.key, link.settings)
        if any(path in found.stale for path in found.needs[output]):
            found.stale[output] = ""  # The cause is told once, by the job that it reached first.
        elif reason:
            found.stale[output] = reason
    while waiting := [
        output
        for output, needs in found.needs.items()
        if output not in found.stale and not found.stale.keys().isdisjoint(needs)
    ]:
        found.stale.update(dict.fromkeys(waiting, ""))
    return found
