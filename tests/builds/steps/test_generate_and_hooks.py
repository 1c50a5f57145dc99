import zipfile

import pytest


def test_generated_sources_are_compiled_and_shipped(sample):
    project = sample("tiny")
    (project.root / "csrc/value.c").unlink()
    project.configure('generate = [["python", "gen.py", "$HOME; a b"]]')
    project.write(
        "gen.py",
        """
        import os, sys
        open("csrc/value.c", "w").write("long value(void) { return 5; }")
        told = (sys.argv[1], os.environ["POLYWHEEL_BACKEND"])
        open("python/tiny/made.py", "w").write(f"TOLD = {told}")
        """,
    )
    project.polywheel("wheel")
    shown = project.evaluate("from tiny import _C, made; print(_C.value(), *made.TOLD)")
    assert shown == "5 $HOME; a b cpu"
    assert project.polywheel("wheel").count("up to date") == 3
    project.write("gen.py", "raise SystemExit('no schema')")
    assert "no schema" in project.polywheel("wheel", ok=False)


def test_hooks_set_variables_add_files_and_stop_the_build(sample):
    project = sample("plugin")
    project.configure('hooks = "hooks.py"')
    project.append("plugin/build.sh", 'test "$FROM_HOOK" = cpu')
    hooks = """
        def before_plugin(build):
            build.env["FROM_HOOK"] = build.backend

        def after_compile(build):
            assert build.modules["plugged._C"].exists()
            (build.files / "first.pth").write_text("")
        """
    project.write("hooks.py", hooks)
    project.polywheel("wheel")
    project.edit("hooks.py", "first.pth", "second.pth")
    project.polywheel("wheel")
    names = zipfile.ZipFile(*project.wheels()).namelist()
    assert "second.pth" in names and "first.pth" not in names

    project.write("hooks.py", "def after_fetch(build):\n    raise SystemExit('wrong SDK')")
    assert "wrong SDK" in project.polywheel("wheel", ok=False)
    project.write("hooks.py", "def after_compiling(build): ...")
    assert "did you mean after_compile" in project.polywheel("wheel", ok=False)


@pytest.mark.parametrize(
    "hooks",
    [
        "from common import *",
        "from common import stop as after_fetch",
        "from common import after_fetch as stop\ndef before_plugin(build): stop(build)",
        "from common import stop\ndef before_plugin(build): after_fetch = stop; after_fetch(build)",
    ],
)
def test_a_hook_is_whatever_the_file_binds_to_its_name(sample, hooks):
    project = sample("tiny")
    project.configure('hooks = "hooks.py"')
    project.write("common.py", "def stop(_): raise SystemExit('it ran')\nafter_fetch = stop")
    project.write("hooks.py", hooks)
    assert "it ran" in project.polywheel("plugin", ok=False)
