"""A host's dealings with its run's aides. Nothing that goes wrong here may harm the run."""

from collections.abc import Generator
from contextlib import contextmanager

from graphx.application.services import Services
from graphx.core.engine.engine import Engine
from graphx.core.engine.timeouts import next_deadline


class Summoner:
    def __init__(self, services: Services, run: str) -> None:
        self._services, self._run = services, run
        self._notifier = services.notifier()
        # The first moment at which the time for an answer runs out.
        self.deadline: float | None = None
        self._can_detach = False

    def begin(self, has_ended: bool) -> None:
        """Also for other runs, whose notifiers were killed with something left to send."""
        if self._notifier:
            with self._warning("notifier"):
                if not has_ended:
                    self._notifier.set_owed(self._run, True)
                for run in self._notifier.owed():
                    self._services.aides.summon(run, "notifier")

    def after_step(self, engine: Engine) -> None:
        records = engine.records
        goes_on = records.needing_attention and not (engine.host.missing_secrets or engine.run.state.cancelling)
        before, self.deadline = self.deadline, next_deadline(records) if goes_on else None
        self._can_detach = not engine.run.state.embedded
        if self.deadline not in (None, before):
            self._set_timer()

    def _set_timer(self) -> None:
        """One that is no longer needed goes when it wakes."""
        aides, is_needed = self._services.aides, self.deadline is not None and self._can_detach
        with self._warning("timer"):
            (aides.summon if is_needed else aides.wake)(self._run, "timer")

    def leave(self) -> None:
        """Either aide may have been killed meanwhile."""
        self._set_timer()
        if self._notifier:
            with self._warning("notifier"):
                if self._run in self._notifier.owed():
                    self._services.aides.summon(self._run, "notifier")

    @contextmanager
    def _warning(self, role: str) -> Generator[None]:
        try:
            yield
        except OSError as error:
            text = f"the {role} of run {self._run} could not be started: {error}"
            self._services.logs.warn(f"{self._services.hosts.files(self._run)}/host", text)
