import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import other_user
from tests.support.faults import clean_build, digests, whole_project
from tests.support.workspace import need

VALUE = "from tiny import _C; print(_C.value())"


@pytest.fixture
def project(tmp_path, ctx):
    return whole_project(tmp_path / "project", ctx.env)


@pytest.fixture
def ordinary(ctx):
    """A project and the command that runs polywheel, for a user who is not root and owns it."""
    # Not tmp_path, whose parents only their owner may enter.
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        project = whole_project(home / "project", ctx.env)
        command = [sys.executable, "-m", "polywheel"]
        if os.geteuid() == 0:
            python, env = other_user.install(home / "tools")
            project.env = env | {"HOME": name}
            project.run("chown", other_user.UID, home)
            project.run("chown", "-R", other_user.UID, ".")
            command = [*other_user.as_other_user(), python, *command[1:]]
        yield project, command


def test_two_builds_at_once_take_turns(project, tmp_path):
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(project.polywheel, ["wheel", "wheel"]))
    assert sorted("running, because" in output.partition("plugin")[2] for output in outputs) == [
        0,
        1,
    ]
    assert digests(project) == clean_build(project, tmp_path / "clean")


@pytest.mark.parametrize("harm", ["delete", "truncate", "garble"])
def test_damaged_state_is_made_again(project, harm):
    project.polywheel("wheel")
    good = digests(project)
    for path in [*project.root.glob("build/**/*"), *project.root.glob("dist/*.json")]:
        if path.is_file() and not path.is_symlink():
            data = path.read_bytes()
            path.unlink()
            if harm != "delete":
                path.write_bytes(data[: len(data) // 2] if harm == "truncate" else b"\xff\0" * 40)
    project.polywheel("wheel")
    assert digests(project) == good


def test_an_ordinary_user_builds_read_only_sources_and_is_told_what_is_not_writable(ordinary):
    project, polywheel = ordinary

    def refused(path, **env):
        output = project.run(*polywheel, "wheel", ok=False, **env)
        assert f"{project.root / path}" in output and "Permission denied" in output
        assert "hint: " in output and "Traceback" not in output

    project.run("chmod", "-R", "a-w", ".")
    refused("build")
    project.run("chmod", "u+w", ".")
    project.run(*polywheel, "wheel")
    (wheel,), good = project.wheels(), digests(project)
    assert wheel.stat().st_uid != 0
    assert project.run(sys.executable, "-c", VALUE, cwd=project.unpack()) == "42\n"

    refused("csrc/store", POLYWHEEL_CACHE_DIR="csrc/store")
    project.run("chmod", "a-w", "dist")
    refused("dist", SOURCE_DATE_EPOCH=10**9)
    assert digests(project) == good
    project.run("chmod", "u+w", "dist")
    project.run(*polywheel, "clean")
    assert not project.wheels()


def test_a_full_disk_is_named_and_loses_nothing(project, tmp_path):
    unshare = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "x", tmp_path], check=False).returncode:
        pytest.skip("this kernel allows no private mount")
    (tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=8m x ../disk && cp -r . ../disk && cd ../disk || exit 9
        "$0" -m polywheel wheel && sha256sum dist/*.whl > ../before || exit 9
        sed -i s/42/43/ csrc/include/value.h
        cat /dev/zero > filler 2> /dev/null
        "$0" -m polywheel wheel > ../failure 2>&1 && exit 9
        sha256sum -c ../before && rm filler && "$0" -m polywheel wheel && cp -r dist ../project
    """
    project.run(*unshare, "sh", "-c", script, sys.executable)
    failure = (tmp_path / "failure").read_text()
    assert "No space left" in failure and "Traceback" not in failure
    assert project.evaluate(VALUE) == "43"


def test_a_moved_checkout_builds_its_own_sources(project, tmp_path):
    project.polywheel("wheel")
    old = project.root
    project.root = shutil.copytree(old, tmp_path / "a $copy: 'é'", symlinks=True)
    kept = sorted(old.glob("dist/*"))
    project.edit("csrc/include/value.h", "42", "43")
    project.polywheel("wheel")
    assert project.evaluate(VALUE) == "43"
    assert sorted(old.glob("dist/*")) == kept
