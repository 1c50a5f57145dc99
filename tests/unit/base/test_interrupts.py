"""Ctrl-C that lands in a finalizer."""

import signal
import sys
import weakref

import pytest

from polywheel._fronts.boundary import boundary


@pytest.mark.parametrize("last", [False, True])
def test_an_interrupt_in_a_finalizer_still_stops_the_run(capsys, last):
    with pytest.raises(SystemExit) as stop, boundary():
        doomed = set()
        weakref.finalize(doomed, signal.raise_signal, signal.SIGINT)
        del doomed
        if not last:
            print("carried on".upper())
    assert stop.value.code == 130
    assert capsys.readouterr() == ("", "error: interrupted; the next run goes on from here\n")


def test_another_error_in_a_finalizer_is_still_reported(monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with boundary():
        weakref.finalize(set(), int, "x")
    assert [each.exc_type for each in reported] == [ValueError]
