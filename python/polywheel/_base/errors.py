"""The errors that polywheel raises on purpose. A front prints them with no traceback."""

from __future__ import annotations

from collections.abc import Iterable


class PolywheelError(Exception):
    """A failure with a one-line cause, optional detail lines, and a remedy."""

    def __init__(self, message: str, *, details: Iterable[str] = (), hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.details = tuple(details)
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message]
        for detail in self.details:
            lines.append(f"  {detail}")
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class ConfigError(PolywheelError):
    """pyproject.toml, a variable or a flag says something that cannot be used."""


class MissingInterpreterError(PolywheelError):
    """No Python on this machine matches the request."""


class SdkError(PolywheelError):
    """A compiler, framework, SDK or feature is absent or unusable."""


class ToolchainError(PolywheelError):
    """A toolchain could not be fetched, verified or unpacked."""


class BuildError(PolywheelError):
    """A step could not produce its result."""


class AuditError(BuildError):
    """A wheel is not fit to ship."""


class CommandError(BuildError):
    """A subprocess could not start, or exited with a failure."""


def near_match(word: str, known: Iterable[str]) -> str:
    """Return ` (did you mean X?)`, or an empty string when no known word is similar."""
    import difflib  # Imported here, because only error messages need it.

    close = difflib.get_close_matches(word.lower().replace("_", "-"), list(known), n=2)
    if not close:
        return ""
    return f" (did you mean {' or '.join(close)}?)"
