"""The ways in which one attempt at a download fails."""

from __future__ import annotations

from polywheel._base.errors import ToolchainError


class Failed(Exception):
    """One address did not give the file. `again` says whether asking once more could help."""

    def __init__(self, reason: str, *, again: bool = False, wait: float = 0) -> None:
        super().__init__(reason)
        self.again = again
        self.wait = wait


class BadContent(Failed):
    """The bytes came, and are not the right ones."""


class OfflineError(ToolchainError):
    """Something is not on this machine, and the network may not be used."""

    def __init__(self, *missing: str) -> None:
        super().__init__(
            "POLYWHEEL_OFFLINE is set, and the store lacks",
            details=missing,
            hint="bring a bundle: `invoke cache.export FILE`, then `invoke cache.import FILE`",
        )
