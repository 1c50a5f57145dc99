"""Runs polywheel, and pauses it just before a chosen operation of a step.

Usage: python pausing.py FOLDER STEP COUNT [ARGUMENT...]

The run pauses before the COUNT-th operation after STEP says that it is running, or at the end of a
step that has fewer. It then writes FOLDER/paused, and goes on once FOLDER/resume exists.
"""

import os
import runpy
import sys
import time
from pathlib import Path

# The audit events of the operations that change files or start processes, apart from `open`.
OPERATIONS = ("os.mkdir", "os.rename", "os.remove", "os.link", "os.symlink", "subprocess.Popen")


class Pauser:
    """Takes the place of stderr to see which step is running, and counts that step's operations."""

    def __init__(self, folder, step, count):
        self._stderr = sys.stderr
        self._folder = folder
        self._step = step
        self._remaining = count
        self._counting = False
        self._has_paused = False

    def __getattr__(self, name):
        return getattr(self._stderr, name)

    def write(self, text):
        if text.startswith(f"{self._step} "):
            if "running" in text:
                self._counting = True
            elif self._counting:
                self._pause("the end of the step")
        return self._stderr.write(text)

    def on_audit_event(self, event, arguments):
        if not self._counting:
            return
        if event == "open":
            _, _, flags = arguments
            counts = flags & (os.O_WRONLY | os.O_RDWR)
        else:
            counts = event in OPERATIONS
        if counts:
            self._remaining -= 1
            if self._remaining == 0:
                self._pause(f"{event} {arguments[0]}")

    def _pause(self, moment):
        if self._has_paused:
            return
        self._has_paused = True
        (self._folder / "paused").write_text(moment)
        # polywheel puts Ctrl-C off while a process starts, so a signal alone may not end this.
        while not (self._folder / "resume").exists():
            time.sleep(0.01)


def main(folder, step, count, *arguments):
    pauser = Pauser(Path(folder), step, int(count))
    sys.stderr = pauser
    sys.addaudithook(pauser.on_audit_event)
    sys.dont_write_bytecode = True  # Or the count would depend on what earlier runs imported.
    sys.argv = ["polywheel", *arguments]
    sys.path[0] = ""  # As with `python -m`.
    runpy.run_module("polywheel", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
