"""Keeps Python's cycle collector out of the way while a large structure is built."""

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def building() -> Generator[None]:
    """Nearly all that is allocated inside stays alive, so each collection would walk the heap for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
