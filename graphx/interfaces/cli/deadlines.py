"""Breaking off a prompt in the terminal when the time for its answer runs out."""

import signal
from collections.abc import Generator
from contextlib import contextmanager

from graphx.interfaces.cli import output
from graphx.interfaces.showing.deadlines import seconds_left
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import Attention

# The alarm does not count the time that the machine sleeps, so it only looks at the clock.
_LOOK_EVERY = 0.25


@contextmanager
def until_deadline(need: Attention) -> Generator[None]:
    if need.deadline is None:
        yield
        return

    def look(*_: object) -> None:
        if seconds_left(need.deadline) == 0:
            signal.setitimer(signal.ITIMER_REAL, 0)
            output.note("")
            raise GraphXError("too_late", f"The time to answer {need.path} has run out.")

    before = signal.signal(signal.SIGALRM, look)
    try:
        signal.setitimer(signal.ITIMER_REAL, _LOOK_EVERY, _LOOK_EVERY)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
