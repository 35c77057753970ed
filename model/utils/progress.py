"""Progress reporting: a bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

SECONDS_BETWEEN_LINES = 15


@contextmanager
def report_stage(description: str, *, silent: bool = False) -> Iterator[None]:
    """Print a line for a stage that has no countable steps. A terminal also gets its duration."""
    if silent:
        yield
        return
    # In a log, an unfinished line would be delayed, or mixed with another worker's.
    is_terminal, start_time = sys.stderr.isatty(), time.monotonic()
    print(f"  {description}...", end="" if is_terminal else "\n", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if is_terminal:
            print(f" {time.monotonic() - start_time:.1f} s", file=sys.stderr)


class Progress:
    def __init__(self, title: str, total: int, done: int = 0, *, silent: bool = False) -> None:
        from tqdm import tqdm  # slow to import, and `report_stage` does not need it

        self._title, self._total, self._done, self._silent = title, total, done, silent
        is_hidden = silent or not sys.stderr.isatty()
        self._bar = tqdm(desc=title, total=total, initial=done, leave=False, disable=is_hidden)
        self._initial_count = done
        self._start_time = self._last_line_time = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, count: int = 1) -> None:
        self._done += count
        self._bar.update(count)
        now = time.monotonic()
        if self._bar.disable and now - self._last_line_time > SECONDS_BETWEEN_LINES:
            rate = (self._done - self._initial_count) / (now - self._start_time)
            self.print_line(f"{self._title}: {self._done:,} of {self._total:,} ({rate:,.1f}/s)")

    def print_line(self, line: str) -> None:
        """Print `line` to standard error, above the bar."""
        self._last_line_time = time.monotonic()
        if not self._silent:
            self._bar.write(line, file=sys.stderr)
