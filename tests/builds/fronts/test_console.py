"""Output on a terminal and in a pipe."""

import os
import pty
import subprocess
import sys


def test_a_reader_that_leaves_early_gets_no_error(workspace):
    assert workspace.run("sh", "-c", '"$0" -m polywheel schema | true', sys.executable) == ""


def test_a_terminal_gets_colour_unless_it_is_refused(sample):
    project = sample("tiny")

    def on_terminal(*arguments, **env):
        ours, theirs = pty.openpty()
        command = [sys.executable, "-m", "polywheel", *arguments]
        env = project.env | {"TERM": "xterm", "NO_COLOR": ""} | env
        subprocess.run(command, cwd=project.root, env=env, stderr=theirs, check=True)
        return os.read(ours, 1 << 16).decode()

    first = on_terminal("compile")
    assert "\033[1m" in first and "━" in first
    assert "\033" not in on_terminal("compile", NO_COLOR="1")
