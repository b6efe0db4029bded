"""What each system's process table tells us."""

from typing import NamedTuple

ATTEMPT_VARIABLE = "GRAPHX_ATTEMPT"
# Where nothing can be branded, a command inherits this descriptor, of a file that is named after its attempt.
BADGE_DESCRIPTOR = 213


def badge_name(attempt: str) -> str:
    return f"badge-{attempt}"


class Process(NamedTuple):
    """A live process; zombies are not. The pid and `started` together name it for good."""

    pid: int
    # Only for comparing with another: it need not be a time.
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
