"""Builds torch-scatter with polywheel, torch's BuildExtension and scikit-build-core."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import Row, Run, at_most, faster, median, timed
from benchmarks.scatter_builds import Bench, Build

# The case, the peers' case that it is held against, and the targets against each peer.
_TARGETS = (
    ("cold, g++", "cold", 2, 1),
    ("cold, g++, unity", "cold", 2.7, 1.2),
    ("cold, clang", "cold", 4.5, 2),
    ("one file edited, g++", "edit", 3, 1.7),
    ("one file edited, clang", "edit", 7, 4),
    ("no change", "no change", 12, 6),
    ("new checkout and environment, warm cache", "cold", 25, 12),
)
_NOISE = 1.1
_OPS = """
import timeit, torch, torch_scatter as ts
torch.manual_seed(0)
x, index = torch.randn(200_000, 32), torch.randint(5_000, (200_000,)).sort().values
pointers = torch.arange(0, 200_001, 40)
def ops():
    ts.scatter_max(x, index, 0), ts.segment_csr(x, pointers), ts.segment_coo(x, index)
print("seconds", min(timeit.repeat(ops, number=1, repeat=15)))
"""


def run(scratch: Path, small: bool) -> list[Row]:
    """There is no small form: the project is what is measured."""
    bench = Bench(scratch)
    peers = {"torch": bench.torch("peers"), "scikit-build-core": bench.scikit_build("peers")}
    peaks: list[float] = []

    def measured(case: str, build: Callable[[], Run]) -> float:
        done = build()
        print(f"{case}: {done.seconds:.2f} s", flush=True)
        if case.startswith("polywheel"):
            peaks.append(done.peak_mb)
        return done.seconds

    def cycle(name: str, build: Build) -> dict[str, float]:
        bench.empty_caches()
        return {
            "cold": measured(f"{name}, cold", build.run),
            "edit": measured(f"{name}, edit", build.after_edit),
            "no change": median(lambda: measured(f"{name}, no change", build.run), 3),
        }

    clang_build = bench.polywheel("clang", POLYWHEEL_COMPILER="clang")
    clang = cycle("polywheel on clang", clang_build)
    unity_build = bench.polywheel("unity", POLYWHEEL_UNITY="1")
    bench.empty_caches()
    unity = measured("polywheel, unity", unity_build.run)
    gcc_build = bench.polywheel("gcc")
    gcc = cycle("polywheel on g++", gcc_build)
    floor = _nox_floor(bench)

    path = f"{bench.toolchain('ccache') / 'bin'}:{bench.env['PATH']}"
    cached = {"POLYWHEEL_COMPILER_CACHE": "ccache", "PATH": path}
    measured("filling the cache", bench.polywheel("first", **cached).run)
    shutil.rmtree(bench.store / "envs")
    warm = measured("polywheel, warm cache", bench.polywheel("second", **cached).run)

    theirs = {name: cycle(name, build) for name, build in peers.items()}
    ours = (gcc["cold"], unity, clang["cold"], gcc["edit"], clang["edit"], gcc["no change"], warm)
    rows = [
        faster(case, seconds, peer, theirs[peer][against], target)
        for seconds, (case, against, *targets) in zip(ours, _TARGETS, strict=True)
        for peer, target in zip(peers, targets, strict=True)
    ]
    rows.append(Row("an empty nox session", f"{floor:.2f} s"))
    rows.append(at_most("polywheel's peak memory", max(peaks), 150, "MB"))
    built = {"polywheel on g++": gcc_build, "polywheel on clang": clang_build, **peers}
    return rows + _speed_of_ops(bench, built)


def _nox_floor(bench: Bench) -> float:
    folder = bench.scratch / "empty"
    folder.mkdir()
    session = "import nox\n@nox.session(venv_backend='none')\ndef empty(session): pass\n"
    (folder / "noxfile.py").write_text(session)
    return median(lambda: timed(["nox", "-s", "empty"], folder, bench.env).seconds)


def _speed_of_ops(bench: Bench, builds: dict[str, Build]) -> list[Row]:
    def best_time(build: Build) -> float:
        argv = [bench.peer_python("peers", "torch"), "-c", _OPS]
        return float(timed(argv, build.root / "site", bench.env).output.rpartition("seconds")[2])

    for build in builds.values():
        with zipfile.ZipFile(build.wheel) as wheel:
            wheel.extractall(build.root / "site")
    # In turns, since a shared machine's speed drifts by more than the builds differ.
    rounds = [{name: best_time(build) for name, build in builds.items()} for _ in range(5)]
    seconds = {name: min(each[name] for each in rounds) for name in builds}
    rows = [Row(f"the ops, built by {name}", f"{s * 1000:.1f} ms") for name, s in seconds.items()]
    ours = {name: s for name, s in seconds.items() if name.startswith("polywheel")}
    best = min(s for name, s in seconds.items() if name not in ours)
    return rows + [
        at_most(f"the ops of {name}, against the best peer's", s / best, _NOISE, "times")
        for name, s in ours.items()
    ]
