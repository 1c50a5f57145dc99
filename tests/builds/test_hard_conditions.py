import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.faults import clean_build, digests, whole_project
from tests.support.workspace import need

# Root with no capabilities is held to file modes like any other user.
ORDINARY_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


@pytest.fixture
def project(tmp_path, ctx):
    return whole_project(tmp_path / "project", ctx.env)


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


def test_read_only_sources_build_and_a_read_only_checkout_is_refused(project):
    command = [*ORDINARY_USER, sys.executable, "-m", "polywheel", "wheel"]
    project.run("chmod", "-R", "a-w", ".")
    output = project.run(*command, ok=False)
    assert "Permission denied" in output and "hint: " in output and "Traceback" not in output
    project.run("chmod", "u+w", ".")
    project.run(*command)
    project.run(*command[:-1], "clean")
    project.run("chmod", "-R", "u+w", ".")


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
    assert project.evaluate("from tiny import _C; print(_C.value())") == "43"


def test_a_moved_checkout_builds_its_own_sources(project, tmp_path):
    project.polywheel("wheel")
    old = project.root
    project.root = shutil.copytree(old, tmp_path / "a $copy: 'é'", symlinks=True)
    kept = sorted(old.glob("dist/*"))
    project.edit("csrc/include/value.h", "42", "43")
    project.polywheel("wheel")
    assert project.evaluate("from tiny import _C; print(_C.value())") == "43"
    assert sorted(old.glob("dist/*")) == kept
