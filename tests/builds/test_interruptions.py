"""Stops builds at many moments. FAULT_ROUNDS and FAULT_SEED make a longer or another run.

No test races the build. Each waits until the build has reached a state, and the build cannot end
before it has been signalled, so the load on the machine does not matter.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest

from tests.support.faults import clean_build, digests, whole_project
from tests.support.processes import survivors, wait_until
from tests.support.workspace import REPO, need

ROUNDS = int(os.environ.get("FAULT_ROUNDS", "10"))
SEED = int(os.environ.get("FAULT_SEED", "0"))
SIGNALS = (signal.SIGINT, signal.SIGKILL)
# About how many times each step changes a file or starts a process. A round pauses at one of them.
OPERATIONS = {"fetch": 15, "plugin": 25, "compile": 55, "wheel": 40, "test": 75}

# Each program below stalls while a file named after it is in the markers folder. The switch is
# not a variable, since a changed variable would itself make the next run build again.
STALL = 'touch "{markers}/paused"; exec sleep 600'
COMPILER = """\
#!/bin/sh
{real} "$@" || exit
case "$*" in *-shared*) job=linker ;; *value.c*) job=compiler ;; *) exit ;; esac
[ -e "{markers}/$job" ] || exit 0
while [ "$1" != -o ]; do shift; done
truncate -s 100 "$2"
{stall}
"""
PLUGIN = """
if [ -e "{markers}/script" ]; then
  truncate -s 100 "$POLYWHEEL_PLUGIN_OUT/libkernels.a"
  {stall}
fi
"""
TEST = """
import pathlib, time

def test_stall():
    if pathlib.Path("{markers}/pytest").exists():
        pathlib.Path("{markers}/paused").touch()
        time.sleep(600)
"""


@pytest.fixture(scope="module")
def undisturbed():
    return {}


@pytest.fixture
def markers(tmp_path):
    """The folder through which a test and its build tell each other where they are."""
    (tmp_path / "markers").mkdir()
    return tmp_path / "markers"


@pytest.fixture
def project(tmp_path, ctx, markers, undisturbed):
    project = whole_project(tmp_path / "project", ctx.env)
    stall = STALL.format(markers=markers)
    for variable, name in (("CC", "gcc"), ("CXX", "g++")):
        wrapper = tmp_path / name
        wrapper.write_text(COMPILER.format(real=need(name), markers=markers, stall=stall))
        wrapper.chmod(0o755)
        project.env[variable] = str(wrapper)
    project.append("plugin/build.sh", PLUGIN.format(markers=markers, stall=stall))
    project.write("tests/test_stall.py", TEST.format(markers=markers))
    if not undisturbed:
        undisturbed.update(clean_build(project, tmp_path / "reference"))
    return project


def build_other_sources(project):
    """Leave results of other sources, which the next builds must not take for their own."""
    edits = (("csrc/include/value.h", "42", "41"), ("plugin/kernel.c", "0", "1"))
    for name, old, new in edits:
        project.edit(name, old, new)
    project.polywheel("wheel")
    for name, old, new in edits:
        project.edit(name, new, old)


def stop_build(project, markers, launcher, reached, sign):
    """Start a build, signal it once `reached()` holds, and check what it leaves."""
    log = markers / "stderr"
    with log.open("w") as stderr:
        build = subprocess.Popen(
            [sys.executable, *launcher, "build"],
            cwd=project.root,
            env=project.env,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        wait_until(lambda: reached() or build.poll() is not None, seconds=600)
        assert build.returncode is None, log.read_text()
        os.killpg(build.pid, sign)
        (markers / "resume").touch()
        build.wait(timeout=120)
    finally:
        if build.returncode is None:  # A failed test must not leave a stalled build.
            os.killpg(build.pid, signal.SIGKILL)
            build.wait()
    assert build.returncode != 0 and "Traceback" not in log.read_text(), log.read_text()
    if sign == signal.SIGKILL:
        wait_until(lambda: not survivors(project.root))
    assert survivors(project.root) == []
    assert all(zipfile.ZipFile(wheel).testzip() is None for wheel in project.wheels())


def check_next_run(project, task, undisturbed):
    project.polywheel(task)
    assert digests(project) == undisturbed
    assert not list((project.root / "dist").glob("*.partial"))
    shutil.rmtree(project.root.parent)  # A long run would fill the disk.


@pytest.mark.parametrize("number", range(ROUNDS))
def test_the_run_after_a_stopped_one_gives_the_same_bytes(
    tmp_path, project, markers, undisturbed, number
):
    chance = random.Random(f"{SEED}-{number}")
    # There is an odd number of steps, so any ten rounds stop each of them with each signal.
    step = list(OPERATIONS)[number % len(OPERATIONS)]
    sign = SIGNALS[(number + SEED) % len(SIGNALS)]
    if step == "fetch":
        project.env["POLYWHEEL_CACHE_DIR"] = str(tmp_path / "store")
    elif chance.random() < 0.5:
        build_other_sources(project)

    count = chance.randint(1, OPERATIONS[step])
    launcher = [REPO / "tests/support/pausing.py", markers, step, str(count)]
    stop_build(project, markers, launcher, (markers / "paused").exists, sign)
    print(f"{sign.name} in {step}, before {(markers / 'paused').read_text()}")
    check_next_run(project, "build" if step == "test" else "wheel", undisturbed)


@pytest.mark.parametrize("sign", SIGNALS, ids=lambda sign: sign.name)
@pytest.mark.parametrize("program", ["script", "compiler", "linker", "pytest"])
def test_a_program_that_is_stopped_halfway_leaves_nothing_that_is_used(
    project, markers, undisturbed, program, sign
):
    build_other_sources(project)
    (markers / program).touch()
    stop_build(project, markers, ["-m", "polywheel"], (markers / "paused").exists, sign)
    (markers / program).unlink()
    check_next_run(project, "build" if program == "pytest" else "wheel", undisturbed)


@pytest.mark.parametrize("sign", SIGNALS, ids=lambda sign: sign.name)
def test_a_half_made_environment_is_made_again(tmp_path, project, markers, undisturbed, sign):
    store = tmp_path / "store"
    project.env["POLYWHEEL_CACHE_DIR"] = str(store)

    def environment_is_begun():
        return any("pyvenv.cfg" in names for _, _, names in os.walk(store))

    # uv cannot be stalled, so the tests are. However late the signal is, the build is still there.
    (markers / "pytest").touch()
    stop_build(project, markers, ["-m", "polywheel"], environment_is_begun, sign)
    check_next_run(project, "wheel", undisturbed)
