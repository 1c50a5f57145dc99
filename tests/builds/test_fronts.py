import json
import os
import pty
import re
import subprocess
import sys

import pytest

from polywheel._config.load import read_toml
from polywheel._fronts.arguments import from_posargs
from tests.support.workspace import REPO

TARGET = "cpu-py{}{}".format(*sys.version_info)


def test_nox_takes_a_project_from_source_to_a_tested_wheel(sample):
    project = sample("tiny")
    output = project.nox("-s", "clean-cpu", "build-cpu", "--", "--jobs", "1", "-k", "value")
    (wheel,) = project.wheels()
    summary = output[output.index(f"\n{TARGET}: 1 passed") :]
    assert f"dist/{wheel.name}" in summary and " kB" in summary
    assert all(f"{step} " in summary for step in ("fetch", "plugin", "compile", "wheel", "test"))
    assert "\033" not in output
    assert list(project.root.glob("build/polywheel/**/logs/compile.log"))

    output = project.nox("-s", "wheel-cpu")
    assert f"compile  {TARGET}: up to date" in output
    assert f"wheel    {TARGET}: up to date" in output
    project.edit("csrc/include/value.h", "42", "43")
    output = project.nox("-s", "build-cpu", ok=False)
    assert "csrc/include/value.h changed" in output and "assert 43 == 42" in output


def test_each_backend_has_every_session(sample):
    project = sample("tiny")
    project.append("pyproject.toml", "[tool.polywheel.backends.XPU]")
    sessions = {item["name"] for item in json.loads(project.nox("--list", "--json"))}
    listing = project.nox("--list")
    assert "build-cpu" in sessions
    for step in ("clean", "fetch", "plugin", "compile", "wheel", "test", "build"):
        assert f"{step}-cpu" in listing and f"{step}-xpu" in listing


def test_invoke_runs_the_same_steps(sample):
    project = sample("tiny")
    project.write("tasks.py", "from polywheel.tasks import ns\n")
    output = project.run(sys.executable, "-m", "invoke", "compile", "--backend", "CPU", cwd="csrc")
    assert f"compile  {TARGET}: running" in output
    assert not project.wheels()


def test_plan_says_where_each_value_came_from_and_builds_nothing(sample):
    project = sample("tiny")
    (target,) = json.loads(project.polywheel("plan", "--json", "--jobs", "3", CXX="g++"))["targets"]
    assert target["id"] == TARGET
    assert target["extensions"]["tiny._C"]["sources"] == ["csrc/module.c", "csrc/value.c"]
    assert (target["origins"]["jobs"], target["origins"]["compiler"]) == ("--jobs", "CXX")
    assert "5 (from MAX_JOBS)" in project.polywheel("plan", MAX_JOBS=5)
    assert not (project.root / "build").exists()


def test_a_reader_that_leaves_early_gets_no_error(workspace):
    assert workspace.run("sh", "-c", '"$0" -m polywheel schema | true', sys.executable) == ""


def test_plan_shows_what_is_still_to_fetch(sample):
    project = sample("tiny")
    output = project.polywheel("plan", "--framework", "torch==2.9.1", POLYWHEEL_OFFLINE=1)
    assert f"{TARGET}-torch2.9" in output
    assert "to fetch        a build environment with torch==2.9.1" in output


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["--backend", "cpuu"], {}, "did you mean cpu?"),
        (["--jobs", "many"], {}, "--jobs is 'many'"),
        (["--only", "gpu*"], {}, f"the targets are {TARGET}"),
        (["--python", "3.99"], {}, "3.99"),
        (["--shard", "3/2"], {}, "--shard 3/2"),
        (["--sanitize", "thread"], {}, "--sanitize address"),
        ([], {"MAX_JOBS": "-1"}, "MAX_JOBS"),
        ([], {"CXX": "no-such-c++"}, "CXX"),
        ([], {"POLYWHEEL_COMPILER": "/opt/'c++"}, "balance its quotes"),
        ([], {"CFLAGS": "-DCAF\udce9"}, "is not valid UTF-8"),
    ],
)
def test_bad_input_gets_a_cause_and_a_remedy(sample, arguments, env, cause):
    output = sample("tiny").polywheel("wheel", *arguments, ok=False, **env)
    assert cause in output and "error: " in output and "hint: " in output


