"""Looks at the processes that a test started."""

import contextlib
import os
import time
from pathlib import Path


def wait_until(condition, seconds=120):
    """Wait for a state. The limit is only there to end a test that would hang."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def survivors(folder):
    """Return the command lines of the live processes that are working under a folder."""
    command_lines = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It ended, or is not ours.
            if Path(os.readlink(entry / "cwd")).is_relative_to(folder):
                command_lines.append((entry / "cmdline").read_text().replace("\0", " "))
    return command_lines
