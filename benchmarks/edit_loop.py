"""What polywheel adds between an edit to one kernel of polywheel-ops and one test's result."""

from __future__ import annotations

import statistics
import sys
from pathlib import Path

from benchmarks.measure import Row, at_most, environment, timed
from benchmarks.reference_library import checkout

_KERNEL = "plugin/src/cpu/rms_norm.cpp"
_TEST = "tests/ops/test_torch.py::test_rms_norm_of_views"
_LIMIT_SECONDS = 1.5


def run(scratch: Path, small: bool) -> list[Row]:
    # A cache would spare the bare compile, which follows polywheel's compile of the same text.
    env = environment(POLYWHEEL_COMPILER_CACHE="none", POLYWHEEL_CACHE_DIR=scratch / "store")
    root = checkout(scratch / "ops")
    invoke = [sys.executable, "-m", "invoke", "run", "--backend", "cpu", "--"]
    command = [*invoke, "pytest", "-q", _TEST]
    timed(command, root, env)

    # The bare pytest gets the same variables, and so the same cached bytecode.
    listing = timed([*invoke, "sh", "-c", 'env -0 > "$0"', scratch / "env"], root, env)
    assert "running, because" not in listing.output, listing.output
    inside = dict(item.split("=", 1) for item in (scratch / "env").read_text().split("\0")[:-1])
    by_hand = _compile_and_link(root, env)

    ours, build, tests = [], [], []
    for edit in range(1 if small else 7):
        with (root / _KERNEL).open("a") as source:
            source.write(f"\nint edit_{edit}() {{ return {edit}; }}\n")
        done = timed(command, root, env)
        assert "linked 1" in done.output and " passed" in done.output, done.output
        ours.append(done.seconds)
        build.append(sum(timed(["sh", "-c", line], cwd, env).seconds for cwd, line in by_hand))
        tests.append(timed(["pytest", "-q", _TEST], root, inside).seconds)

    total, building, testing = map(statistics.median, (ours, build, tests))
    return [
        Row("`invoke run -- pytest TEST` after a kernel edit", f"{total:.2f} s"),
        Row("that file's compile and the link, by hand", f"{building:.2f} s"),
        Row("a bare pytest run of that test", f"{testing:.2f} s"),
        at_most("what polywheel adds", total - building - testing, _LIMIT_SECONDS, "s"),
    ]


def _compile_and_link(root: Path, env: dict[str, str]) -> list[tuple[Path, str]]:
    """Return the build's own commands for the kernel, the archive and the extension."""
    work = root / "build" / "polywheel" / "cpu"
    (plugin,) = work.glob("plugin/*/work/build.ninja")
    (graph,) = work.glob("*-editable/build.ninja")

    def commands(file: Path, folder: Path, holding: str) -> tuple[Path, str]:
        listed = timed(["ninja", "-f", file, "-t", "commands"], folder, env).output.splitlines()
        return folder, [line for line in listed if holding in line][-1]

    return [
        commands(plugin, plugin.parent, f"-c {root / _KERNEL}"),
        commands(plugin, plugin.parent, "libpolywheel_ops_kernels.a"),
        commands(graph, root, "_C.abi3.so"),
    ]
