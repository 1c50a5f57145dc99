"""Release, debug and sanitized compiles, and the compilers and flags that they start from."""

import sys

import pytest

from polywheel._base.context import Context
from polywheel._base.errors import ConfigError, PolywheelError
from polywheel._base.flags import Flags
from polywheel._compile import engine
from polywheel._compile.commands.default_flags import default_flags, environment_flags
from polywheel._compile.drivers.detect import host_compilers
from tests.support.engine import Rig

SOURCE = """
#include <stdlib.h>
const char *file = __FILE__;
int value(void) {
#ifdef __OPTIMIZE__
  return 1;
#else
  return 0;
#endif
}
void overflow(void) { ((volatile char *)malloc(1))[1] = 0; }
"""


def project(root, env, debug=False, sanitize=None):
    rig = Rig(root, env, "a.c", "b.c")
    rig.write("a.c", SOURCE)
    rig.write("b.c", "int b;\n")
    flags = default_flags(Context(env), ["-DNDEBUG", "-g", "-O2"], debug, sanitize)
    rig.change(flags=flags + Flags(c_flags=("-O3",)))
    rig.options |= {"debug": debug, "sanitize": sanitize}
    return rig


@pytest.mark.parametrize("extra", [(), ("-g",), ("-flto",)])
def test_bytes_repeat_across_folders_and_job_counts(workspace, extra):
    built = []
    for jobs, name in ((1, "one"), (4, "a longer/name")):
        rig = project(workspace.root / name, workspace.env)
        rig.change(flags=rig.binary.flags + Flags(c_flags=extra, link_flags=extra))
        rig.speed(jobs=jobs)
        rig.build()
        built.append(rig.bytes())
    assert built[0] == built[1] and rig.value() == 1
    assert (b".debug_info" in built[0]) == ("-g" in extra)


def test_a_project_can_undefine_what_cpython_defines(workspace):
    rig = project(workspace.root, workspace.env)
    rig.edit("a.c", "__OPTIMIZE__", "NDEBUG")
    for undefines, expected in (((), 1), (("NDEBUG",), 0)):
        rig.flags(undefines=undefines)
        rig.build()
        assert rig.value() == expected


def test_debug_wins_over_the_projects_optimisation_and_keeps_its_paths(workspace):
    rig = project(workspace.root, workspace.env, debug=True)
    rig.build()
    assert rig.value() == 0 and bytes(rig.root) in rig.bytes()


def test_the_sanitizer_catches_an_overflow(workspace, ctx):
    rig = project(workspace.root, workspace.env, sanitize="address")
    rig.build()
    runtime = engine.sanitizer_runtime(ctx, rig.graph(ctx))
    call = f"import ctypes; ctypes.CDLL({str(rig.binary.output)!r}).overflow()"
    said = rig.run(sys.executable, "-c", call, ok=False, LD_PRELOAD=":".join(map(str, runtime)))
    assert "heap-buffer-overflow" in said


def test_a_link_of_very_many_files(workspace):
    rig = project(workspace.root, workspace.env)
    names = (f"a 'b\"/{'x' * 200}{number}.a" for number in range(700))
    rig.change(link_inputs=tuple(rig.write(name, "!<arch>\n") for name in names))
    rig.build()
    assert rig.value() == 1


def test_pythons_that_spell_their_flags_differently_get_the_same(ctx):
    old = ["-Wno-unused-result", "-Wsign-compare", "-DNDEBUG", "-g", "-fwrapv", "-O3", "-Wall"]
    new = ["-fno-strict-overflow", "-Wsign-compare", "-DNDEBUG", "-g", "-O3", "-Wall"]
    one, other = (default_flags(ctx, flags, False, None) for flags in (old, new))
    assert one == other and "-g" not in one.cxx_flags


def test_flags_from_variables(ctx):
    ctx = ctx.with_env({"CFLAGS": "-std=c11 '-DA=b c'", "CXXFLAGS": "-flto", "LDFLAGS": "-s"})
    flags = environment_flags(ctx)
    assert (flags.cxx_flags, flags.link_flags) == (("-DA=b c", "-flto"), ("-flto", "-s"))
    with pytest.raises(ConfigError, match="CFLAGS"):
        environment_flags(ctx.with_env({"CFLAGS": "'"}))


@pytest.mark.parametrize("command", ["no-such-compiler", "false", "true"])
def test_an_unusable_compiler_names_its_variable(ctx, command):
    with pytest.raises(PolywheelError, match="from CXX"):
        host_compilers(ctx.with_env({"CXX": command}), None, None)


def test_a_launcher_is_not_taken_for_the_compiler(ctx):
    launched = host_compilers(ctx.with_env({"CXX": "ccache c++"}), None, None)
    assert launched == host_compilers(ctx, None, None)
