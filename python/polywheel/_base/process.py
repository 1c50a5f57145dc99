"""The one module that runs subprocesses."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from polywheel._base import interrupts
from polywheel._base.context import Context
from polywheel._base.errors import CommandError
from polywheel._base.secrets import redact

Argv = Sequence[str | os.PathLike[str]]

_REPLAYED_LINES = 60
_GRACE_SECONDS = 2.0
# Reads the child's id from a pipe that only we hold. If we are killed, it sees the pipe's end and
# stops the child's group.
_WATCHDOG = """read -r id || exit
read -r _ || { kill -s TERM -- "-$id"; sleep 1; kill -s KILL -- "-$id"; }"""


class Finished(Struct, frozen=True):
    code: int
    output: str
    errors: str = ""


def run(
    ctx: Context,
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    what: str = "",
    hint: str = "",
    check: bool = True,
    on_line: Callable[[str], None] | None = None,
    watch: Callable[[str], None] | None = None,
) -> Finished:
    """Run a command quietly, log it, and replay the end of its output if it fails.

    stdout and stderr are merged. `env` replaces the context's variables. With `on_line` the
    caller shows the output, so it is not replayed. `watch` sees each line and changes nothing.
    """
    lines = []
    with _logged(ctx, argv) as log, _child(ctx, argv, cwd, env, subprocess.STDOUT) as child:
        assert child.stdout is not None
        for raw in child.stdout:
            line = redact(raw.decode(errors="replace").rstrip("\r\n"))
            lines.append(line)
            log(line)
            (on_line or ctx.report.detail)(line)
            if watch:
                watch(line)
        code = child.wait()
    if check and code:
        raise _failure(ctx, what or os.fspath(argv[0]), code, [] if on_line else lines, hint)
    return Finished(code, "\n".join(lines))


def capture(
    ctx: Context,
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    what: str = "",
    hint: str = "",
    check: bool = True,
    timeout: float | None = None,
) -> Finished:
    """Run a command for its answer. stdout and stderr are kept apart, and stdout is not logged."""
    what = what or os.fspath(argv[0])
    with _logged(ctx, argv) as log, _child(ctx, argv, cwd, env, subprocess.PIPE) as child:
        try:
            out, err = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CommandError(f"{what} gave no answer in {timeout:g} s", hint=hint) from None
        done = Finished(child.returncode, os.fsdecode(out), redact(err.decode(errors="replace")))
        if done.errors:
            log(done.errors)
    if check and done.code:
        shown = done.errors or redact(out.decode(errors="replace"))
        raise _failure(ctx, what, done.code, shown.splitlines(), hint)
    return done


def attach(
    ctx: Context, argv: Argv, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> int:
    """Run a command on the user's terminal, as a debugger needs, and return its exit status."""
    with _logged(ctx, argv), _starting(argv):
        child = subprocess.Popen(argv, cwd=cwd, env=ctx.env if env is None else env)
    while True:
        # The terminal sent Ctrl-C to the child too, and it decides whether that ends it.
        with contextlib.suppress(KeyboardInterrupt):
            return child.wait()


def describe_exit(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def _failure(ctx: Context, what: str, code: int, lines: list[str], hint: str) -> CommandError:
    details = lines[-_REPLAYED_LINES:]
    if ctx.log:
        details.append(f"log: {ctx.log}")
    return CommandError(f"{what} {describe_exit(code)}", details=details, hint=hint)


@contextlib.contextmanager
def _logged(ctx: Context, argv: Argv) -> Iterator[Callable[[str], object]]:
    command = "$ " + redact(shlex.join(os.fspath(item) for item in argv))
    ctx.report.detail(command)
    if ctx.log is None:
        yield lambda _: None
        return
    ctx.log.parent.mkdir(parents=True, exist_ok=True)
    with ctx.log.open("a", encoding="utf-8", errors="replace", buffering=1) as log:
        log.write(command + "\n")
        yield lambda line: log.write(line + "\n")


@contextlib.contextmanager
def _starting(argv: Argv) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(
            f"cannot run {os.fspath(argv[0])}: {error.strerror}",
            hint="check that it is installed, is on PATH and may be executed",
        ) from error


@contextlib.contextmanager
def _child(
    ctx: Context, argv: Argv, cwd: Path | None, env: Mapping[str, str] | None, stderr: int
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a child in a group of its own, which does not outlive an interrupt or this process."""
    with contextlib.ExitStack() as started:
        with interrupts.held():
            watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG],
                env={"PATH": os.defpath},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            started.callback(_dismiss, watchdog)
            with _starting(argv):
                child = subprocess.Popen(
                    argv,
                    cwd=cwd,
                    env=ctx.env if env is None else env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    start_new_session=True,
                )
            started.enter_context(child)
            started.push(lambda error, *_: _stop(child) if error else None)
            assert watchdog.stdin is not None
            with contextlib.suppress(BrokenPipeError):  # Ctrl-C caught it still in our group.
                os.write(watchdog.stdin.fileno(), b"%d\n" % child.pid)
        yield child


def _dismiss(watchdog: subprocess.Popen[bytes]) -> None:
    with interrupts.held():
        watchdog.communicate(b"\n\n")


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Interrupt the child's group, then terminate it, then kill it."""
    with contextlib.suppress(ProcessLookupError):  # The group is gone, which is the goal.
        for sign in (signal.SIGINT, signal.SIGTERM):
            os.killpg(child.pid, sign)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline:
                child.poll()
                os.killpg(child.pid, 0)
                time.sleep(0.02)
        os.killpg(child.pid, signal.SIGKILL)
