"""Makes Ctrl-C arrive where it can be handled."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Put off Ctrl-C, which inside `Popen` would lose a process that has already started."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if caught:
            signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def never_dropped() -> Iterator[None]:
    """Repeat a Ctrl-C that lands in a finalizer, where Python would print it and carry on."""
    usual = sys.unraisablehook

    def hook(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            # A signal sent from here would be handled in this hook, and dropped again.
            sys.setprofile(repeat)
        else:
            usual(dropped)

    def repeat(frame: FrameType, event: str, argument: object) -> None:
        # After a call and not before it, since that call may be the one that cleans up.
        if event in ("return", "c_return") and frame.f_code is not hook.__code__:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual
