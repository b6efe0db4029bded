"""What each system's process table tells us."""

from typing import NamedTuple

ATTEMPT_VARIABLE = "GRAPHX_ATTEMPT"


class Process(NamedTuple):
    """A live process; zombies are not. The pid and `started` together name it for good."""

    pid: int
    started: float
    parent: int
    group: int
    session: int


class Moment(NamedTuple):
    """Enough to tell later whether the machine has restarted, or may have handed out a pid twice."""

    boot: str
    pid_space: str
    forks: int


class Session(NamedTuple):
    """The session in which all of an attempt's processes began. Its leader was started just after `since`."""

    leader: int
    since: Moment
    # The caller knows that the leader holds its pid, or did an instant ago.
    certain: bool = False
