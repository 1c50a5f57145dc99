"""`plan` shows a build without running it."""

import json
import sys

TARGET = "cpu-py{}{}".format(*sys.version_info)


def test_plan_says_where_each_value_came_from_and_builds_nothing(sample):
    project = sample("tiny")
    (target,) = json.loads(project.polywheel("plan", "--json", "--jobs", "3", CXX="g++"))["targets"]
    assert target["id"] == TARGET
    assert target["extensions"]["tiny._C"]["sources"] == ["csrc/module.c", "csrc/value.c"]
    assert (target["origins"]["jobs"], target["origins"]["compiler"]) == ("--jobs", "CXX")
    assert "5 (from MAX_JOBS)" in project.polywheel("plan", MAX_JOBS=5)
    assert not (project.root / "build").exists()


def test_plan_shows_what_is_still_to_fetch(sample):
    project = sample("tiny")
    output = project.polywheel("plan", "--framework", "torch==2.9.1", POLYWHEEL_OFFLINE=1)
    assert f"{TARGET}-torch2.9" in output
    assert "to fetch        a build environment with torch==2.9.1" in output
