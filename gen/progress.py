"""A progress bar, shown only on a terminal and only for work that takes a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5
_WIDTH = 30
_LINE = threading.Lock()  # Held by the outermost bar, so that others leave its line alone.


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of the `total` steps."""
    is_shown = bool(sys.stderr) and sys.stderr.isatty() and _LINE.acquire(blocking=False)
    start, done, line = time.monotonic(), 0, ""

    def advance() -> None:
        nonlocal done, line
        done += 1
        if is_shown and time.monotonic() - start >= _QUIET_SECONDS:
            line = f"{label} [{'#' * (_WIDTH * done // total):<{_WIDTH}}] {done}/{total}"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
        if is_shown:
            _LINE.release()
