"""Decides by content whether work must be done again, and says why."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from msgspec import Raw, Struct, ValidationError, field

from polywheel._base import state
from polywheel._base.context import Context

T = TypeVar("T")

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
        try:
            digest = sha256(name)
        except IsADirectoryError:  # A folder may have a header's name, as `memory` does.
            return MISSING
        whole_seconds = seen[2] % 1_000_000_000 == 0
        if started - seen[2] > (2_000_000_000 if whole_seconds else _TICK_NS):
            self._known[name] = (seen, digest)
            self._changed = True
        return digest

    def save(self) -> None:
        if self._changed:
            state.save(self._record, self._known)
            self._changed = False


class _LastRun(Struct, frozen=True):
    """The content of a stamp file."""

    place: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    discovered: dict[str, str] = field(default_factory=dict)
    result: Raw = field(default_factory=lambda: Raw(b"null"))


class Stamp:
    """The record of a step's last success, by which every step decides whether to run again.

    A step asks `why_stale`. If there is a reason, it calls `forget`, does its work, and calls
    `record`. So a run that fails or is killed leaves no stamp behind.
    """

    def __init__(
        self, ctx: Context, path: Path, digests: Digests, inputs: Mapping[str, str]
    ) -> None:
        self._path = path
        self._digests = digests
        self.inputs = dict(inputs)
        """Maps a name that the user knows (a file, `CXX`, `the settings`) to a digest."""
        last = state.load(ctx, path, _LastRun)
        # In a copy of a checkout, the recorded outputs are still those of the original.
        self._last = last if last and last.place == str(path) else None

    @property
    def last_inputs(self) -> Mapping[str, str]:
        """The inputs of the last success. They stay readable after `forget`."""
        return self._last.inputs if self._last else {}

    @property
    def outputs(self) -> list[Path]:
        """The files that the last success wrote."""
        return [Path(name) for name in self._last.outputs] if self._last else []

    def result(self, kind: type[T]) -> T | None:
        """Return the value that the last success recorded, if it is of this type."""
        if self._last is None:
            return None
        try:
            return state.from_json(bytes(self._last.result), kind)
        except ValidationError:  # Another release wrote it, so the caller does the work again.
            return None

    def why_stale(self) -> str | None:
        """Return why the step must run, or None if its last result still holds."""
        if self._last is None:
            return "no earlier result"
        changes = describe_changes(self._last.inputs, self.inputs)
        if changes:
            return changes
        for name, digest in self._last.discovered.items():
            if self._digests.of(name) != digest:
                return f"{os.path.basename(name)} changed"
        for name, digest in self._last.outputs.items():
            now = self._digests.of(name)
            if now == MISSING:
                return f"{os.path.basename(name)} is missing"
            if now != digest:
                return f"{os.path.basename(name)} was altered"
        return None

    def forget(self) -> None:
        """Call before the work starts, so that an interrupted run is never taken for a result."""
        self._path.unlink(missing_ok=True)

    def record(
        self,
        outputs: Iterable[Path],
        *,
        discovered: Mapping[str, str] | None = None,
        result: object = None,
    ) -> None:
        """Note a success.

        `discovered` maps the paths that only the work itself could name as inputs, such as
        included headers, to the digests that they had when it read them.
        """
        self._last = _LastRun(
            place=str(self._path),
            inputs=dict(self.inputs),
            outputs={str(path): self._digests.of(path) for path in outputs},
            discovered=dict(discovered or {}),
            result=Raw(state.to_json(result)),
        )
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
