"""Show signs of life during long work. Work that ends quickly shows nothing.

A thread reports by the clock, so a step that has nothing to count is shown too.
"""

import sys
import time
from threading import Event, Lock, Thread
from typing import Self

QUIET_SECONDS_ON_TERMINAL = 0.7  # nobody wonders about a shorter wait
SECONDS_BETWEEN_REDRAWS = 0.25  # a terminal looks alive at this rate, and the cost is slight
# Every line stays in a log, so only a long step writes any, and then few.
QUIET_SECONDS_IN_LOG = 3.0
SECONDS_BETWEEN_LINES = 10.0


class Progress:
    """Report a block of work on standard error: in place on a terminal, and in lines in a log.

    Blocks may be nested, and the innermost one is shown.
    """

    def __init__(self, doing: str, shown: bool = True, unit: str = "steps") -> None:
        self.doing = doing
        self.shown = shown
        self.unit = unit
        self.done = 0
        self._started = time.monotonic()

    def __enter__(self) -> Self:
        if self.shown:
            _display.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self.shown:
            _display.remove(self)

    def __str__(self) -> str:
        seconds = time.monotonic() - self._started
        if not self.done:
            return f"{self.doing}: {seconds:.0f} s"
        return f"{self.doing}: {self.done:,} {self.unit} in {seconds:.0f} s"

    def tick(self, *_: object) -> None:
        """Count one unit. Arguments are ignored, so that this can serve as any callback."""
        self.advance(1)

    def advance(self, amount: int) -> None:
        self.done += amount


class _Reporter(Thread):
    """This thread shows the work that is given to it, until it is stopped."""

    def __init__(self, current: Progress) -> None:
        super().__init__(daemon=True)
        self._is_over = Event()
        self.show(current)

    def show(self, current: Progress) -> None:
        self._current = current
        self._current_since = time.monotonic()

    def stop(self) -> None:
        self._is_over.set()
        self.join()

    def run(self) -> None:
        # Several workers cannot redraw the same line of a terminal.
        if not sys.stderr.isatty() or _is_worker_process():
            self._write_lines()
        elif not self._is_over.wait(QUIET_SECONDS_ON_TERMINAL):
            self._redraw()

    def _write_lines(self) -> None:
        next_line = time.monotonic()
        while not self._is_over.wait(SECONDS_BETWEEN_REDRAWS):
            now = time.monotonic()
            if now >= max(next_line, self._current_since + QUIET_SECONDS_IN_LOG):
                print(self._current, file=sys.stderr, flush=True)
                next_line = now + SECONDS_BETWEEN_LINES

    def _redraw(self) -> None:
        from rich.console import Console  # a served model does without Rich
        from rich.live import Live
        from rich.text import Text

        # Rich prints other output above the line. Output that goes to a file must stay there.
        line = Live(
            console=Console(stderr=True, soft_wrap=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        with line:
            while not self._is_over.is_set():
                line.update(Text(str(self._current)), refresh=True)
                self._is_over.wait(SECONDS_BETWEEN_REDRAWS)


def _is_worker_process() -> bool:
    from multiprocessing import parent_process  # most commands have no other need of it

    return parent_process() is not None


class _Display:
    """A process has one display, which has a reporter as long as any work is going on."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._going_on: list[Progress] = []
        self._reporter: _Reporter

    def add(self, progress: Progress) -> None:
        with self._lock:
            if not self._going_on:
                self._reporter = _Reporter(progress)
                self._reporter.start()
            self._going_on.append(progress)
            self._reporter.show(progress)

    def remove(self, progress: Progress) -> None:
        with self._lock:
            self._going_on.remove(progress)
            if self._going_on:
                self._reporter.show(self._going_on[-1])
            else:
                self._reporter.stop()


_display = _Display()
