"""Bad input and an unfit machine get a cause and a remedy."""

import sys

import pytest

TARGET = "cpu-py{}{}".format(*sys.version_info)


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
