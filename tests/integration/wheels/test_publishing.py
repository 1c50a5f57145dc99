import functools
import hashlib
import http.server
import json
import sys
import threading

import pytest


@pytest.fixture
def served(workspace):
    """The URL of the project's dist/index on a loopback server."""
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=workspace.root / "dist" / "index"
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def manifest(project):
    return json.loads((project.root / "dist" / "manifest.json").read_text())


def outcomes(project):
    return [target["tests"] for target in manifest(project)["targets"].values()]


@pytest.mark.parametrize(
    ("layout", "index", "wanted"),
    [("single", "cpu/simple", "tiny"), ("split", "simple", "tiny[cpu]")],
)
def test_pip_and_uv_install_from_the_index(sample, served, tmp_path, layout, index, wanted):
    project = sample("tiny")
    project.edit("pyproject.toml", "[tool.polywheel]", f'[tool.polywheel]\nlayout = "{layout}"')
    project.polywheel("wheel")
    assert f"dist/index/{index}: " in project.polywheel("index")
    installers = {
        "pip": ["pip", "--isolated", "--disable-pip-version-check", "install", "--no-cache-dir"],
        "uv": ["uv", "pip", "install", "--no-config", "--no-cache", "--python", sys.executable],
    }
    for name, command in installers.items():
        where = ["--index-url", f"{served}/{index}", "--target", tmp_path / name, wanted]
        project.run(sys.executable, "-m", *command, *where, no_proxy="127.0.0.1")
        project.run(sys.executable, "-c", "import tiny._C; tiny._C.value()", cwd=tmp_path / name)


def test_the_manifest_holds_a_test_result_only_for_the_files_that_were_tested(sample):
    project = sample("tiny")
    project.polywheel("test")
    (wheel,) = project.wheels()
    recorded = manifest(project)
    (target,) = recorded["targets"].values()
    assert recorded["format"] == 1
    assert (
        recorded["wheels"][wheel.name]["sha256"] == hashlib.sha256(wheel.read_bytes()).hexdigest()
    )
    assert target["wheels"] == [wheel.name]
    assert target["compilers"]["c"].startswith(("gcc ", "clang "))
    assert "1 passed" in target["tests"]
    project.polywheel("wheel")
    assert manifest(project) == recorded

    project.write("csrc/value.c", "long value(void) { return -1; }")
    project.polywheel("wheel")
    assert outcomes(project) == [None]
    project.polywheel("test", ok=False)
    assert outcomes(project) == ["failed"]
    assert "failed its tests" in project.polywheel("index")
