"""A clock that stands still while this process is suspended, so that a timeout counts only time awake.

No system clock does that. A laptop's sleep stops the monotonic clock on some systems only, and SIGSTOP or a
paused container stops none. So a thread ticks a few times a second, and a tick that comes far too late shows a
sleep. Each reading is a tick too, so a thread that wakes first never sees the lost time as spent.

A command's supervisor imports this as it starts, so it uses only modules that are built in.
"""

import _thread
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    type OnWaking = Callable[[], None] | None

_TICK_SECONDS = 0.25
_LONGEST_GAP = 2 * _TICK_SECONDS
# How long the main thread sleeps at most. Python handles a signal only there, and does not wake it if another
# thread received the signal.
LOOK_FOR_SIGNALS = 0.2


class AwakeClock:
    """It notices sleep only between `watch` and `unwatch`. Otherwise it runs with the wall clock."""

    def __init__(self) -> None:
        self._wall, self._cpu = time.time(), time.process_time()
        self._awake = 0.0
        # When each sleep ended on the wall clock, and how long it was.
        self._sleeps: list[tuple[float, float]] = []
        self._slept = 0.0
        self._forget_watchers()
        os.register_at_fork(after_in_child=self._forget_watchers)

    def watch(self, on_waking: OnWaking = None) -> None:
        """`on_waking` is called on the clock's thread after each sleep."""
        with self._lock:
            self._tick()
            self._watchers.append(on_waking)
            if not self._ticking:
                _thread.start_new_thread(self._keep_ticking, (self._slept,))
                self._ticking = True

    def unwatch(self, on_waking: OnWaking = None) -> None:
        with self._lock:
            self._watchers.remove(on_waking)

    def now(self) -> float:
        """Seconds awake. It never goes back, and only the difference of two readings has a meaning."""
        with self._lock:
            self._tick()
            return self._awake

    def slept(self) -> float:
        """Seconds asleep so far."""
        with self._lock:
            # Every step asks. No sleep fits in so short a gap, and the processor's clock is slow to read.
            if not 0 <= time.time() - self._wall < _TICK_SECONDS:
                self._tick()
            return self._slept

    def slept_since(self, moment: float) -> float:
        """Seconds asleep since a moment on the wall clock."""
        with self._lock:
            self._tick()
            return sum(seconds for ended, seconds in self._sleeps if ended > moment)

    def until(self, deadline: float, set_at: float) -> float:
        """Seconds left before a deadline on the wall clock, to which any sleep since `set_at` is added."""
        # In this order, a sleep between the two readings is never counted as spent.
        now = time.time()
        return max(0.0, deadline + self.slept_since(set_at) - now)

    def _tick(self) -> None:
        wall, cpu = time.time(), time.process_time()
        gap = max(0.0, wall - self._wall)
        # Code that holds the interpreter's lock also delays a tick, but it uses the processor meanwhile.
        lost = gap - (cpu - self._cpu)
        if self._ticking and lost > _LONGEST_GAP:
            self._sleeps.append((wall, lost))
            self._slept += lost
            gap -= lost
        self._awake += gap
        self._wall, self._cpu = wall, cpu

    def _keep_ticking(self, announced: float) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                self._tick()
                if not self._watchers:
                    self._ticking = False
                    return
                to_tell = self._watchers.copy() if self._slept > announced else []
                announced = self._slept
            for on_waking in filter(None, to_tell):
                on_waking()

    def _forget_watchers(self) -> None:
        """Also after a fork, since the child has no ticking thread and may have a locked lock."""
        self._lock = _thread.allocate_lock()
        self._watchers: list[OnWaking] = []
        self._ticking = False


awake = AwakeClock()
