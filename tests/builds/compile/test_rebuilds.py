"""Exactly what depends on a change is compiled again, and the change shows at run time."""

import json
import os
import shutil
import time

import pytest
from msgspec.structs import replace

from polywheel._base.errors import BuildError
from polywheel._base.flags import Flags
from polywheel._compile.model import Binary
from tests.support.engine import Rig

BOTH = ["src/other.c", "src/value.c"]


@pytest.fixture
def rig(workspace):
    rig = Rig(workspace.root, workspace.env, *BOTH, include_dirs=("first", "second", "third"))
    rig.write("second/sub/n.h", "#ifndef N\n#define N 1\n#endif\n")
    rig.write("src/value.c", '#include "sub/n.h"\nint value(void) { return N; }\n')
    rig.write("src/other.c", "int other;\n")
    assert rig.build() == BOTH
    return rig


def test_nothing_changed_or_only_touched(rig):
    assert rig.build() is None
    for name in (*BOTH, "second/sub/n.h"):
        os.utime(rig.root / name, (2e9, 2e9))
    rig.write("third/sub/n.h", "#error later on the path\n")
    rig.write("first/unrelated.h", "")
    assert rig.build() is None


def test_a_build_with_no_change_does_not_read_the_build_log(rig):
    time.sleep(0.1)  # No snapshot is saved while an input is newer than a tick of the clock.
    rig.build()
    (log,) = rig.work.glob("build-log-*.json")
    log.write_text("damaged")
    assert (rig.build(), rig.report.warnings) == (None, [])


