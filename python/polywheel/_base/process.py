"""The one module that runs subprocesses. It also finds the programs installed with polywheel."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from polywheel._base import interrupts
from polywheel._base.context import Context
from polywheel._base.errors import CommandError, SdkError
from polywheel._base.events import redact

Argv = Sequence[str | os.PathLike[str]]

# How much of a failed command's output its error shows.
_REPLAYED_LINES = 60
# How long a child may take to obey one signal, before it gets a stronger one.
_GRACE_SECONDS = 2.0
# A shell script that stops a child's process group if polywheel is killed. It reads two lines from
# a pipe that only polywheel holds: the child's id, then an empty line once the child has ended.
# If the pipe closes before the second line, polywheel has died.
_WATCHDOG = """read -r id || exit
read -r _ || { kill -s TERM -- "-$id"; sleep 1; kill -s KILL -- "-$id"; }"""


class Finished(Struct, frozen=True):
    """The result of a command."""

    code: int
    """The exit status, or minus the number of the signal that killed it."""
    output: str
    errors: str = ""
    """Its stderr, where that was kept apart from `output`."""


def own_program(ctx: Context, name: str) -> Path:
    """Return ninja, uv or patchelf, preferring the copy that was installed with polywheel."""
    for folder in _script_folders():
        if os.access(folder / name, os.X_OK):
            return folder / name
    program = ctx.which(name)
    if program is None:
        raise SdkError(f"{name} was not found", hint=f"run `pip install {name}`")
    return program


def _script_folders() -> list[Path]:
    """Return the folders in which the packages that this process can import put their programs."""
    folders = []
    # Under pip's build isolation, packages lie in a prefix that is not the interpreter's.
    for entry in sys.path:
        parents = Path(entry).parents
        if entry.endswith("-packages") and len(parents) > 2:  # PREFIX/lib/pythonX.Y/site-packages
            folders.append(parents[2] / "bin")
    folders.append(Path(sysconfig.get_path("scripts")))
    return folders


def run(
    ctx: Context,
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    what: str = "",
    hint: str = "",
    check: bool = True,
    show_line: Callable[[str], None] | None = None,
    inspect_line: Callable[[str], None] | None = None,
) -> Finished:
    """Run a command quietly, log it, and replay the end of its output if it fails.

    stdout and stderr are merged. `env` replaces the context's variables. `what` and `hint` word
    the error. `show_line` shows each line to the user, so a failure does not replay the output.
    `inspect_line` also gets each line, but leaves the showing and replaying as they are.
    """
    report_line = show_line or ctx.report.detail
    lines = []
    with (
        _logged(ctx, argv) as log,
        _child(ctx, argv, cwd=cwd, env=env, stderr=subprocess.STDOUT) as child,
    ):
        assert child.stdout is not None
        for raw_line in child.stdout:
            line = redact(raw_line.decode(errors="replace").rstrip("\r\n"))
            lines.append(line)
            log(line)
            report_line(line)
            if inspect_line:
                inspect_line(line)
        code = child.wait()
    if check and code:
        replayed = [] if show_line else lines
        raise _failure(ctx, what or os.fspath(argv[0]), code, output=replayed, hint=hint)
    return Finished(code=code, output="\n".join(lines))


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
    with (
        _logged(ctx, argv) as log,
        _child(ctx, argv, cwd=cwd, env=env, stderr=subprocess.PIPE) as child,
    ):
        try:
            stdout, stderr = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CommandError(f"{what} gave no answer in {timeout:g} s", hint=hint) from None
        errors = redact(stderr.decode(errors="replace"))
        if errors:
            log(errors)
    if check and child.returncode:
        replayed = errors or redact(stdout.decode(errors="replace"))
        raise _failure(ctx, what, child.returncode, output=replayed.splitlines(), hint=hint)
    # An answer may hold paths, so it is decoded as file names are, and is not redacted.
    return Finished(code=child.returncode, output=os.fsdecode(stdout), errors=errors)


def attach(
    ctx: Context, argv: Argv, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> int:
    """Run a command on the user's terminal, as a debugger needs, and return its exit status."""
    if env is None:
        env = ctx.env
    with _logged(ctx, argv), _explaining_start_errors(argv):
        child = subprocess.Popen(argv, cwd=cwd, env=env)
    while True:
        # The terminal sent Ctrl-C to the child too, and it decides whether that ends it.
        with contextlib.suppress(KeyboardInterrupt):
            return child.wait()


