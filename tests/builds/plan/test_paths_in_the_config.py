"""The sources, folders and compiler that the config names."""

import re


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
