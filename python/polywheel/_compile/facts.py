"""What a result depends on, and what each such thing is now.

A fact is a string whose first character gives its kind: `=PATH` is a file's content, `?PATH` says
whether a file is there (a folder, if it ends in a slash), and `$NAME` is a variable. Paths inside
the project are relative, so a project that is moved stays built.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from polywheel._base import state
from polywheel._base.context import Context
from polywheel._base.freshness import MISSING, Digests

PRESENT = "present"
UNSETTLED = "changed while it was being read"
SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_LARGEST_HASHED = 64 << 20
_SECOND_NS = 1_000_000_000
_TICK_NS = 30_000_000

_Signature = tuple[int, int, int, int] | None


class Observer:
    """Evaluates facts, each once, and remembers where it looked."""

    def __init__(self, ctx: Context, root: Path, digests: Digests) -> None:
        self._ctx = ctx
        self._root = os.path.join(root, "")
        self._digests = digests
        self._values: dict[str, str] = {}
        self.seen: dict[str, _Signature] = {}

    def locate(self, path: str) -> str:
        return path if path.startswith("/") else self._root + path

    def value(self, fact: str) -> str:
        if fact not in self._values:
            self._values[fact] = self._evaluate(fact)
        return self._values[fact]

    def afresh(self, fact: str) -> str:
        """Evaluate a fact that this build has just changed."""
        self._values.pop(fact, None)
        return self.value(fact)

    def value_since(self, fact: str, started_ns: int) -> str:
        """Return what a fact has been since a command started, or a value that never matches."""
        first_look = fact not in self._values
        value = self.value(fact)
        if fact[0] == "$" or (fact[0] == "?" and (value == MISSING or not first_look)):
            return value
        path = self.locate(fact[1:])
        now = state.signature(path)
        if value == _outline(path, now):
            return value
        if _at_most_linked(path, self.seen.get(path, now), now, started_ns):
            return value
        if now is None or (fact[0] == "=" and now != self.seen[path]):
            return UNSETTLED
        if not fact.endswith("/") and _changed_since(now, started_ns):
            self._values[fact] = UNSETTLED
        return self._values[fact]

    def _evaluate(self, fact: str) -> str:
        kind, name = fact[0], fact[1:]
        if kind == "$":
            return self._ctx.value(name) or MISSING
        path = self.locate(name)
        if kind == "?":
            parent = os.path.dirname(path.rstrip("/"))
            if parent not in self.seen:
                self.seen[parent] = state.signature(parent)
            found = os.path.isdir(path) if path.endswith("/") else os.path.isfile(path)
            return PRESENT if found else MISSING
        seen = self.seen[path] = state.signature(path)
        return _outline(path, seen) or self._digests.of(path)


def _outline(path: str, seen: _Signature) -> str | None:
    """Stand in for the digest of a framework's library, which is slower to hash than to link to.

    None of its code enters the result. Its ctime is left out, as uv changes that by hard-linking
    it into each new environment.
    """
    if seen and seen[0] > _LARGEST_HASHED and SHARED_LIBRARY.search(path):
        return f"{seen[0]} {seen[1]} {seen[3]}"
    return None


def _at_most_linked(path: str, seen: _Signature, now: _Signature, moment_ns: int) -> bool:
    """Say whether a package's file is untouched, but for uv linking it into another environment.

    That sets its ctime. A write would show in its mtime, and a replacement in its folder's ctime.
    """
    if "/site-packages/" not in path or seen is None or now is None:
        return False
    folder = state.signature(os.path.dirname(path))
    if folder is None or _changed_since(folder, moment_ns):
        return False
    return (now[:2], now[3]) == (seen[:2], seen[3]) and now[1] + _SECOND_NS < moment_ns


def _changed_since(signature: tuple[int, int, int, int], moment_ns: int) -> bool:
    changed = signature[2]
    latest = changed + _SECOND_NS if changed % _SECOND_NS == 0 else changed
    # A time in the future comes from another machine's clock, and says nothing.
    return latest > moment_ns and changed < time.time_ns() + _SECOND_NS


def explain(fact: str, before: str, now: str) -> str:
    name = fact[1:].rstrip("/")
    if now == MISSING:
        return f"{name} is gone"
    if before == UNSETTLED:
        return f"{name} changed while it was being compiled"
    return f"{name} {'is new' if before == MISSING else 'changed'}"


class Seal(Struct, frozen=True):
    """Proof, from file signatures alone, that nothing changed since all was found fresh."""

    key: str
    paths: list[str]
    signatures: str

    def holds(self, key: str) -> bool:
        return key == self.key and self.signatures == state.key_of(
            list(map(state.signature, self.paths))
        )


def seal(observer: Observer, key: str, looked_ns: int, own: Iterable[str]) -> Seal | None:
    """Seal what an observer saw, unless an input was so new that an edit might not show.

    `own` holds the starts of paths that only this build writes.
    """
    prefixes = tuple(own)
    for path, seen in observer.seen.items():
        if seen and _changed_since(seen, looked_ns - _TICK_NS) and not path.startswith(prefixes):
            return None
    return Seal(key, list(observer.seen), state.key_of(list(observer.seen.values())))
