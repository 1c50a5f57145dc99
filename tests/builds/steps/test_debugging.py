"""--debug and --sanitize reach the plugin's kernels."""

from tests.support.workspace import need

CALL = ("python", "-c", "import debuggable; debuggable.sum_of_zeros(5)")


def test_gdb_stops_in_a_plugin_kernel(sample):
    project = sample("debuggable")
    steps = ("set breakpoint pending on", "break sum_kernel", "run", "next", "print total", "bt 2")
    gdb = [need("gdb"), "-batch", "-nx", *(f"-ex={step}" for step in steps), "--args"]
    output = project.polywheel("run", "--debug", "--", *gdb, *CALL)
    assert "count=5) at " in output
    assert "int total = 0;" in output
    assert "$1 = 0" in output
    assert "in sum_of_zeros (count=5) at csrc/entry.c" in output.replace("./csrc", "csrc")


def test_asan_catches_a_planted_overflow(sample):
    project = sample("debuggable")
    flags = ("--sanitize", "address", "--jobs", "1")
    assert ": 1 passed\n" in project.polywheel("test", *flags)

    project.edit("plugin/kernel.c", "i < count", "i <= count")
    error = project.polywheel("test", *flags, ok=False).partition("error: the tests failed")[2]
    assert "heap-buffer-overflow" in error
    assert "kernel.c:4 in sum_kernel" in error
    assert "heap-buffer-overflow" in project.polywheel("run", *flags, "--", *CALL, ok=False)
