"""Real servers on loopback, for as long as a test needs them."""

import contextlib
import os
import signal
import socket
import subprocess

from tests.support.processes import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(argv, port, **options):
    quiet = {"stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([str(word) for word in argv], **quiet, **options) as server:
        try:
            wait_until(lambda: server.poll() is not None or _answers(port))
            assert server.poll() is None, f"{argv[0]} did not start"
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
