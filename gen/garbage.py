"""Keeps Python's garbage collector from taking most of a long compilation."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1 << 30


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Collects only new objects: Python would walk the whole graph again and again for nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and 100_000, _NEVER, _NEVER)
    try:
        yield
    finally:
        if thresholds[1] != _NEVER:  # Else whoever came first restores them, in whichever thread.
            gc.set_threshold(*thresholds)