def test_header_edit_of_the_same_size_with_its_old_timestamp(rig):
    header = rig.root / "second/sub/n.h"
    before = header.stat()
    rig.edit("second/sub/n.h", "N 1", "N 2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rig.build() == ["src/value.c"]
    assert (rig.value(), rig.reason) == (2, "second/sub/n.h changed")
    assert rig.summary == "compiled 1, linked 1"


@pytest.mark.parametrize("folder", ["first", "src"])
def test_a_new_header_shadows_another_and_goes_again(rig, folder):
    rig.build()
    rig.write(f"{folder}/sub/n.h", "#define N 3\n")
    assert (rig.build(), rig.value()) == (["src/value.c"], 3)
    (rig.root / folder / "sub/n.h").unlink()
    assert (rig.build(), rig.value()) == (["src/value.c"], 1)


@pytest.mark.parametrize(
    ("lines", "new"),
    [
        ("#include <iso646.h>", "third/iso646.h"),
        ('#if __has_include("maybe.h")\n#include "maybe.h"\n#endif', "third/maybe.h"),
        ('#define NAME "iso646.h"\n#include NAME', "src/iso646.h"),
    ],
)
def test_a_header_that_was_absent_appears(rig, lines, new):
    rig.edit("src/value.c", "#include", f"{lines}\n#include")
    rig.build()
    rig.write(new, "#define N 4\n")
    assert (rig.build(), rig.value(), rig.reason) == (["src/value.c"], 4, f"{new} is new")


@pytest.mark.parametrize("name", ["third/blob.bin", "blob.bin"])
def test_a_file_that_the_assembler_embeds(rig, name):
    rig.append("src/value.c", rf'__asm__(".pushsection .rodata; .incbin \"{name}\"; .popsection");')
    rig.write("third/blob.bin", "first blob")
    rig.build()
    assert rig.build() is None
    rig.write("third/blob.bin", "later blob")
    assert (rig.build(), rig.reason) == (["src/value.c"], "third/blob.bin changed")
    assert b"later blob" in rig.bytes()


def test_a_frameworks_headers_are_not_searched_for_beside_each_other(rig):
    rig.write("framework/one/a.h", "")
    rig.write("framework/two/b.h", "")
    rig.edit("src/value.c", "#include", "#include <one/a.h>\n#include <two/b.h>\n#include")
    rig.flags(include_dirs=(*rig.binary.flags.include_dirs, str(rig.root / "framework")))
    rig.options["frozen_dirs"] = (str(rig.root / "framework"),)
    rig.build()
    rig.write("framework/one/two/b.h", "")
    assert rig.build() is None


def test_a_link_to_a_system_folder_is_moved(rig):
    for number in (5, 6):
        rig.write(f"../{number}/sdk.h", f"#define N {number}\n")
    link = rig.root / "a-long-name-for-the-current-sdk"
    link.symlink_to("../5")
    rig.flags(system_include_dirs=(str(link),))
    rig.edit("src/value.c", '"sub/n.h"', "<sdk.h>")
    rig.build()
    link.unlink()
    link.symlink_to("../6")
    assert (rig.build(), rig.value()) == (["src/value.c"], 6)


def test_a_setting_changes_and_is_then_respelled(rig):
    rig.flags(defines=("N=7", "ON"), c_flags=("-O2",))
    assert (rig.build(), rig.value()) == (BOTH, 7)
    assert rig.reason == "the flags changed, the macros changed"
    rig.change(
        sources=("./src/other.c", str(rig.root / "src/value.c")),
        flags=Flags(
            include_dirs=("./first/", str(rig.root / "second"), "first"),
            defines=("ON=1", "N=0"),
            c_flags=("-O1", "-D", "N=7", "-Isrc/../third", "-O2"),
        ),
    )
    rig.env["CC"] = shutil.which("gcc")
    assert rig.build() is None


def test_the_compiler_changes_behind_two_wrappers(rig):
    inner = rig.script("inner", 'exec cc -DN=8 "$@"\n')
    rig.env["CC"] = str(rig.script("outer", f'exec {inner} "$@"\n'))
    rig.build()
    rig.edit("inner", "8", "9")
    assert (rig.build(), rig.value(), rig.reason) == (BOTH, 9, "the compiler changed")


def test_the_framework_changes(rig):
    for number in (2, 3):
        folder = str(rig.write(f"../framework{number}/sub/n.h", f"#define N {number}\n").parents[1])
        rig.options["frozen_dirs"] = (folder,)
        rig.flags(include_dirs=(), system_include_dirs=(folder,))
        assert (rig.build(), rig.value()) == (BOTH, number)
    assert rig.reason == "the framework changed"


def test_modules_share_a_source_until_it_reads_their_name(rig):
    one, two = (
        replace(
            rig.binary, name=f"m{n}", output=rig.work / f"{n}.so", module_defines=(f"NAME={n}",)
        )
        for n in (1, 2)
    )
    assert rig.build(one, two) == []
    rig.write("second/sub/n.h", "#define N (10 * NAME)\n")
    assert rig.build(one, two) == ["src/value.c"] * 2
    assert (rig.value(one), rig.value(two)) == (10, 20)


def test_a_search_variable_changes(rig):
    rig.flags(include_dirs=())
    rig.write("elsewhere/sub/n.h", "#define N 10\n")
    for folder, number in (("second", 1), ("elsewhere", 10)):
        rig.env["CPATH"] = str(rig.root / folder)
        assert (rig.build(), rig.value()) == (BOTH, number)
    assert rig.reason == "CPATH changed"


def test_an_edit_during_the_compile_is_not_lost(rig):
    late = 'case "$*" in *value.c*) sed -i "s/N 1$/N 11/" second/sub/n.h; rmdir once;; esac'
    rig.env["CC"] = str(rig.script("editing", f'cc "$@" || exit\ntest -d once || exit 0\n{late}\n'))
    (rig.root / "once").mkdir()
    shutil.rmtree(rig.work)
    assert (rig.build(), rig.value()) == (BOTH, 1)
    assert "already out of date" in rig.report.warnings[0]
    assert (rig.build(), rig.value()) == (["src/value.c"], 11)


@pytest.mark.parametrize(
    ("action", "again"),
    [
        ("ln env/site-packages/n.h linked.h", False),
        ("echo >>env/site-packages/n.h", True),
        ("ln -f newer.h env/site-packages/n.h", True),
    ],
)
def test_another_environment_is_made_during_the_compile(rig, action, again):
    for name, number in (("env/site-packages/n.h", 5), ("newer.h", 6)):
        os.utime(rig.write(name, f"#define N {number}\n"), (1e9, 1e9))
    rig.write("src/value.c", '#include "../env/site-packages/n.h"\nint value() { return N; }\n')
    once = f'case "$*" in *-c*value.c*) mkdir once 2>/dev/null && {action};; esac'
    rig.env["CC"] = str(rig.script("compiler", f'cc "$@" || exit\n{once}\nexit 0'))
    rig.build()
    assert (bool(rig.report.warnings), bool(rig.build())) == (again, again)


def test_a_library_changes_or_is_shadowed(rig):
    def archive(folder, number, kind=""):
        rig.write(f"{folder}/n.c", f"int n(void) {{ return {number}; }}\n")
        rig.run("sh", "-c", f"cc -c -fPIC n.c && rm -f *.a && ar rcsD{kind} libn.a n.o", cwd=folder)

    rig.write("src/value.c", "int n(void);\nint value(void) { return n(); }\n")
    rig.flags(library_dirs=("early", "late"), libraries=("n",))
    archive("late", 1)
    rig.build()
    for folder, number in (("late", 12), ("early", 13)):
        archive(folder, number)
        assert (rig.build(), rig.value()) == ([], number)
    rig.flags(libraries=("late/libn.a",))
    assert (rig.build(), rig.value()) == ([], 12)
    for number in (14, 15):  # A thin archive keeps its bytes when a member changes.
        archive("late", number, "T")
        assert (rig.build(), rig.value()) == ([], number)


def test_a_large_library_is_linked_into_another_environment(rig):
    library = rig.root / "liblarge.so"
    rig.run("cc", "-shared", "-fPIC", "src/other.c", "-o", library)
    os.truncate(library, 100_000_000)
    rig.flags(libraries=(str(library),))
    rig.build()
    os.link(library, rig.root / "elsewhere.so")
    assert rig.build() is None
    os.truncate(library, 100_000_001)
    assert (rig.build(), rig.reason) == ([], "liblarge.so changed")


def test_a_version_script_changes(rig):
    rig.write("exports.map", "{ global: *; };\n")
    rig.flags(link_flags=("-Wl,--version-script=exports.map", "-Wl,-Map=written.txt"))
    rig.build()
    assert rig.build() is None
    rig.write("exports.map", "{ local: *; };\n")
    assert (rig.build(), rig.reason) == ([], "exports.map changed")
    with pytest.raises(AttributeError):
        rig.value()


def test_what_is_removed_leaves_nothing_behind(rig):
    extra = replace(rig.binary, name="extra", output=rig.work / "extra.so")
    assert rig.build(rig.binary, extra) == []
    rig.change(sources=("src/value.c",))
    assert rig.build() == []
    assert b"other" not in rig.bytes()
    assert not extra.output.exists()
    assert len(list(rig.work.rglob("*.o"))) == 1


def test_a_binary_is_linked_after_one_that_it_needs(rig):
    rig.write("user.c", "int value(void);\nint twice(void) { return 2 * value(); }\n")
    user = Binary(
        "user", rig.work / "user.so", ("user.c",), Flags(), link_inputs=(rig.binary.output,)
    )
    rig.edit("second/sub/n.h", "N 1", "N 2")
    rig.build(user, rig.binary)
    assert [span.label for span in rig.spans("link")] == ["lib", "user"]
    assert "[lib.so]" in rig.run("readelf", "-d", user.output)


def test_objects_that_never_read_python_serve_every_python(rig):
    rig.edit("src/value.c", '"sub/n.h"', "<Python.h>")
    compiled = []
    for number in (311, 312, 311):
        folder = rig.write(f"../python{number}/Python.h", f"#define N {number}\n").parent.resolve()
        rig.options["name"] = f"py{number}"
        rig.change(python_include_dirs=(str(folder),), output=rig.work / f"{number}.so")
        compiled.append(rig.build())
        assert rig.value() == number
    assert compiled[1:] == [["src/value.c"], None]


@pytest.mark.parametrize(
    "pattern", ["**/*.o", "lib.so", "*.json", "target/*", "target/.ninja_*", "**/*.json"]
)
def test_damaged_state_needs_no_clean(rig, pattern):
    damaged = list(rig.work.glob(pattern))
    for path in damaged:
        path.write_bytes(b"\xff damaged")
    rig.edit("second/sub/n.h", "N 1", "N 2")
    rig.build()
    assert damaged and rig.value() == 2
    assert rig.build() is None


def test_a_moved_project_stays_built(rig):
    moved = Rig(rig.root.rename(rig.root.with_name("moved")), rig.env)
    moved.change(sources=rig.binary.sources, flags=rig.binary.flags)
    assert moved.build() is None
    database = json.loads((moved.work / "target/compile_commands.json").read_text())
    assert {entry["file"] for entry in database} == {str(moved.root / name) for name in BOTH}


def test_awkward_and_alike_names(workspace):
    odd = "a b$c#d:e|f'g\"h;é&(i)*"
    names = [f"{odd}/x.c", "x.c", "x.cpp", "a/x.c", "a_x.c", "-dash.c", "@at.c", "../out/x.c"]
    rig = Rig(workspace.root / odd, workspace.env, *names, include_dirs=(odd,))
    for number, name in enumerate(names):
        rig.write(name, f"int f{number}(void) {{ return 0; }}\n")
    rig.write("x.c", "#include <$h #1.h>\nint value(void) { return N + sizeof TEXT; }\n")
    rig.flags(defines=('TEXT="$HOME `x` \'"',))
    for number in (100, 200):
        rig.write(f"{odd}/$h #1.h", f"#define N {number}\n")
        compiled = rig.build()
        assert rig.value() == number + 12
    assert compiled == ["x.c"]
    assert rig.build() is None


def test_an_error_names_a_path_that_opens_and_keeps_the_rest(rig):
    rig.edit("src/other.c", "other", "another")
    rig.write("second/sub/n.h", "#define N 2\nnot C;\n")
    rig.speed(jobs=2)
    with pytest.raises(BuildError, match=r"src/value\.c did not compile"):
        rig.build()
    assert any(line.startswith(f"{rig.root}/second/sub/n.h:2:") for line in rig.report.lines)
    rig.write("second/sub/n.h", "#define N 2\n")
    assert rig.build() == ["src/value.c"]


def test_a_source_that_no_compiler_takes(rig):
    rig.change(sources=("kernel.cu",))
    with pytest.raises(BuildError, match=r"kernel\.cu, which this backend has no compiler for"):
        rig.build()
