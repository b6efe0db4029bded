"""The one committer. Every change to a run passes through `Committer._commit`, one transaction at a time."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from graphx.application import exposure
from graphx.application.lookup import find_run
from graphx.application.memory import building
from graphx.application.sealing import Sealer
from graphx.application.secrets import Secrets, texts_in
from graphx.application.services import Services
from graphx.application.store import Reader, Writer
from graphx.core.engine import steps
from graphx.core.engine.leases import Lease, LeaseTable, Standing
from graphx.core.engine.messages import Answer, Decision, Fact, Resolve, Slept, Submit
from graphx.core.engine.records import Earlier, Run
from graphx.core.engine.state import Changes, Hosting, RunState, Stored
from graphx.core.ir import Workflow
from graphx.core.wording import changed_secrets
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.references import shown


def standing(services: Services, reader: Reader, run: str) -> Standing:
    row = reader.run(run)
    is_running = row is not None and row.status == "running"
    if services.hosts.pid(run) is None:
        return "hostless" if is_running else "parked"
    return "working" if is_running else "stuck"


class _Leases:
    """The lease table of one transaction, read only if the engine asks for it."""

    __slots__ = ("before", "run", "services", "table", "writer")

    def __init__(self, services: Services, writer: Writer, run: str) -> None:
        self.services, self.writer, self.run = services, writer, run
        self.before: set[Lease] = set()
        self.table: LeaseTable | None = None

    def __call__(self) -> LeaseTable:
        if self.table is None:
            services, writer = self.services, self.writer
            rows = writer.leases()
            self.before = set(rows)
            self.table = LeaseTable(
                self.run, rows, lambda run: standing(services, writer, run), services.max_agents
            )
        return self.table

    def save(self) -> set[str]:
        """Write what changed, and return the other runs that may now be able to go on."""
        if self.table is None:
            return set()
        after = set(self.table.rows)
        gone = self.before - after
        self.writer.replace_leases(gone, after - self.before)
        return {lease.run for lease in after if gone and not lease.held and lease.run != self.run}


class Committer:
    """Holds one run's state between transactions, and loads it afresh after someone else's decision.

    With secrets, the state holds true text, and is sealed on its way to the store. A process that lacks one
    keeps the state as it is stored, and so writes every reference back unharmed.
    """

    def __init__(self, services: Services, run: str, hosting: Hosting | None = None) -> None:
        self._services, self._run = services, run
        self._hosting = hosting or Hosting()
        self._state: RunState | None = None
        self.decisions = 0
        self._secrets = Secrets((), {})
        self._sealer: Sealer | None = None
        # The secrets whose present values are not those in the run's data, or in output yet to be collected.
        self._changed: tuple[str, ...] = ()

    @property
    def state(self) -> RunState:
        assert self._state
        return self._state

    @building()
    def create(
        self,
        workflow: Workflow,
        run: Run,
        earlier: dict[str, Earlier] | None = None,
        unless: Callable[[Writer], bool] = lambda _: False,
    ) -> None:
        """Store a new run, which may keep the `earlier` results of another."""

        def change(writer: Writer, leases: _Leases) -> Changes:
            if unless(writer):
                return Changes()
            self._take_secrets(workflow, run)
            row, kept = self._sealer.new_run(run, earlier or {}) if self._sealer else (run, earlier or {})
            writer.create(row, workflow, kept)
            self._state = steps.load(Stored(workflow, run, earlier=earlier or {}), self._hosting, leases)
            self._state.stamp = run.created_at
            self._state.emit("run.created", detail=workflow.name)
            return self._state.take_changes()

        self._commit(change)

    def step(self, facts: Sequence[Fact], sleeps: Callable[[], Sequence[Slept]] = tuple) -> Changes:
        """For the run's host only."""

        def change(writer: Writer, leases: _Leases) -> Changes:
            state = self._load(writer, leases)
            state.hosting.missing_secrets = self._secrets.missing or self._changed
            state.hosting.secrets_changed = bool(self._changed)
            now = time.time()
            # Asked after the clock is read, so that `now` never holds a sleep that the engine is not told of.
            return steps.step(state, [*sleeps(), *facts], now, leases)

        return self._commit(change)

    def decide(self, decision: Decision, check: Callable[[Reader], None] = lambda _: None) -> bool:
        """Commit a decision, if `check` does not raise, and say whether it changed anything."""
        refusals: list[Exception] = []

        def change(writer: Writer, leases: _Leases) -> Changes:
            check(writer)
            state = self._load(writer, leases)
            self._require_secrets(decision)
            with self._secrets.masking_errors():
                changes, refusal = steps.decide(state, decision, time.time(), leases)
            refusals.extend([refusal] if refusal else [])
            if changes.events:
                writer.count_decision(self._run)
            return changes

        changed = bool(self._commit(change).events)
        if changed:
            self._services.hosts.wake(self._run)
        if refusals:
            with self._secrets.masking_errors():
                raise refusals[0]
        return changed

    def _require_secrets(self, decision: Decision) -> None:
        match decision:
            case Answer():
                typed = [decision.note, decision.fields]
            case Resolve():
                typed = [decision.output]
            case Submit():
                typed = [decision.output, decision.error]
            case _:
                return
        self._secrets.require_for(typed, "this text")
        if self._changed and any(texts_in(typed)):
            raise GraphXError("secrets", changed_secrets(self._changed))

    @property
    def has_true_text(self) -> bool:
        return not self._secrets.names or self._sealer is not None

    @building()
    def definition(self) -> tuple[Workflow, Run]:
        if self._state:
            return self._state.workflow, self._state.run
        with self._services.store.read() as reader:
            run = find_run(reader, self._run)
            return reader.workflow(run.digest), run

    def host_with(self, hosting: Hosting) -> None:
        self._hosting = hosting
        if self._state:
            self._state.hosting = hosting

    def _load(self, writer: Writer, leases: _Leases) -> RunState:
        decisions = writer.decisions(self._run)
        if self._state is None or decisions != self.decisions:
            try:
                with building():
                    self._state = steps.load(self._open(writer.stored(self._run)), self._hosting, leases)
            except (LookupError, AttributeError, AssertionError) as error:
                message = (
                    f"the stored nodes of run {self._run} do not fit its workflow ({error!r}); restore a backup"
                )
                raise StoreError("store_damaged", message) from error
            self.decisions = decisions
        return self._state

    def _take_secrets(self, workflow: Workflow, run: Run) -> None:
        if workflow.secrets:
            self._secrets = Secrets.of(self._services, workflow, run)
            self._sealer, self._changed = Sealer(self._secrets, workflow), ()

    def _open(self, stored: Stored) -> Stored:
        self._take_secrets(stored.workflow, stored.run)
        if self._sealer and not self._secrets.missing:
            opened, lost = self._sealer.open(stored)
            uncollected = exposure.unknown_in_turns(self._services, self._secrets, stored)
            self._changed = tuple(sorted(uncollected.union(*lost.values())))
            if not self._changed:
                return opened
        self._sealer = None
        return stored

    def _commit(self, change: Callable[[Writer, _Leases], Changes]) -> Changes:
        try:
            with self._services.store.write() as writer:
                leases = _Leases(self._services, writer, self._run)
                changes = change(writer, leases)
                rows = self._sealer.changes(changes) if self._sealer else changes
                writer.save(self._run, rows)
                waiters = leases.save()
        except BaseException:
            # The state in memory is ahead of the store.
            self._state = None
            raise
        for run in waiters:
            self._services.hosts.wake(run)
        if self._secrets.names:
            changes.events = [replace(each, detail=each.detail and shown(each.detail)) for each in rows.events]
        return changes
