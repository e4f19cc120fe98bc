"""Signs of life from long work. Work that ends within a few seconds shows nothing."""

import sys
import time
from typing import Any, Self

QUIET_SECONDS, SECONDS_BETWEEN_LINES = 3.0, 10.0


class Progress:
    """Counts on standard error: in place on a terminal, and now and then a line in a log."""

    def __init__(self, doing: str, shown: bool = True, unit: str = "steps") -> None:
        self.doing, self.unit, self.done = doing, unit, 0
        self.started = time.monotonic()
        self.due = self.started + (QUIET_SECONDS if shown else float("inf"))
        self.status: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.status:
            self.status.stop()

    def tick(self, *_: object) -> None:
        self.advance(1)

    def advance(self, amount: int) -> None:
        self.done += amount
        if (now := time.monotonic()) < self.due:
            return
        text = f"{self.doing}: {self.done:,} {self.unit} in {now - self.started:.0f} s"
        if not sys.stderr.isatty():
            print(text, file=sys.stderr, flush=True)
            self.due = now + SECONDS_BETWEEN_LINES
            return
        if not self.status:
            from rich.console import Console

            self.status = Console(stderr=True).status(text)
            self.status.start()
        self.status.update(text)
        self.due = now + 0.2
