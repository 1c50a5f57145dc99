"""Decides by content whether work must be done again, and says why."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from polywheel._base import state
from polywheel._base.context import Context

MISSING = "missing"
# File times tick coarsely, so a second write this soon after the first may not change them.
_TICK_NS = 30_000_000

_Known = dict[str, tuple[tuple[int, int, int, int], str]]


def sha256(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class Digests:
    """SHA-256 of files. A file is read again only when its size, times or inode change."""

    def __init__(self, ctx: Context, record: Path) -> None:
        self._record = record
        self._known: _Known = state.load(ctx, record, _Known) or {}
        self._changed = False

    def of(self, path: str | Path, found: os.stat_result | None = None) -> str:
        """`found` is the file's status, when the caller has just read it."""
        name = os.fspath(path)
        seen = state.signature_of(found) if found else state.signature(name)
        if seen is None:
            return MISSING
        known = self._known.get(name)
        if known and known[0] == seen:
            return known[1]
        started = time.time_ns()
        digest = sha256(name)
        whole_seconds = seen[2] % 1_000_000_000 == 0
        if started - seen[2] > (2_000_000_000 if whole_seconds else _TICK_NS):
            self._known[name] = (seen, digest)
            self._changed = True
        return digest

    def save(self) -> None:
        if self._changed:
            state.save(self._record, self._known)
            self._changed = False


class _Record(Struct, frozen=True):
    place: str
    inputs: dict[str, str]
    outputs: dict[str, str]


class Stamp:
    """What one piece of work read and wrote the last time it succeeded.

    `inputs` maps a name that the user knows (a file, `CXX`, `the settings`) to a digest.
    """

    def __init__(
        self, ctx: Context, path: Path, digests: Digests, inputs: Mapping[str, str]
    ) -> None:
        self._path = path
        self._digests = digests
        self._inputs = dict(inputs)
        last = state.load(ctx, path, _Record)
        # In a copy of a checkout, the recorded outputs are still those of the original.
        self._last = last if last and last.place == str(path) else None

    @property
    def outputs(self) -> list[Path]:
        return [Path(name) for name in self._last.outputs] if self._last else []

    def why_stale(self) -> str | None:
        if self._last is None:
            return "no earlier result"
        changes = describe_changes(self._last.inputs, self._inputs)
        if changes:
            return changes
        for name, digest in self._last.outputs.items():
            now = self._digests.of(name)
            if now != digest:
                return (
                    f"{os.path.basename(name)} {'is missing' if now == MISSING else 'was altered'}"
                )
        return None

    def forget(self) -> None:
        """Call before the work starts, so that an interrupted run is never taken for a result."""
        self._path.unlink(missing_ok=True)

    def record(self, outputs: Iterable[Path]) -> None:
        written = {str(path): self._digests.of(path) for path in outputs}
        self._last = _Record(str(self._path), self._inputs, written)
        state.save(self._path, self._last)


def describe_changes(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """Say how two sets of named digests differ, or return an empty string."""
    if before == after:
        return ""
    changes = [
        f"{name} {'changed' if name in before else 'is new'}"
        for name, digest in after.items()
        if before.get(name) != digest
    ]
    changes += [f"{name} is gone" for name in before if name not in after]
    more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
    return ", ".join(changes[:3]) + more
