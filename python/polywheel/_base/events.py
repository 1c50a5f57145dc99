"""What the user is told: the events that the library reports, and helpers for their text."""

from __future__ import annotations

import re

# The `user:password@` of a URL.
_URL_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
# A URL up to its `?`, then its query, which may hold a token or a signature.
_URL_QUERY = re.compile(r"(https?://[^\s?]+\?)[^\s'\"]+")
# A private conda channel has its token in the path: `https://HOST/t/TOKEN/`. Group 2 is the token.
CONDA_TOKEN = re.compile(r"(://[^/\s]+/t/)([^/\s]+)(?=/)")


class Reporter:
    """Receives events. This base class ignores them, and a front overrides those that it shows."""

    def note(self, message: str) -> None:
        """A choice or fact that the user should see."""

    def warn(self, message: str) -> None:
        """Something that is probably not what the user wants."""

    def detail(self, message: str) -> None:
        """A line for `--verbose` only."""

    def output(self, line: str) -> None:
        """A line from a subprocess that must be shown at once, such as a compiler error."""

    def progress(self, label: str, done: int, total: int | None, *, unit: str = "") -> None:
        """Report progress. `done == total` means finished. `unit` is `B` for bytes."""

    def step_started(self, step: str, target: str, reason: str) -> None:
        """A step found work to do."""

    def step_finished(self, step: str, target: str, status: str, seconds: float) -> None:
        """A step ended. `status` is what the user reads, such as `up to date`."""


def amount(count: int, unit: str = "B") -> str:
    """Format a number of bytes, as in `1.5 MB`. A count in any other unit stays a plain number."""
    if unit != "B":
        return str(count)
    for name, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {name}"
    return f"{count} B"


def redact(text: str) -> str:
    """Hide the user, password, token and query of every URL in a message or a log line."""
    if "://" not in text:  # A fast path, since every line of build output is redacted.
        return text
    text = CONDA_TOKEN.sub(r"\1***", text)
    text = _URL_USERINFO.sub("***@", text)
    return _URL_QUERY.sub(r"\1***", text)
