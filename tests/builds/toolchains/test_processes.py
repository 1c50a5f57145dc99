"""Fetches that run at once, are killed, or run out of room."""

import signal
import subprocess
import sys
import threading

import pytest

from tests.support.file_server import Fault
from tests.support.processes import wait_until
from tests.support.toolchains import large_archive, sha256, tar_gz
from tests.support.workspace import need

ARCHIVE = large_archive(4_000_000)
HALF = len(ARCHIVE) // 2
FETCH = (sys.executable, "-m", "polywheel", "fetch", "mytool")


@pytest.fixture
def start(fetcher):
    """Starts a fetch whose output goes to a file, and kills any that is left at the end."""
    children = []

    def started():
        log = fetcher.root / f"{len(children)}.log"
        with log.open("w") as file:
            options = {"cwd": fetcher.root, "env": fetcher.env, "stdout": file, "stderr": file}
            children.append(subprocess.Popen(FETCH, **options))
        return children[-1], log

    yield started
    for child in children:
        child.kill()
        child.wait()


@pytest.fixture
def stalled(fetcher, server, start):
    """A fetch that has unpacked half of the archive and waits for the rest."""
    fetcher.declare(url=server.add("a.tgz", ARCHIVE))
    server.faults = [Fault(cut_at=HALF, resume=(resume := threading.Event()))]
    child, log = start()
    wait_until(lambda: any(fetcher.store.glob("toolchains/*/entry/tree/top/noise")))
    wait_until(lambda: next(fetcher.store.glob("downloads/*.partial")).stat().st_size == HALF)
    yield child, log, resume
    resume.set()


def is_whole(fetcher):
    (entry,) = fetcher.entries()
    return (entry / "tree/top/noise").stat().st_size == 4_000_000


def test_eight_processes_make_one_download(fetcher, server, start, stalled):
    fetches = [stalled[:2], *(start() for _ in range(7))]
    wait_until(lambda: all("waiting for another" in log.read_text() for _, log in fetches[1:]))
    stalled[2].set()
    assert [child.wait() for child, _ in fetches] == [0] * 8
    assert len({log.read_text().splitlines()[-1] for _, log in fetches}) == 1
    assert len(server.requests) == 1 and is_whole(fetcher)
    assert fetcher.lock.read_text().count(sha256(ARCHIVE)) == 1


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGINT])
def test_a_holder_that_dies_while_unpacking_is_resumed(fetcher, server, start, stalled, sign):
    waiter, log = start()
    wait_until(lambda: "waiting for another" in log.read_text())
    stalled[0].send_signal(sign)
    assert stalled[0].wait(30) != 0 and "Traceback" not in stalled[1].read_text()
    assert waiter.wait() == 0 and is_whole(fetcher)
    assert [headers.get("Range") for _, headers in server.requests] == [None, f"bytes={HALF}-"]


@pytest.mark.parametrize(
    "content", [ARCHIVE, tar_gz({"zeros": bytes(9_000_000)})], ids=["in", "out"]
)
def test_a_full_disk_is_named_and_leaves_nothing_behind(fetcher, server, content):
    private = (need("unshare"), "--map-root-user", "--mount")
    if subprocess.run([*private, "true"]).returncode:
        pytest.skip("mount namespaces are not allowed here")
    fetcher.declare(url=server.add("a.tgz", content)).store.mkdir()
    script = """
        mount -t tmpfs -o size=1m none "$POLYWHEEL_CACHE_DIR"
        "$@" && exit 1
        echo "left: $(find "$POLYWHEEL_CACHE_DIR" -type f -size +0 | wc -l)"
        mount -o remount,size=20m "$POLYWHEEL_CACHE_DIR"
        "$@"
    """
    output = fetcher.run(*private, "sh", "-ec", script, "sh", *FETCH)
    assert "No space left on device" in output and "cache.prune" in output
    assert "left: 0" in output and "Traceback" not in output
