import sys
import sysconfig
from pathlib import Path

import pytest

from polywheel._base import process
from polywheel._base.errors import ConfigError, MissingInterpreterError
from polywheel._envs.interpreters import find_interpreter
from tests.support.packages import make_venv

MINOR = sys.version_info[1]


def pretend(path, version):
    """Write a program that answers as this Python does, but for its version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    patch = f"import sys; sys.version_info = {version}; sys.executable = '$0'"
    path.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sysconfig; {patch}\n$2"\n')
    path.chmod(0o755)
    return path


def test_the_running_interpreter_is_the_default(ctx):
    python = find_interpreter(ctx, None)
    assert python.executable == Path(sys.executable)
    assert python.label == f"py3{MINOR}"
    assert python.ext_suffix == sysconfig.get_config_var("EXT_SUFFIX")
    assert Path(python.include_dirs[0], "Python.h").exists()
    assert "-g" not in python.cflags


@pytest.mark.parametrize("spelling", ["3.{}", "python3.{}", "py3{}", "cp3{}", " 3.{} "])
def test_a_version_can_be_spelled_many_ways(ctx, spelling):
    assert find_interpreter(ctx, spelling.format(MINOR)) == find_interpreter(ctx, None)


def test_an_interpreter_is_asked_only_once(ctx, monkeypatch):
    first = find_interpreter(ctx, None)
    monkeypatch.setattr(process, "capture", None)
    assert find_interpreter(ctx, None) == first


def test_an_environment_is_kept_apart_from_its_base(ctx, tmp_path):
    python = make_venv(ctx, tmp_path / "my env é")
    found = find_interpreter(ctx, str(tmp_path / "my env é"))
    assert found.executable == python
    assert found.site_dirs[0].is_relative_to(tmp_path)
    assert found.include_dirs == find_interpreter(ctx, None).include_dirs


@pytest.mark.parametrize(
    ("variable", "pattern"),
    [("PYENV_ROOT", "versions/3.77.{}"), ("UV_PYTHON_INSTALL_DIR", "cpython-3.77.{}-linux")],
)
def test_versions_that_are_not_on_path_are_found(ctx, tmp_path, variable, pattern):
    for micro in (2, 10):
        pretend(tmp_path / pattern.format(micro) / "bin/python3.77", (3, 77, micro))
    shim = tmp_path / "shims/python3.77"
    shim.parent.mkdir()
    shim.write_text("#!/bin/sh\nexit 127\n")
    shim.chmod(0o755)
    ctx = ctx.with_env({variable: str(tmp_path), "PATH": str(shim.parent)})
    assert find_interpreter(ctx, "3.77").version == (3, 77, 10)
    assert find_interpreter(ctx, "3.77.2").version == (3, 77, 2)


@pytest.mark.parametrize("request_", ["3.78", f"3.{MINOR}.99", "/no/such/python", "banana"])
def test_a_missing_interpreter_is_named(ctx, request_):
    with pytest.raises(MissingInterpreterError, match=request_):
        find_interpreter(ctx, request_)


@pytest.mark.parametrize("text", ["#!/bin/sh\necho hello\n", "#!/bin/sh\nexit 3\n", "plain text"])
def test_a_file_that_is_no_python_is_refused(ctx, tmp_path, text):
    (tmp_path / "python").write_text(text)
    (tmp_path / "python").chmod(0o755)
    with pytest.raises(ConfigError, match="is not a working Python"):
        find_interpreter(ctx, str(tmp_path / "python"))


def test_an_old_python_is_refused(ctx, tmp_path):
    for request in ("3.8", str(pretend(tmp_path / "python", (3, 8, 0)))):
        with pytest.raises(ConfigError, match="not supported"):
            find_interpreter(ctx, request)
