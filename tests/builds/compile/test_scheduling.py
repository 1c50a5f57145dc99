"""The order of compiles, their memory, and builds that are killed."""

import os
import signal
import subprocess
import sys

import pytest

from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._compile import engine
from polywheel._compile.run import machine
from tests.support.engine import Rig
from tests.support.processes import survivors, wait_until
from tests.support.workspace import Recorder

NAMES = ["a.c", "b.c", "c.c"]


@pytest.fixture
def rig(workspace):
    rig = Rig(workspace.root, workspace.env, *NAMES)
    rig.write("n.h", "#define N 1\n")
    for name, function in zip(NAMES, ("value", "b", "c"), strict=True):
        rig.write(name, f'#include "n.h"\nint {function}(void) {{ return N; }}\n')
    return rig


def compiler_that(rig, pattern, action):
    text = f'case "$*" in {pattern}) {action};; esac\nexec cc "$@"\n'
    rig.env["CC"] = str(rig.script("compiler", text))


def overlap(first, second):
    return min(first.end, second.end) - max(first.start, second.start) > 0.02


def test_the_longest_compile_starts_first(rig):
    compiler_that(rig, "*-c?c.c*", "sleep 1")
    rig.speed(jobs=1)
    rig.build()
    rig.edit("n.h", "1", "2")
    rig.build()
    assert rig.spans("compile")[0].label == "c.c"


def test_jobs_are_admitted_by_the_memory_that_they_took(rig, monkeypatch):
    hog = f"{sys.executable} -S -c 'import time; held = b\"x\" * 90_000_000; time.sleep(0.6)'"
    compiler_that(rig, "*-c?[ab].c*", hog)
    monkeypatch.setattr(machine, "measure", lambda: machine.Machine(3, 10**10))
    rig.build()
    large = [span for span in rig.spans("compile") if span.memory > 90e6]
    assert sorted(span.label for span in large) == ["a.c", "b.c"] and overlap(*large)
    monkeypatch.setattr(machine, "measure", lambda: machine.Machine(3, 200 * 10**6))
    rig.edit("n.h", "1", "2")
    rig.build()
    assert not overlap(*(span for span in rig.spans("compile") if span.label != "c.c"))


def test_a_killed_compile_is_named_and_tried_alone(rig):
    # The real driver reports its child's death, as it does when the kernel kills that child.
    killer = rig.script("killer", 'rmdir once 2>/dev/null && kill -9 $$\nexec "$@"\n')
    compiler_that(rig, "*-c?b.c*", f'exec cc -wrapper {killer} "$@"')
    (rig.root / "once").mkdir()
    assert (rig.build(), rig.value()) == (NAMES, 1)
    assert "killed on b.c, probably because memory ran out" in rig.report.warnings[0]
    *others, retry = sorted(rig.spans("compile"), key=lambda s: s.label == "b.c" and not s.failed)
    assert not any(overlap(retry, other) for other in others)


def test_one_that_is_killed_alone_too_fails_the_build(rig):
    compiler_that(rig, "*-c?b.c*", "kill -9 $$")
    with pytest.raises(BuildError, match=r"killed on b\.c even when it ran alone"):
        rig.build()


def test_a_script_is_handed_the_budget(rig):
    ctx = Context(rig.env | {"MAKEFLAGS": "-k -j64"}, Recorder())
    rig.speed(jobs=3)
    assert engine.script_variables(ctx, rig.graph(ctx)) == {
        "MAX_JOBS": "3",
        "CMAKE_BUILD_PARALLEL_LEVEL": "3",
        "MAKEFLAGS": "-k -j3",
    }
    assert ctx.report.notes[0].startswith("3 jobs as asked")


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_leaves_no_child_and_needs_no_clean(sample, sign):
    project = sample("tiny")
    stall = 'case "$*" in *-c?csrc/value.c*) rmdir once && sleep 600;; esac\nexec cc "$@"\n'
    project.write("compiler", "#!/bin/sh\n" + stall).chmod(0o755)
    (project.root / "once").mkdir()
    project.env |= {"CC": str(project.root / "compiler"), "MAX_JOBS": "1"}
    argv = [sys.executable, "-m", "polywheel", "compile"]
    with subprocess.Popen(argv, cwd=project.root, env=project.env) as build:
        wait_until(lambda: not (project.root / "once").exists())
        wait_until(lambda: list(project.root.glob("build/polywheel/*/build-log-?.json")))
        os.kill(build.pid, sign)
        assert build.wait(30) != 0
    wait_until(lambda: not survivors(project.root))
    assert "compiled 1, linked 1" in project.polywheel("compile")
