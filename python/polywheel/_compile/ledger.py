"""The record of how each object and binary in a work folder was made."""

from __future__ import annotations

import os
import time
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from polywheel._base import files, state
from polywheel._base.context import Context
from polywheel._base.freshness import MISSING
from polywheel._compile.facts import Observer, explain

_FILE = "ledger-1.json"


class Record(msgspec.Struct):
    label: str
    settings: str
    """The key of all that shaped the command."""
    facts: bytes
    """Row numbers in the book's facts, as thousands of objects read much the same headers."""
    digest: str
    seconds: float
    memory: int
    portable: str | None = None
    """The name under which an object that read no Python header serves other Pythons."""


class _Book(msgspec.Struct):
    facts: list[tuple[str, str]] = msgspec.field(default_factory=list)
    settings: dict[str, dict[str, str]] = msgspec.field(default_factory=dict)
    records: dict[str, Record] = msgspec.field(default_factory=dict)
    owners: dict[str, list[str]] = msgspec.field(default_factory=dict)
    compacted: int = 0


class Ledger:
    def __init__(self, ctx: Context, work: Path) -> None:
        self._work = work
        self._book = state.load(ctx, work / _FILE, _Book) or _Book()
        self._rows = {row: number for number, row in enumerate(self._book.facts)}
        self._held: dict[Observer, set[int]] = {}
        self._save_after = 0.0
        self.records = self._book.records
        self.settings = self._book.settings
        self.owners = self._book.owners

    def why_stale(self, output: str, observer: Observer) -> str | None:
        """Say why a recorded output cannot be used, or return None if it can."""
        record = self.records[output]
        held = self._held.setdefault(observer, set())
        rows = _rows(record)
        for number in () if held.issuperset(rows) else sorted(set(rows) - held):
            if number >= len(self._book.facts):
                return "its record is damaged"
            fact, before = self._book.facts[number]
            if observer.value(fact) != before:
                return explain(fact, before, observer.value(fact))
            held.add(number)
        now = observer.value("=" + output)
        if now != record.digest:
            return f"the result for {record.label} {'is gone' if now == MISSING else 'was altered'}"
        return None

    def number(self, facts: Mapping[str, str]) -> bytes:
        """Enter facts with their values, and return them in the form that a record holds."""
        for row in facts.items():
            if row not in self._rows:
                self._rows[row] = len(self._book.facts)
                self._book.facts.append(row)
        return array("I", [self._rows[row] for row in facts.items()]).tobytes()

    def checkpoint(self) -> None:
        """Save as often as is cheap, so that a killed build keeps most of what it finished."""
        began = time.monotonic()
        if began >= self._save_after:
            self.save()
            self._save_after = began + 30 * (time.monotonic() - began)

    def save(self) -> None:
        state.save(self._work / _FILE, self._book)

    def settle(self, name: str, outputs: Iterable[str], observer: Observer) -> None:
        """Note all that a target now uses, and remove what no target does."""
        self.owners[name] = sorted(outputs)
        for owner in [each for each in self.owners if not (self._work / each).is_dir()]:
            del self.owners[owner]
        used = {output for listed in self.owners.values() for output in listed}
        for output in self.records.keys() - used:
            del self.records[output]
            path = Path(os.path.normpath(observer.locate(output)))
            if path.is_relative_to(self._work):
                path.unlink(missing_ok=True)
        folders = {output.rpartition("objects/")[2].partition("/")[0] for output in used}
        for folder in (self._work / "objects").glob("*"):
            if folder.name not in folders:
                files.remove(folder)
        for key in self.settings.keys() - {record.settings for record in self.records.values()}:
            del self.settings[key]
        if len(self._book.facts) > 2 * self._book.compacted + 1000:
            self._compact()

    def _compact(self) -> None:
        old = self._book.facts
        self._book.facts, self._rows, self._held = [], {}, {}
        for output, record in list(self.records.items()):
            if max(_rows(record), default=-1) < len(old):
                record.facts = self.number(dict(old[number] for number in _rows(record)))
            else:
                del self.records[output]
        self._book.compacted = len(self._book.facts)


def _rows(record: Record) -> array[int]:
    return array("I", record.facts) if len(record.facts) % 4 == 0 else array("I", [2**32 - 1])
