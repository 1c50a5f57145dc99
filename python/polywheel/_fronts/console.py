"""Shows events: a live bar on a terminal, and plain lines everywhere else.

It writes to stderr, so that stdout holds only a task's answer.
"""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING

from polywheel._base.events import Reporter, amount, redact

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_PLAIN_PROGRESS_SECONDS = 10
RED, GREEN, YELLOW, BOLD = "31", "32", "33", "1"


class Console(Reporter):
    def __init__(self, *, verbose: bool, live: bool, colour: bool) -> None:
        self.seconds: dict[str, dict[str, float]] = {}
        """The time of each step, by target."""
        self._verbose = verbose
        self._live = live
        self._colour = colour
        self._said: set[str] = set()
        self._last_progress: dict[str, float] = {}
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}
        self._lock = threading.RLock()

    def paint(self, text: str, style: str) -> str:
        return f"\033[{style}m{text}\033[0m" if self._colour else text

    def line(self, text: str) -> None:
        # While a bar is live, rich stands in for sys.stderr and prints above the bar.
        with self._lock:
            print(redact(text), file=sys.stderr, flush=True)

    def error(self, text: str) -> None:
        self.end_bars()
        self.line(f"{self.paint('error:', RED)} {text}")

    def _once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.line(text)

    def note(self, message: str) -> None:
        self._once(f"note: {message}")

    def warn(self, message: str) -> None:
        self._once(f"{self.paint('warning:', YELLOW)} {message}")

    def detail(self, message: str) -> None:
        if self._verbose:
            self.line(message)

    def output(self, line: str) -> None:
        self.line(line)

    def step_started(self, step: str, target: str, reason: str) -> None:
        self.line(f"{self.paint(f'{step:<8}', BOLD)} {target}: running, because {reason}")

    def step_finished(self, step: str, target: str, status: str, seconds: float) -> None:
        self.end_bars()
        times = self.seconds.setdefault(target, {})
        times[step] = times.get(step, 0) + seconds
        shown = self.paint(status, RED if status in ("failed", "interrupted") else GREEN)
        self.line(f"{self.paint(f'{step:<8}', BOLD)} {target}: {shown} ({seconds:.2f} s)")

    def progress(self, label: str, done: int, total: int | None, *, unit: str = "") -> None:
        count = amount(done, unit) + (f" of {amount(total, unit)}" if total else "")
        with self._lock:
            if self._live:
                self._draw(redact(label), done, total, count)
                return
            now = time.monotonic()
            if now - self._last_progress.setdefault(label, now) >= _PLAIN_PROGRESS_SECONDS:
                self._last_progress[label] = now
                self.line(f"  {label}: {count}")

    def _draw(self, label: str, done: int, total: int | None, count: str) -> None:
        if self._bars is None:
            from rich import console, progress

            self._bars = progress.Progress(
                progress.TextColumn("  {task.description}", markup=False),
                progress.BarColumn(),
                progress.TextColumn("{task.fields[count]}"),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True, no_color=not self._colour, soft_wrap=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bars.start()
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(label, count=count)
        self._bars.update(self._tasks[label], completed=done, total=total, count=count)
        if done == total:
            self._bars.remove_task(self._tasks.pop(label))
            if not self._tasks:
                self.end_bars()

    def end_bars(self) -> None:
        with self._lock:
            if self._bars:
                self._bars.stop()
            self._bars = None
            self._tasks.clear()
            self._last_progress.clear()
