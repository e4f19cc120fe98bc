"""Long work is shown by the clock, and quick work is not shown."""

import io
import sys
import threading
import time

import pytest

from logitlab import progress
from logitlab.progress import Progress


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal

    def wait_for(self, text):
        give_up = time.monotonic() + 60
        while text not in self.getvalue():
            assert time.monotonic() < give_up, self.getvalue()
            time.sleep(0.005)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_innermost_work_is_shown_without_a_tick(is_terminal, monkeypatch, capsys):
    screen = Screen(is_terminal)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    for name in ("QUIET_SECONDS_ON_TERMINAL", "QUIET_SECONDS_IN_LOG", "SECONDS_BETWEEN_LINES"):
        monkeypatch.setattr(progress, name, 0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_REDRAWS", 0.005)
    threads_before = set(threading.enumerate())
    with Progress("Reporting"):
        with Progress("Reading", unit="rows") as reading:
            reading.advance(1200)
            screen.wait_for("Reading: 1,200 rows in ")
        screen.truncate(0)
        screen.wait_for("Reporting: ")
        print("a result")
    assert capsys.readouterr().out == "a result\n"
    assert set(threading.enumerate()) <= threads_before


def test_quick_work_shows_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS_IN_LOG", 600)
    with Progress("Reading") as reading:
        reading.tick()
    assert capsys.readouterr() == ("", "")
