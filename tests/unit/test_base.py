import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from polywheel._base import files, globs, process
from polywheel._base.errors import CommandError, ConfigError
from polywheel._base.freshness import Digests, Stamp
from polywheel._base.locks import locked
from polywheel._fronts.boundary import boundary
from tests.support.processes import survivors, wait_until


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("src/*.c", ["src/.hidden.c", "src/a.c"]),
        ("./src//**/*.c", ["src/.hidden.c", "src/a.c", "src/b [1]/c.c"]),
        ("src/b [1]", ["src/b [1]/c.c"]),
        ("src/b [1]/*.c", ["src/b [1]/c.c"]),
        ("src/[a-b].?", ["src/a.c", "src/a.h"]),
        ("**/a.[!c]", ["src/a.h"]),
        ("absent/*.c", []),
    ],
)
def test_patterns(workspace, pattern, expected):
    for name in ("src/a.c", "src/a.h", "src/.hidden.c", "src/b [1]/c.c"):
        workspace.write(name, "")
    (workspace.root / "src" / "loop").symlink_to(".")
    assert globs.expand(workspace.root, pattern) == expected


@pytest.mark.parametrize(("text", "meaning"), [("YES", True), (" off", False), ("", None)])
def test_switches(ctx, text, meaning):
    assert ctx.with_env({"X": text}).switch("X") is meaning


def test_a_switch_that_is_neither_on_nor_off_is_an_error(ctx):
    with pytest.raises(ConfigError, match="X=2 is neither"):
        ctx.with_env({"X": "2"}).switch("X")


def test_a_stamp_follows_content_and_not_time(ctx, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    source.write_text("one")
    output.write_text("made")
    digests = Digests(ctx, tmp_path / "digests")

    def stamp():
        return Stamp(ctx, tmp_path / "stamp", digests, {"in": digests.of(source)})

    assert stamp().why_stale() == "no earlier result"
    stamp().record([output])
    os.utime(source, (1, 1))
    assert stamp().why_stale() is None
    output.write_text("edit")
    assert stamp().why_stale() == "out was altered"
    source.write_text("two")
    os.utime(source, (1, 1))
    assert stamp().why_stale() == "in changed"
    (tmp_path / "stamp").write_text("{")
    assert stamp().why_stale() == "no earlier result"
    assert "damaged" in ctx.report.warnings[0]


def test_a_failure_replays_its_output_with_no_credentials(ctx, tmp_path):
    ctx = ctx.changed(log=tmp_path / "log")
    with pytest.raises(CommandError, match="sh exited with status 3") as caught:
        process.run(ctx, ["sh", "-c", "echo http://me:hunter2@localhost/a?token=hunter2; exit 3"])
    assert caught.value.details[0] == "http://***@localhost/a?***"
    assert "hunter2" not in ctx.log.read_text()


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_its_parent(tmp_path, sign):
    code = (
        "import os; from polywheel._base import context, process;"
        "process.run(context.Context(os.environ), ['sh', '-c', 'sleep 600 & touch up; wait'])"
    )
    parent = subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.DEVNULL)
    wait_until((tmp_path / "up").exists)
    time.sleep(0.05)
    assert len(survivors(tmp_path)) >= 3
    parent.send_signal(sign)
    assert parent.wait(30) != 0
    wait_until(lambda: not survivors(tmp_path))


@pytest.mark.parametrize("moment", [1, 2])
def test_an_interrupt_while_a_process_starts_loses_none(ctx, monkeypatch, moment):
    started = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            started.append(self)
            if len(started) == moment:
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        process.run(ctx, ["sleep", "60"])
    assert [each.returncode for each in started] == [0, -signal.SIGINT]


@pytest.mark.parametrize("last", [False, True])
def test_an_interrupt_in_a_finalizer_still_stops_the_run(capsys, last):
    with pytest.raises(SystemExit) as stop, boundary():
        doomed = set()
        weakref.finalize(doomed, signal.raise_signal, signal.SIGINT)
        del doomed
        if not last:
            print("carried on".upper())
    assert stop.value.code == 130
    assert capsys.readouterr() == ("", "error: interrupted; the next run goes on from here\n")


def test_another_error_in_a_finalizer_is_still_reported(monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with boundary():
        weakref.finalize(set(), int, "x")
    assert [each.exc_type for each in reported] == [ValueError]


def test_waiting_for_a_lock_says_so(ctx, tmp_path):
    def take():
        with locked(ctx, Path(tmp_path, "lock"), "the store"):
            ctx.report.note("taken")

    waiter = threading.Thread(target=take)
    with locked(ctx, tmp_path / "lock", "the store"):
        waiter.start()
        wait_until(lambda: ctx.report.notes)
    waiter.join()
    assert ctx.report.notes == [
        "waiting for another polywheel process that is using the store",
        "taken",
    ]


def test_a_lock_whose_file_was_removed_meanwhile_still_keeps_others_out(ctx, tmp_path):
    path = tmp_path / "build" / "lock"

    def take():
        with (
            locked(ctx, path, "the checkout"),
            path.open() as rival,
            pytest.raises(BlockingIOError),
        ):
            fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)

    with ThreadPoolExecutor() as pool:
        with locked(ctx, path, "the checkout"):
            waiter = pool.submit(take)
            wait_until(lambda: ctx.report.notes)
            files.remove(path.parent)
        waiter.result()
