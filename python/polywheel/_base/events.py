"""How the library tells a front what is happening."""

from __future__ import annotations


def amount(count: int, unit: str = "B") -> str:
    if unit != "B":
        return str(count)
    for name, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {name}"
    return f"{count} B"


class Reporter:
    """Receives events. This one drops them; a front overrides what it shows."""

    def note(self, message: str) -> None:
        """A choice or fact that the user should see."""

    def warn(self, message: str) -> None:
        """Something that is probably not what the user wants."""

    def detail(self, message: str) -> None:
        """A line for `--verbose` only."""

    def output(self, line: str) -> None:
        """A line from a subprocess that must be shown at once, such as a compiler error."""

    def progress(self, label: str, done: int, total: int | None, *, unit: str = "") -> None:
        """Work advanced. `done == total` ends it. `unit` is `B` for bytes."""

    def step_started(self, step: str, target: str, reason: str) -> None:
        """A step found work to do."""

    def step_finished(self, step: str, target: str, status: str, seconds: float) -> None:
        """A step ended. `status` is what the user reads, such as `up to date`."""
