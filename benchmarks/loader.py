"""Times what `_native.load()` adds to an import, in the `split` layout on a CPU."""

from __future__ import annotations

import shutil
import sys
import zipfile
from pathlib import Path

from benchmarks.measure import REPO, Row, at_most, environment, median, timed

_IMPORT = "import time; t = time.perf_counter(); import levels; print(time.perf_counter() - t)"


def run(scratch: Path, small: bool) -> list[Row]:
    root, site = shutil.copytree(REPO / "tests/projects/levels", scratch / "in"), scratch / "site"
    timed([sys.executable, "-m", "polywheel", "wheel", "--backend", "cpu"], root)
    for wheel in root.glob("dist/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)

    def row(case: str, **variables: object) -> Row:
        argv, env = [sys.executable, "-c", _IMPORT], environment(**variables)
        seconds = median(lambda: float(timed(argv, site, env).output), 3 if small else 15)
        return at_most(case, seconds * 1000, 20, "ms")

    return [
        row("import and load, with no bytecode", PYTHONDONTWRITEBYTECODE=1),
        row("import and load"),
    ]