def describe_exit(code: int) -> str:
    """Say how a process ended, in words that follow its name."""
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def _failure(ctx: Context, what: str, code: int, *, output: list[str], hint: str) -> CommandError:
    """Return the error of a failed command, with the end of its output and the log's path."""
    details = output[-_REPLAYED_LINES:]
    if ctx.log:
        details.append(f"log: {ctx.log}")
    return CommandError(f"{what} {describe_exit(code)}", details=details, hint=hint)


@contextlib.contextmanager
def _logged(ctx: Context, argv: Argv) -> Iterator[Callable[[str], object]]:
    """Log a command, and yield a function that adds a line of its output to the step's log."""
    command = "$ " + redact(shlex.join(os.fspath(word) for word in argv))
    ctx.report.detail(command)
    if ctx.log is None:
        yield lambda _: None
        return
    ctx.log.parent.mkdir(parents=True, exist_ok=True)
    # Line buffering keeps the log whole if polywheel is killed.
    with ctx.log.open("a", encoding="utf-8", errors="replace", buffering=1) as log:
        log.write(command + "\n")
        yield lambda line: log.write(line + "\n")


@contextlib.contextmanager
def _explaining_start_errors(argv: Argv) -> Iterator[None]:
    """Turn the failure to start a program into an error that names the program."""
    try:
        yield
    except OSError as error:
        raise CommandError(
            f"cannot run {os.fspath(argv[0])}: {error.strerror}",
            hint="check that it is installed, is on PATH and may be executed",
        ) from error


@contextlib.contextmanager
def _child(
    ctx: Context, argv: Argv, *, cwd: Path | None, env: Mapping[str, str] | None, stderr: int
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a child in a group of its own, which does not outlive an interrupt or this process."""
    if env is None:
        env = ctx.env

    def stop_on_error(error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            _stop(child)

    # The cleanups run backwards: stop the child after an error, wait for it, dismiss the watchdog.
    with contextlib.ExitStack() as cleanups:
        with interrupts.deferred():
            watchdog = _start_watchdog()
            cleanups.callback(_dismiss, watchdog)
            with _explaining_start_errors(argv):
                child = subprocess.Popen(
                    argv,
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    start_new_session=True,
                )
            cleanups.enter_context(child)
            cleanups.push(stop_on_error)
            assert watchdog.stdin is not None
            # A Ctrl-C kills the watchdog if it comes before the watchdog has left our group.
            with contextlib.suppress(BrokenPipeError):
                os.write(watchdog.stdin.fileno(), b"%d\n" % child.pid)
        yield child


def _start_watchdog() -> subprocess.Popen[bytes]:
    """Start `_WATCHDOG` in a session of its own, where a signal to our group does not reach it."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        env={"PATH": os.defpath},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _dismiss(watchdog: subprocess.Popen[bytes]) -> None:
    """Let the watchdog end without stopping anything, and wait for it."""
    with interrupts.deferred():
        # Two lines, since it is still waiting for its first if the child did not start.
        watchdog.communicate(b"\n\n")


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Interrupt the child's group, then terminate it, then kill it."""
    with contextlib.suppress(ProcessLookupError):  # The group is gone, which is the goal.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            os.killpg(child.pid, signal_number)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline:
                child.poll()  # Until it is reaped, a dead child keeps its group in existence.
                os.killpg(child.pid, 0)  # Signal 0 only checks that the group exists.
                time.sleep(0.02)
        os.killpg(child.pid, signal.SIGKILL)
