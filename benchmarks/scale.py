"""Planning and a build with no change, at 500 and 5,000 sources, beside ninja's own no-op."""

from __future__ import annotations

import statistics
import sys
from pathlib import Path

from benchmarks.measure import Row, at_most, environment, timed

_CONFIG = """\
[project]
name = "many"
version = "1.0"

[tool.polywheel.extensions."many._native"]
sources = ["csrc/**/*.c"]
include-dirs = ["include"]
abi = "none"
"""
_RULES = """\
rule cc
  command = cc -fPIC -Iinclude -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule link
  command = cc -shared @$out.rsp -o $out
  rspfile = $out.rsp
  rspfile_content = $in
"""


def run(scratch: Path, small: bool) -> list[Row]:
    env = environment(POLYWHEEL_CACHE_DIR=scratch / "store", POLYWHEEL_COMPILER_CACHE="none")
    few, many = (5, 50) if small else (500, 5000)
    commands = {("ninja", many): ["ninja"]}
    for count in (1, few, many):
        _write_project(scratch / str(count), count)
        commands["no change", count] = [sys.executable, "-m", "polywheel", "compile"]
        commands["plan", count] = [sys.executable, "-m", "polywheel", "plan"]

    # Small differences are compared, so the cases take turns. The first round builds.
    rounds = [
        {case: timed(argv, scratch / str(case[1]), env).seconds for case, argv in commands.items()}
        for _ in range(2 if small else 12)
    ]
    seconds = {case: statistics.median(each[case] for each in rounds[1:]) for case in commands}

    # A project of one source shows the start-up, which no size of project changes.
    start_up, ninja = seconds["no change", 1], seconds["ninja", many]
    ours = seconds["no change", many] - start_up
    rows = [
        Row("start-up", f"{start_up:.3f} s"),
        Row(f"ninja's no-op, {many} sources", f"{ninja:.3f} s"),
        at_most(f"no change, {many} sources, less start-up", ours / ninja, 4, "x ninja"),
    ]
    for name in ("plan", "no change"):
        rows += [Row(f"{name}, {n} sources", f"{seconds[name, n]:.3f} s") for n in (few, many)]
        # Linear growth gives 10 and quadratic 100. The floor keeps noise out of the divisor.
        base = max(seconds[name, few] - seconds[name, 1], 0.1 * seconds[name, 1])
        growth = (seconds[name, many] - seconds[name, 1]) / base
        rows.append(at_most(f"{name}, growth from {few} to {many} sources", growth, 15, "x"))
    return rows


def _write_project(root: Path, count: int) -> None:
    """Write sources that share headers, with a config and with a plain ninja graph."""
    files = {"pyproject.toml": _CONFIG, "include/common.h": "#include <stdint.h>\n"}
    edges = []
    for number in range(count):
        group = number // 50
        source = f"csrc/group{group}/source{number}.c"
        files[f"include/group{group}.h"] = '#include "common.h"\n'
        files[source] = f'#include "group{group}.h"\nint32_t f{number}(void) {{ return 1; }}\n'
        edges.append(f"build peer/{number}.o: cc {source}\n")
    objects = " ".join(f"peer/{number}.o" for number in range(count))
    files["build.ninja"] = f"{_RULES}{''.join(edges)}build peer/many.so: link {objects}\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
