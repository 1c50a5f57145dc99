"""What a release gave to scripts, hooks and wheels, and the variables that it read."""

import inspect
import json
import runpy

import pytest

from tests.builds.released import situations
from tests.unit.released.interface import (
    RELEASES,
    broken_calls,
    each_release,
    missing,
    parse_signature,
)

# Each hook writes down the type of every attribute of its argument.
HOOKS = """
import json, pathlib

def type_of(value):
    if isinstance(value, pathlib.Path):
        return "Path"
    name = type(value).__name__
    if isinstance(value, (list, dict)) and value:
        items = list(value.values()) if isinstance(value, dict) else value
        return f"{name} of {type_of(items[0])}"
    return name

def record(hook, build):
    names = [name for name in dir(build) if not name.startswith("_")]
    types = {name: type_of(getattr(build, name)) for name in names}
    pathlib.Path(f"{hook}.json").write_text(json.dumps(types))
    build.env["SET_BY"] = hook
"""


def each_situation():
    for version, release in RELEASES.items():
        for name, variables in release["variables"]["situations"].items():
            yield pytest.param(name, variables, id=f"{version}-{name}")


@pytest.mark.parametrize(("situation", "variables"), list(each_situation()))
def test_variables_are_read_and_given(tmp_path, workspace, situation, variables):
    # Some variables are read only while an environment is made, so the store must be new.
    env = workspace.env | {"POLYWHEEL_CACHE_DIR": str(tmp_path / "store")}
    project = situations.TracedProject(tmp_path, env)
    getattr(situations, situation)(project)
    assert missing(variables["reads"], project.variables_read()) == []
    assert missing(variables["gives"], project.variables_given()) == []


@each_release
def test_hooks_are_called_with_what_they_were(release, sample):
    project = sample("plugin")
    project.configure('hooks = "hooks.py"')
    project.write("hooks.py", HOOKS)
    for hook in release["hooks"]["names"]:
        project.append("hooks.py", f"def {hook}(build): record('{hook}', build)")
    project.append("plugin/build.sh", 'test "$SET_BY" = before_plugin')
    # Every list and dict gets an item, so that the type of its items shows.
    project.append(
        "pyproject.toml",
        """
        [tool.polywheel.backends.acme]
        device = "apu"
        archs = ["a1"]
        [tool.polywheel.features.maths]
        headers = ["math.h"]
        [tool.polywheel.toolchains.mytool]
        path = "csrc"
        """,
    )
    project.polywheel("develop")
    released = release["hooks"]["build"]
    for hook in release["hooks"]["names"]:
        types = json.loads((project.root / f"{hook}.json").read_text())
        assert {name: types.get(name) for name in released} == released, hook


@each_release
def test_the_loader_keeps_its_functions_and_variables(release, sample):
    tiny = sample("tiny")
    tiny.polywheel("wheel")
    loader = runpy.run_path(str(tiny.unpack() / "tiny/_native.py"))
    signatures = release["loader"]["signatures"]
    assert missing(signatures, loader) == []
    for name, text in signatures.items():
        assert broken_calls(parse_signature(text), inspect.signature(loader[name])) == [], name

    info_keys = tiny.evaluate("import tiny; print(*tiny._native.info())").split()
    assert missing(release["loader"]["info-keys"], info_keys) == []
    for variable in release["loader"]["variables"]:
        overrides = {variable.replace("ACME", "TINY"): "no-such-thing"}
        assert "no-such-thing" in tiny.evaluate("import tiny", ok=False, **overrides)


@each_release
def test_a_package_adds_a_backend_through_the_entry_point_group(release, sample):
    project = sample("tiny")
    project.edit("pyproject.toml", "backends.cpu", "backends.zenith")
    project.write("site/zenith.py", 'BACKEND = {"device": "zpu", "default-archs": ["z2"]}\n')
    project.write("site/zenith-1.0.dist-info/METADATA", "Name: zenith\nVersion: 1.0\n")
    entry_points = f"[{release['backend-entry-points']}]\nzenith = zenith:BACKEND\n"
    project.write("site/zenith-1.0.dist-info/entry_points.txt", entry_points)
    project.polywheel("wheel", PYTHONPATH=project.root / "site")
    assert project.evaluate("import tiny; print(tiny._native.info()['device'])") == "zpu"
