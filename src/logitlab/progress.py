"""Show signs of life during long work. Work that ends within a few seconds shows nothing."""

import math
import sys
import time
from typing import Any, Self

QUIET_SECONDS = 3.0  # nobody wonders about a shorter wait
SECONDS_BETWEEN_LINES = 10.0  # every line stays in a log, so they are few
SECONDS_BETWEEN_REDRAWS = 0.2  # a terminal looks alive at this rate, and the cost is slight


class Progress:
    """Count work on standard error, in place on a terminal and with occasional lines in a log."""

    def __init__(self, doing: str, shown: bool = True, unit: str = "steps") -> None:
        self.doing = doing
        self.unit = unit
        self.done = 0
        self._started = time.monotonic()
        self._next_report = self._started + QUIET_SECONDS if shown else math.inf
        self._spinner: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._spinner:
            self._spinner.stop()

    def tick(self, *_: object) -> None:
        """Count one unit. Arguments are ignored, so that this can serve as any callback."""
        self.advance(1)

    def advance(self, amount: int) -> None:
        self.done += amount
        now = time.monotonic()
        if now < self._next_report:
            return
        text = f"{self.doing}: {self.done:,} {self.unit} in {now - self._started:.0f} s"
        if sys.stderr.isatty():
            self._redraw(text)
            self._next_report = now + SECONDS_BETWEEN_REDRAWS
        else:
            print(text, file=sys.stderr, flush=True)
            self._next_report = now + SECONDS_BETWEEN_LINES

    def _redraw(self, text: str) -> None:
        if not self._spinner:
            from rich.console import Console  # a served model does without Rich

            self._spinner = Console(stderr=True).status(text)
            self._spinner.start()
        self._spinner.update(text)
