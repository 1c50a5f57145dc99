"""torch-scatter 2.1.2, set up for each build system under test."""

from __future__ import annotations

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import REPO, Run, environment, timed
from polywheel._base.context import Context
from polywheel._envs.uv import run_uv
from tests.support.sdists import fetch_sdist

JOBS = 2
EDITED = "csrc/cpu/scatter_cpu.cpp"
# Apart, since scikit-build-core hooks into setuptools wherever it is installed.
_PEER_PACKAGES = {"torch": ("setuptools",), "scikit-build": ("cmake", "scikit-build-core", "build")}
_SCIKIT_BUILD = Path(__file__).with_name("scikit_build")


@dataclass
class Build:
    """One checkout, and the command that makes its wheel."""

    root: Path
    argv: list[object]
    env: dict[str, str]
    edits: int = 0

    def run(self) -> Run:
        return timed(self.argv, self.root, self.env)

    def after_edit(self) -> Run:
        """Add a function, so that the object changes and no cache can hold it."""
        self.edits += 1
        with (self.root / EDITED).open("a") as source:
            source.write(f"\nint edit_{self.edits}() {{ return {self.edits}; }}\n")
        return self.run()

    @property
    def wheel(self) -> Path:
        (wheel,) = (self.root / "dist").glob("*.whl")
        return wheel


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self._sdist = fetch_sdist("torch-scatter", "2.1.2", scratch / "sdist")
        self.env = environment(MAX_JOBS=JOBS, CMAKE_BUILD_PARALLEL_LEVEL=JOBS)
        for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS"):
            self.env.pop(name, None)
        self.store = scratch / "store"
        self.env["POLYWHEEL_CACHE_DIR"] = str(self.store)
        self.env["CCACHE_DIR"] = str(self.store / "ccache")
        self.env["TORCH_NO_COMPILER_WRAPPER"] = "1"  # torch takes any compiler cache on PATH.

    def peer_python(self, place: str, system: str) -> Path:
        """Make an environment with torch and a peer, as its users would have."""
        folder = self.scratch / place / f"{system}-env"
        python = folder / "bin" / "python"
        if not folder.exists():
            ctx = Context(self.env)
            run_uv(ctx, ["venv", "--python", sys.executable, str(folder)], what="uv venv")
            packages = ("torch==2.13.0", "ninja", *_PEER_PACKAGES[system])
            run_uv(ctx, ["pip", "install", "--python", str(python), *packages], what="uv")
            timed([python, "-c", "import torch.utils.cpp_extension"], folder, self.env)
        return python

    def toolchain(self, name: str) -> Path:
        fetched = timed([sys.executable, "-m", "polywheel", "fetch", name], self.scratch, self.env)
        return Path(next(line for line in fetched.output.splitlines()[::-1] if line[:1] == "/"))

    def torch(self, place: str, **variables: str) -> Build:
        root, python, env = self._peer_checkout(place, "torch", variables)
        script = (root / "setup.py").read_text()
        before, _, after = script.rpartition("use_ninja=False")
        assert before, "this setup.py no longer turns ninja off"
        (root / "setup.py").write_text(f"{before}use_ninja=True{after}")
        return Build(root, [python, "setup.py", "bdist_wheel"], env | {"FORCE_ONLY_CPU": "1"})

    def scikit_build(self, place: str, **variables: str) -> Build:
        root, python, env = self._peer_checkout(place, "scikit-build", variables)
        shutil.copytree(_SCIKIT_BUILD, root, dirs_exist_ok=True)
        return Build(root, [python, "-m", "build", "--wheel", "--no-isolation", "-x"], env)

    def polywheel(self, place: str, **variables: str) -> Build:
        """Return a checkout whose environment is made, as the peers' is, and nothing compiled."""
        root = self._checkout(place, "polywheel")
        shutil.copy(REPO / "tests/projects/torch_scatter/pyproject.toml", root)
        (root / "noxfile.py").write_text("import polywheel.nox\n\npolywheel.nox.register()\n")
        env = self.env | {"POLYWHEEL_COMPILER_CACHE": "none"} | variables
        timed(["nox", "-s", "fetch-cpu"], root, env)
        return Build(root, ["nox", "-s", "wheel-cpu"], env)

    def empty_caches(self) -> None:
        """Leave only what is installed. A cold build also asks torch for its facts again."""
        for area in ("pch", "ccache", "headers", "facts"):
            if (self.store / area).exists():
                shutil.rmtree(self.store / area)

    def _checkout(self, place: str, system: str) -> Path:
        return Path(shutil.copytree(self._sdist, self.scratch / place / system))

    def _peer_checkout(
        self, place: str, system: str, variables: dict[str, str]
    ) -> tuple[Path, Path, dict[str, str]]:
        python = self.peer_python(place, system)
        env = self.env | {"PATH": f"{python.parent}:{self.env['PATH']}"} | variables
        return self._checkout(place, system), python, env
