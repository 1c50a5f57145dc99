"""Packs real shared libraries, torch's, beside setuptools' bdist_wheel."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from benchmarks.measure import Row, at_most, environment, faster, timed
from polywheel._base.context import Context
from polywheel._envs.uv import run_uv

_SETUP = """
from setuptools import setup
setup(name="payload", version="1.0", packages=["payload"], package_data={"payload": ["*.so*"]})
"""
_PACK = """
import os, pathlib
from polywheel._base.context import Context
from polywheel._wheels.pack import pack
members = {str(path): path for path in pathlib.Path("payload").iterdir()}
pack(Context(os.environ), pathlib.Path("ours.whl"), members, "payload-1.0.dist-info", jobs=2)
"""


def run(scratch: Path, small: bool) -> list[Row]:
    """Both sides are whole processes that read the same files from the page cache."""
    package = scratch / "payload"
    package.mkdir()
    install = [
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
        "--target",
        str(scratch / "site"),
    ]
    run_uv(Context(environment()), [*install, "torch==2.13.0"], what="installing torch")
    names = ["libc10.so"] if small else ["libc10.so", "libtorch_cpu.so", "libtorch_python.so"]
    for name in names:
        shutil.copy(scratch / "site" / "torch" / "lib" / name, package)
    (package / "__init__.py").touch()
    (scratch / "setup.py").write_text(_SETUP)
    size = sum(path.stat().st_size for path in package.iterdir()) / 1e6

    ours = sorted(
        (timed([sys.executable, "-c", _PACK], scratch) for _ in range(3)),
        key=lambda run: run.seconds,
    )[1]
    theirs = timed([sys.executable, "setup.py", "bdist_wheel"], scratch)
    (their_wheel,) = (scratch / "dist").glob("*.whl")
    larger = (scratch / "ours.whl").stat().st_size / their_wheel.stat().st_size - 1
    case = f"packing {size:.0f} MB of shared libraries"
    return [
        faster(f"{case}, two threads", ours.seconds, "bdist_wheel", theirs.seconds, 4),
        at_most(f"{case}: size over bdist_wheel's", 100 * larger, 3, "%"),
        at_most(f"{case}: memory (bdist_wheel: {theirs.peak_mb:.0f} MB)", ours.peak_mb, 200, "MB"),
    ]
