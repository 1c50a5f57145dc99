"""Builds polywheel-ops for four Pythons, beside the same build for one.

Each Python has conda-forge's CPU build of torch 2.10, the one release that it offers for all
four. Making the environments is not timed.
"""

from __future__ import annotations

import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.measure import Row, at_most, environment, timed
from benchmarks.reference_library import checkout

_PYTHONS = ("3.10", "3.11", "3.12", "3.13")
_POLYWHEEL = (sys.executable, "-m", "polywheel")


def run(scratch: Path, small: bool) -> list[Row]:
    pythons = [_with_torch(scratch, version) for version in _PYTHONS[: 2 if small else None]]
    root = checkout(scratch / "ops")
    env = environment(POLYWHEEL_COMPILER_CACHE="none")

    def build(chosen: list[str]) -> float:
        for made in ("build", "dist"):
            if (root / made).exists():
                shutil.rmtree(root / made)
        flags = ["--backend", "cpu", "--framework", "installed", "--python", ",".join(chosen)]
        return timed([*_POLYWHEEL, "wheel", *flags, "--jobs", 2], root, env).seconds

    build(pythons)
    # In turns, so that a change in the machine's load reaches both.
    turns = [(build(pythons[:1]), build(pythons)) for _ in range(1 if small else 3)]
    one, many = map(statistics.median, zip(*turns, strict=True))
    case = (
        f"polywheel-ops from clean, {len(pythons)} Pythons ({many:.1f} s) against 1 ({one:.1f} s)"
    )
    return [at_most(case, many / one, 1.3, "x")]


def _with_torch(scratch: Path, version: str) -> str:
    folder = scratch / version
    folder.mkdir()
    (folder / "pyproject.toml").write_text(
        'project = { name = "torch-for-one-python", version = "0" }\n'
        "[tool.polywheel.toolchains.torch]\n"
        f'conda = ["python {version}.*", "pytorch 2.10.0 cpu_generic*"]\n'
    )
    prefix = timed([*_POLYWHEEL, "fetch", "torch"], folder).output.splitlines()[-1]
    return f"{prefix}/bin/python"