def test_a_source_pattern_that_matches_nothing_is_an_error(sample):
    project = sample("tiny")
    project.edit("pyproject.toml", '"csrc/*.c"', '"csrc/*.c", "csrc/*.cpp"')
    assert "nothing matches csrc/*.cpp" in project.nox("-s", "wheel-cpu", ok=False)
    project.edit("pyproject.toml", ', "csrc/*.cpp"]', ']\nexclude = ["csrc"]')
    assert "`exclude` leaves none" in project.polywheel("wheel", ok=False)


def test_a_search_folder_that_is_missing_gets_a_warning(sample):
    project = sample("plugin")
    own = 'include-dirs = ["csrc", "icnlude"]\nper-backend.cpu.library-dirs = "lbi"\nsources ='
    project.edit("pyproject.toml", "sources =", own)
    project.append("pyproject.toml", 'include-dirs = ["{plugin}/made", "plugin/kernel.c"]')
    project.append("pyproject.toml", '[tool.polywheel.backends.cpu]\ninclude-dirs = "sdk"')
    project.append("plugin/build.sh", 'mkdir "$POLYWHEEL_PLUGIN_OUT/made"')
    for _ in ("built", "up to date"):
        assert re.findall(r"tool.polywheel.(.*) is not a folder", project.polywheel("compile")) == [
            "backends.cpu.include-dirs: sdk",
            'extensions."plugged._C".include-dirs: icnlude',
            'extensions."plugged._C".per-backend.cpu.library-dirs: lbi',
            "plugin.include-dirs: plugin/kernel.c",
        ]


def test_the_configured_compiler_may_have_arguments_and_a_space_in_its_path(sample):
    project = sample("tiny")
    project.write("my tools/g++", '#!/bin/sh\nexec g++ "$@"\n').chmod(0o755)
    project.write("my tools/gcc", '#!/bin/sh\nexec gcc "$@"\n').chmod(0o755)
    project.write("csrc/include/value.h", "")
    project.configure("compiler = \"'my tools/g++' -DVALUE=5\"")
    project.polywheel("wheel")
    assert project.evaluate("from tiny import _C; print(_C.value())") == "5"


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


def test_another_system_gets_one_line(sample):
    code = "import sys, polywheel.__main__ as m; sys.platform = 'darwin'; m.main()"
    output = sample("tiny").run(sys.executable, "-c", code, "compile", ok=False)
    assert output == "error: building is not supported on darwin: use Linux\n"


@pytest.mark.parametrize(("name", "task"), [("msgspec", "compile"), ("packaging", "init demo")])
def test_a_missing_dependency_gets_one_line(sample, name, task):
    code = f"import sys; sys.modules[{name!r}] = None; import polywheel.__main__ as m; m.main()"
    output = sample("tiny").run(sys.executable, "-c", code, *task.split(), ok=False)
    assert output.startswith(f"error: {name}") and output.count("\n") == 1
    assert " is not installed: run `" in output


def test_flags_after_the_dashes_are_ours_or_pytests():
    words = ["--python=3.11", "-k", "a b", "--arch", "8.0", "--debug", "--pdb", "--", "--verbose"]
    assert from_posargs(words) == {
        "python": ["3.11"],
        "arch": ["8.0"],
        "debug": True,
        "pytest_args": ["-k", "a b", "--pdb", "--verbose"],
    }


def test_the_noxfile_brings_the_tools_dependencies():
    import nox

    listed = nox.project.load_toml(REPO / "noxfile.py")["dependencies"]
    assert listed == read_toml(REPO / "pyproject.toml")["project"]["dependencies"]
