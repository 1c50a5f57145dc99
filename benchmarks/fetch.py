"""Fetches and unpacks a 500 MB `.tar.gz` from loopback, beside pooch and curl piped to tar."""

from __future__ import annotations

import contextlib
import os
import shutil
import statistics
import sys
import sysconfig
import tarfile
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from zlib_ng import gzip_ng

from benchmarks.measure import Row, Run, at_most, environment, faster, timed
from polywheel._base.freshness import sha256

_POLYWHEEL = (sys.executable, "-m", "polywheel")
_POOCH = "import pooch, sys; pooch.retrieve(*sys.argv[1:3], path='.', processor=pooch.Untar())"
_CURL = 'set -o pipefail; curl --silent --show-error --fail "$0" | tar -xz'
_PROJECT = """\
[project]
name = "bench"
version = "1"

[tool.polywheel.toolchains.big]
url = "{url}"
sha256 = "{digest}"
"""


def run(folder: Path, small: bool) -> list[Row]:
    """Time three ways to fetch one archive, and count the requests of a second fetch."""
    archive = folder / "served" / "big.tar.gz"
    tree = Path(sysconfig.get_path("include")) if small else _real_compiler(folder)
    _pack_copies(tree, archive, 1_000_000 if small else 500_000_000)
    digest, work = sha256(archive), folder / "work"
    env = environment(POLYWHEEL_CACHE_DIR=work / "store", POLYWHEEL_MIRROR="", no_proxy="127.0.0.1")
    with _serving(archive.parent) as (address, requests):
        url = f"{address}/{archive.name}"

        def cold(argv: Sequence[object]) -> Run:
            """Time a command in an empty folder."""
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            (work / "pyproject.toml").write_text(_PROJECT.format(url=url, digest=digest))
            os.sync()  # So that no run pays for writing out the last one's files.
            return timed(argv, work, env)

        fetch_command = (*_POLYWHEEL, "fetch", "big")
        pooch_runs, curl_runs, polywheel_runs = [], [], []
        # The tools take turns, so that a change in the machine's load affects them all.
        for _ in range(1 if small else 3):
            pooch_runs.append(cold((sys.executable, "-c", _POOCH, url, digest)))
            curl_runs.append(cold(("bash", "-c", _CURL, url)))
            polywheel_runs.append(cold(fetch_command))
        requests.clear()
        hit = timed(fetch_command, work, env)
    seconds = _median_seconds(polywheel_runs)
    case = f"fetch, verify and unpack {archive.stat().st_size / 1e6:.0f} MB"
    return [
        faster(case, seconds, "pooch", _median_seconds(pooch_runs), 3),
        faster(case, seconds, "curl piped to tar, unverified", _median_seconds(curl_runs), 1.5),
        at_most("its peak memory", max(timing.peak_mb for timing in polywheel_runs), 100, "MB"),
        at_most(f"a cache hit ({hit.seconds:.2f} s)", len(requests), 0, "requests"),
    ]


def _median_seconds(runs: Sequence[Run]) -> float:
    return statistics.median(timing.seconds for timing in runs)


def _real_compiler(folder: Path) -> Path:
    """Fetch clang, whose files have the sizes and the content of a real toolchain."""
    fetched = timed([*_POLYWHEEL, "fetch", "clang"], folder)
    return Path(fetched.output.splitlines()[-1])


def _pack_copies(tree: Path, archive: Path, size: int) -> None:
    """Pack a tree's files over and over, until the archive has this size."""
    files = sorted(path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    archive.parent.mkdir()
    with (
        gzip_ng.open(archive, "wb", compresslevel=6) as stream,  # type: ignore[no-untyped-call]
        tarfile.open(fileobj=stream, mode="w|", dereference=True) as packed,
    ):
        count = 0
        while archive.stat().st_size < size:
            copy, index = divmod(count, len(files))
            packed.add(files[index], f"big/{copy}/{files[index].relative_to(tree)}")
            count += 1


@contextlib.contextmanager
def _serving(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Serve a folder on loopback. Yield its URL, and the list of the requests so far."""
    requests: list[str] = []

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source: Any, outputfile: Any) -> None:
            self.connection.sendfile(source)  # The server should take no core from its client.

        def log_message(self, *_: Any) -> None:
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
