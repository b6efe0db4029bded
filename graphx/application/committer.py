"""The one committer. Every change to a run passes through `Committer._commit`, one transaction at a time."""

import time
from collections.abc import Callable, Sequence

from graphx.application.lookup import find_run
from graphx.application.memory import building
from graphx.application.services import Services
from graphx.application.store import Reader, Writer
from graphx.core.engine import steps
from graphx.core.engine.leases import Lease, LeaseTable, Standing
from graphx.core.engine.messages import Decision, Fact
from graphx.core.engine.records import Earlier, Run
from graphx.core.engine.state import Changes, Hosting, RunState, Stored
from graphx.core.ir import Workflow
from graphx.protocol.errors import StoreError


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
    """Holds one run's state between transactions, and loads it afresh after someone else's decision."""

    def __init__(self, services: Services, run: str, hosting: Hosting | None = None) -> None:
        self._services, self._run = services, run
        self._hosting = hosting or Hosting()
        self._state: RunState | None = None
        self.decisions = 0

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
            writer.create(run, workflow, earlier or {})
            self._state = steps.load(Stored(workflow, run, earlier=earlier or {}), self._hosting, leases)
            self._state.stamp = run.created_at
            self._state.emit("run.created", detail=workflow.name)
            return self._state.take_changes()

        self._commit(change)

    def step(self, facts: Sequence[Fact]) -> Changes:
        """For the run's host only."""
        return self._commit(
            lambda writer, leases: steps.step(self._load(writer, leases), facts, time.time(), leases)
        )

    def decide(self, decision: Decision, check: Callable[[Reader], None] = lambda _: None) -> bool:
        """Commit a decision, if `check` does not raise, and say whether it changed anything."""
        refusals: list[Exception] = []

        def change(writer: Writer, leases: _Leases) -> Changes:
            check(writer)
            changes, refusal = steps.decide(self._load(writer, leases), decision, time.time(), leases)
            refusals.extend([refusal] if refusal else [])
            if changes.events:
                writer.count_decision(self._run)
            return changes

        changed = bool(self._commit(change).events)
        if changed:
            self._services.hosts.wake(self._run)
        if refusals:
            raise refusals[0]
        return changed

    @building()
    def definition(self) -> tuple[Workflow, str]:
        """The run's workflow, and the folder that its `call`s are relative to."""
        if self._state:
            return self._state.workflow, self._state.run.memo.base
        with self._services.store.read() as reader:
            run = find_run(reader, self._run)
            return reader.workflow(run.digest), run.memo.base

    def host_with(self, hosting: Hosting) -> None:
        self._hosting = hosting
        if self._state:
            self._state.hosting = hosting

    def _load(self, writer: Writer, leases: _Leases) -> RunState:
        decisions = writer.decisions(self._run)
        if self._state is None or decisions != self.decisions:
            try:
                with building():
                    self._state = steps.load(writer.stored(self._run), self._hosting, leases)
            except (LookupError, AttributeError, AssertionError) as error:
                message = (
                    f"the stored nodes of run {self._run} do not fit its workflow ({error!r}); restore a backup"
                )
                raise StoreError("store_damaged", message) from error
            self.decisions = decisions
        return self._state

    def _commit(self, change: Callable[[Writer, _Leases], Changes]) -> Changes:
        try:
            with self._services.store.write() as writer:
                leases = _Leases(self._services, writer, self._run)
                changes = change(writer, leases)
                writer.save(self._run, changes)
                waiters = leases.save()
        except BaseException:
            # The state in memory is ahead of the store.
            self._state = None
            raise
        for run in waiters:
            self._services.hosts.wake(run)
        return changes
