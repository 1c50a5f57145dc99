"""Tries each address of a file in turn, and repeats that round while a retry could succeed."""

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
# Wrong content may be a single corrupt transfer, but each retry downloads the whole file again.
_TRIES_FOR_BAD_CONTENT = 2
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_BACK_OFF_SECONDS = 30
# An attempt that makes progress is not counted as a try, so rounds need a limit of their own.
_MAX_ROUNDS = 200


class Retrier:
    """The attempts at one download.

    `candidates` are the addresses, in the order in which to try them. `partial` is the file that
    the attempts append to.
    """

    def __init__(self, ctx: Context, name: str, candidates: Sequence[str], partial: Path) -> None:
        self._ctx = ctx
        self._name = name
        self._partial = partial
        self._max_tries = ctx.count("POLYWHEEL_HTTP_TRIES") or _DEFAULT_TRIES
        self._remaining_addresses = list(candidates)
        self._last_failures: dict[str, AttemptFailed] = {}
        self._tries_used: Counter[str] = Counter()
        self._largest_partial_size = 0

    def run(self, download_from: Callable[[str], str], mismatch_hint: str) -> str:
        """Call `download_from` with each address until it succeeds, and return its result.

        If every address fails and one served the wrong content, the error's hint is
        `mismatch_hint`.
        """
        for _ in range(_MAX_ROUNDS):
            for address in list(self._remaining_addresses):
                try:
                    return download_from(address)
                except AttemptFailed as failure:
                    self._count_failure(address, failure)
            if not self._remaining_addresses:
                break
            self._wait()
        raise self._final_error(mismatch_hint)

    def _count_failure(self, address: str, failure: AttemptFailed) -> None:
        """Note a failed attempt, and give up on its address if that has no try left."""
        self._last_failures[address] = failure
        self._ctx.report.detail(f"{addresses.for_message(address)}  {failure}")
        # Do not count an attempt that got further than all earlier ones. A connection that keeps
        # dropping will still finish if each attempt adds bytes.
        size = self._partial.stat().st_size if self._partial.exists() else 0
        if size > self._largest_partial_size:
            self._largest_partial_size = size
        else:
            self._tries_used[address] += 1
        if self._tries_used[address] >= self._tries_allowed(failure):
            self._remaining_addresses.remove(address)

    def _tries_allowed(self, failure: AttemptFailed) -> int:
        """Return how many tries an address gets when it fails in this way."""
        if isinstance(failure, BadContent):
            return min(_TRIES_FOR_BAD_CONTENT, self._max_tries)
        if failure.retryable:
            return self._max_tries
        return 0

    def _wait(self) -> None:
        """Pause before the next round: twice as long each time, or as long as a server asked."""
        fewest_tries = min(self._tries_used[address] for address in self._remaining_addresses)
        back_off = _FIRST_WAIT_SECONDS * 2 ** (fewest_tries - 1)
        seconds = min(back_off, _LONGEST_BACK_OFF_SECONDS)
        for address in self._remaining_addresses:
            seconds = max(seconds, self._last_failures[address].retry_after)
        failure = self._last_failures[self._remaining_addresses[0]]
        self._ctx.report.note(f"{self._name}: {failure}; trying again in {seconds:.1f} s")
        sleep(seconds)

    def _final_error(self, mismatch_hint: str) -> ToolchainError:
        """Return an error that lists each address with its last failure."""
        details = []
        hint = "check the address and the proxy, or set POLYWHEEL_MIRROR"
        for address, failure in self._last_failures.items():
            details.append(f"{addresses.for_message(address)}  {failure}")
            if isinstance(failure, BadContent) and mismatch_hint:
                hint = mismatch_hint
        return ToolchainError(f"{self._name} could not be fetched", details=details, hint=hint)
