"""Stops builds at random moments. FAULT_ROUNDS and FAULT_SEED make a longer or another run."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from tests.support.faults import clean_build, digests, whole_project
from tests.support.processes import survivors, wait_until

ROUNDS = int(os.environ.get("FAULT_ROUNDS", "5"))
SEED = int(os.environ.get("FAULT_SEED", "0"))
STEPS = ("fetch", "plugin", "compile", "wheel", "test")


@pytest.fixture(scope="module")
def undisturbed():
    return {}


@pytest.mark.parametrize("number", range(ROUNDS))
def test_the_run_after_a_stopped_one_gives_the_same_bytes(tmp_path, ctx, undisturbed, number):
    chance = random.Random(f"{SEED}-{number}")
    step = STEPS[number % len(STEPS)]
    sign = (signal.SIGINT, signal.SIGKILL)[(number + SEED) % 2]
    project = whole_project(tmp_path / "project", ctx.env)
    if not undisturbed:
        undisturbed.update(clean_build(project, tmp_path / "reference"))
    if step == "fetch":
        project.env["POLYWHEEL_CACHE_DIR"] = str(tmp_path / "store")
    elif chance.random() < 0.5:
        # An earlier build of other sources leaves results that must not be taken for these.
        edits = (("csrc/include/value.h", "42", "41"), ("plugin/kernel.c", "0", "1"))
        for name, old, new in edits:
            project.edit(name, old, new)
        project.polywheel("wheel")
        for name, old, new in edits:
            project.edit(name, new, old)

    build = subprocess.Popen(
        [sys.executable, "-m", "polywheel", "build"],
        cwd=project.root,
        env=project.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    with build:
        assert any(line.startswith(step) and "running" in line for line in build.stderr)
        time.sleep(chance.random() ** 2 * (0.04 if step in ("fetch", "plugin") else 0.3))
        os.killpg(build.pid, sign)
        rest = build.stderr.read()
    assert build.returncode != 0 and "Traceback" not in rest, rest
    if sign == signal.SIGKILL:
        wait_until(lambda: not survivors(project.root))
    assert survivors(project.root) == []
    assert all(zipfile.ZipFile(wheel).testzip() is None for wheel in project.wheels())

    project.polywheel("build" if step == "test" else "wheel")
    assert digests(project) == undisturbed
    assert not list((project.root / "dist").glob("*.partial"))
    shutil.rmtree(tmp_path)
