"""The connectors that this build has: Redis on a server of its own, Mooncake on a given one."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from polywheel_ops import info
from polywheel_ops.connectors import MooncakeConnector, RedisConnector


def need_feature(name):
    if name not in info()["features"]:
        pytest.skip(f"built without the feature {name}")


@pytest.fixture
def server(tmp_path):
    """A redis-server on loopback, with its `port`."""
    need_feature("redis")
    program = shutil.which("redis-server") or pytest.skip("redis-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("ready to accept" in line.lower() for line in process.stdout)
            process.port = port
            yield process
        finally:
            process.kill()


@pytest.fixture(params=["redis", "mooncake"])
def store(request):
    if request.param == "redis":
        connector = RedisConnector("127.0.0.1", request.getfixturevalue("server").port)
    else:
        need_feature("mooncake")
        master = os.environ.get("TEST_MOONCAKE_MASTER")
        if not master:
            pytest.skip("TEST_MOONCAKE_MASTER names no master that tests may write to")
        connector = MooncakeConnector("127.0.0.1", "P2PHANDSHAKE", master)
    with connector:
        yield connector


@pytest.mark.parametrize("value", [b"x", bytes(range(256)) * 4099], ids=["byte", "megabyte"])
def test_a_value_is_kept_until_it_is_removed(store, value):
    key = f"layer {len(value)} %s é"
    assert (store.exists(key), store.get(key)) == (False, None)
    store.put(key, value)
    assert (store.exists(key), store.get(key)) == (True, value)
    assert (store.remove(key), store.remove(key), store.exists(key)) == (True, False, False)


def test_threads_share_a_connector(store):
    def round_trip(number):
        store.put(f"shared {number}", b"%d" % number)
        return int(store.get(f"shared {number}")), store.remove(f"shared {number}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trip, range(200))) == [(number, True) for number in range(200)]


def test_misuse_raises(store):
    with pytest.raises(ValueError, match="null"):
        store.get("cut\0short")
    with pytest.raises(TypeError):
        store.put("key", 7)
    store.close()
    with pytest.raises(ValueError, match="closed"):
        store.exists("key")


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    yield
    process.send_signal(signal.SIGCONT)


def test_redis_lets_other_threads_run_while_it_waits(server):
    with RedisConnector("127.0.0.1", server.port) as store, stopped(server):
        # The server answers only if the timer's thread gets the GIL during the call.
        threading.Timer(0.1, server.send_signal, [signal.SIGCONT]).start()
        assert store.get("key") is None


def test_redis_does_not_mistake_a_late_reply_for_the_next(server):
    with RedisConnector("127.0.0.1", server.port, timeout=1) as store:
        store.put("late", b"late")
        store.put("next", b"")
        with stopped(server), pytest.raises(OSError, match=f"Redis at 127.0.0.1:{server.port}"):
            store.get("late")
        assert store.get("next") == b""


def test_redis_reports_a_server_that_is_gone(server):
    with RedisConnector("127.0.0.1", server.port) as store:
        server.kill()
        server.wait()
        with pytest.raises(OSError, match=f"Redis at 127.0.0.1:{server.port}"):
            store.put("key", b"value")
