"""Tries each address of a file in turn, and goes round again while one of them may yet answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from time import sleep

from polywheel._base.context import Context
from polywheel._base.errors import ToolchainError
from polywheel._toolchains import addresses
from polywheel._toolchains.failures import AttemptFailed, BadContent

_DEFAULT_TRIES = 5
# Wrong bytes may be one bad transfer, but they are too costly to ask for many times.
_TRIES_FOR_BAD_CONTENT = 2
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_BACK_OFF_SECONDS = 30
# An attempt that makes progress uses up no try, so the rounds need a limit of their own.
_MAX_ROUNDS = 200


class Retrier:
    """The attempts at one download. `partial` is the file that they append to."""

    def __init__(self, ctx: Context, name: str, candidates: Sequence[str], partial: Path) -> None:
        self._ctx = ctx
        self._name = name
        self._partial = partial
        self._max_tries = ctx.count("POLYWHEEL_HTTP_TRIES") or _DEFAULT_TRIES
        self._remaining = list(candidates)
        self._last_failures: dict[str, AttemptFailed] = {}
        self._tries_used: Counter[str] = Counter()
        self._most_bytes = 0

    def run(self, download_from: Callable[[str], str], mismatch_hint: str) -> str:
        """Call `download_from` with each address until it succeeds, and return its result."""
        for _ in range(_MAX_ROUNDS):
            for address in list(self._remaining):
                try:
                    return download_from(address)
                except AttemptFailed as failure:
                    self._count_failure(address, failure)
            if not self._remaining:
                break
            self._wait()
        raise self._final_error(mismatch_hint)

    def _count_failure(self, address: str, failure: AttemptFailed) -> None:
        """Note a failed attempt, and give up on its address if that has no try left."""
        self._last_failures[address] = failure
        self._ctx.report.detail(f"{addresses.for_message(address)}  {failure}")
        # A connection that keeps dropping but gets further each time will finish.
        size = self._partial.stat().st_size if self._partial.exists() else 0
        if size > self._most_bytes:
            self._most_bytes = size
        else:
            self._tries_used[address] += 1
        if self._tries_used[address] >= self._tries_allowed(failure):
            self._remaining.remove(address)

    def _tries_allowed(self, failure: AttemptFailed) -> int:
        """Return how many tries an address gets when it fails in this way."""
        if isinstance(failure, BadContent):
            return min(_TRIES_FOR_BAD_CONTENT, self._max_tries)
        if failure.retryable:
            return self._max_tries
        return 0

    def _wait(self) -> None:
        """Pause before the next round: twice as long each time, or as long as a server asked."""
        rounds = min(self._tries_used[address] for address in self._remaining)
        seconds = min(_FIRST_WAIT_SECONDS * 2 ** (rounds - 1), _LONGEST_BACK_OFF_SECONDS)
        for address in self._remaining:
            seconds = max(seconds, self._last_failures[address].retry_after)
        failure = self._last_failures[self._remaining[0]]
        self._ctx.report.note(f"{self._name}: {failure}; trying again in {seconds:.1f} s")
        sleep(seconds)

    def _final_error(self, mismatch_hint: str) -> ToolchainError:
        """List each address with its last failure."""
        details = []
        hint = "check the address and the proxy, or set POLYWHEEL_MIRROR"
        for address, failure in self._last_failures.items():
            details.append(f"{addresses.for_message(address)}  {failure}")
            if isinstance(failure, BadContent) and mismatch_hint:
                hint = mismatch_hint
        return ToolchainError(f"{self._name} could not be fetched", details=details, hint=hint)
