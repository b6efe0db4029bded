"""The one committer. Every change to a run passes through it: a host's step, a decision, or the run's creation.

A change is worked out under a lock of the run's own, so only that run waits for it. The store's one write
transaction begins as late as it can: when the engine asks for a lease, or else when there are rows to save.
"""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property

from msgspec.structs import replace

from graphx.application import exposure, secret_history
from graphx.application.lookup import find_run, standing
from graphx.application.sealing import Sealer
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader, RunLock, Writer
from graphx.core.engine import decisions, steps
from graphx.core.engine.changes import Changes, Records, Stored
from graphx.core.engine.engine import Engine, HostState
from graphx.core.engine.leases import Lease, LeaseChanges, LeaseTable
from graphx.core.engine.messages import Decision, Fact, Slept, Submit
from graphx.core.engine.records import Earlier, Instance, Run
from graphx.core.ir import Workflow
from graphx.core.wording import changed_secrets
from graphx.protocol.decisions import Answer, Resolve, Tell
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.evidence import Evidence
from graphx.protocol.references import shown
from graphx.protocol.values import Json, texts_in


class _Access(AbstractContextManager["_Access"]):
    """The engine's way to the store during one change after another: to the leases, and to the archive."""

    def __init__(
        self, services: Services, run: str, unseal: Callable[[list[Instance]], list[Instance]]
    ) -> None:
        self._services, self._run, self._unseal = services, run, unseal
        self._writer: Writer | None = None
        self._fault: GraphXError | None = None

    def __exit__(self, *error: object) -> None:
        """Commits, or undoes, the transaction if one has begun."""
        if self._writer:
            self._writer = None
            self._transaction.__exit__(*error)  # pyright: ignore[reportArgumentType]

    def writer(self) -> Writer:
        # A rule may have taken a failed read for a fault of the workflow, and gone on without those rows.
        if self._fault:
            raise self._fault
        if self._writer is None:
            self._transaction = self._services.store.write()
            self._writer = self._transaction.__enter__()
        return self._writer

    @contextmanager
    def _reader(self) -> Generator[Reader]:
        try:
            with ExitStack() as stack:
                yield self._writer or stack.enter_context(self._services.store.read())
        except GraphXError as fault:
            self._fault = fault
            raise

    def leases(self, own: Sequence[Lease] = ()) -> LeaseTable:
        return LeaseTable(
            self._run,
            own,
            lambda: self.writer().leases(),
            lambda run: standing(self._services, self.writer(), run),
            self._services.max_agents,
        )

    def instances(self, prefix: str) -> list[Instance]:
        with self._reader() as reader:
            return self._unseal(reader.ended_instances(self._run, prefix))

    def evidence(self) -> list[Evidence]:
        with self._reader() as reader:
            return reader.evidence(self._run)


class Committer:
    """For a host, it holds the run's state between steps, and takes up the decisions that others commit.

    With secrets, the state holds true text, and is sealed on its way to the store. A process that lacks one
    keeps the state as it is stored, and so writes every reference back unharmed.
    """

    def __init__(self, services: Services, run: str, host: HostState | None = None) -> None:
        self._services, self._run = services, run
        self._host = host or HostState()
        self._access = _Access(services, run, self._open_ended)
        self._engine: Engine | None = None
        # How many decisions the state has taken up.
        self.decisions = 0
        self._secrets = Secrets((), {})
        self._sealer: Sealer | None = None
        # The secrets whose present values are not those in the run's data, or in output yet to be collected.
        self._changed: tuple[str, ...] = ()
        # The values in data that the run's history is known to have. None until the first save.
        self._remembered: set[tuple[str, str]] | None = None

    @cached_property
    def _lock(self) -> RunLock:
        return self._services.store.lock_for(self._run)

    @property
    def engine(self) -> Engine:
        """Loaded on first use."""
        if self._engine is None:
            with self._lock:
                return self._load()
        return self._engine

    @property
    def has_true_text(self) -> bool:
        return not self._secrets.names or self._sealer is not None

    def definition(self) -> tuple[Workflow, Run]:
        if self._engine:
            return self._engine.workflow, self._engine.run
        with self._services.store.read() as reader:
            run = find_run(reader, self._run)
            return reader.workflow(run.digest), run

    def secrets(self, workflow: Workflow, run: Run) -> Secrets:
        """A host shares them, so that an earlier value that it sees in a log is known when rows are sealed."""
        if not (now := Secrets.of(self._services, workflow, run)).is_like(self._secrets):
            self._secrets, self._engine, self._remembered = now, None, None
        return self._secrets

    def host_with(self, host: HostState) -> None:
        self._host = host
        if self._engine:
            self._engine.host = host

    def create(
        self,
        workflow: Workflow,
        run: Run,
        earlier: dict[str, Earlier] | None = None,
        unless: Callable[[Writer], bool] = lambda _: False,
    ) -> None:
        """Store a new run, which may keep the `earlier` results of another."""
        engine = steps.load(Stored(workflow, run, earlier=earlier or {}), self._host, self._access.leases())
        engine.records.emit("run.created", detail=workflow.name)
        with self._access:
            if unless(writer := self._access.writer()):
                return
            # Only now has a rerun the history of the old run.
            self._take_secrets(workflow, run)
            row, kept = self._sealer.new_run(run, earlier or {}) if self._sealer else (run, earlier or {})
            writer.create(row, workflow, kept)
            self._save(engine.records.take_changes())
        engine.records.archive, self._engine = self._access, engine

    def step(self, facts: Sequence[Fact], sleeps: Callable[[], Sequence[Slept]] = tuple) -> Changes:
        """For the run's host only."""
        try:
            with self._lock as follows_another:
                engine = self._engine or self._load()
                if follows_another:
                    self._take_up_decisions(engine)
                engine.host.missing_secrets = self._secrets.missing or self._changed
                engine.host.secrets_changed = bool(self._changed)
                with self._access:
                    now = time.time()
                    # Asked after the clock is read, so that the engine is told of any sleep within `now`.
                    changes = steps.step(engine, [*sleeps(), *facts], now)
                    self._save(changes, leases := engine.leases.take_changes())
        except BaseException:
            # The state in memory is ahead of the store.
            self._engine = None
            raise
        for run in leases.waiters if leases else ():
            self._services.hosts.wake(run)
        return changes

    def decide(self, decision: Decision, check: Callable[[Reader], None] = lambda _: None) -> bool:
        """Commit a decision, if `check` does not raise, and say whether it changed anything."""
        with self._lock:
            with self._services.store.read() as reader:
                check(reader)
                part = reader.part(self._run, decisions.rows_for(decision, find_run(reader, self._run)))
            records = Records(self._open(part))
            self._require_secrets(decision)
            with self._secrets.masking_errors():
                refusal = decisions.decide(part.workflow, records, decision, time.time())
            if (changes := records.take_changes()).events:
                with self._access:
                    # It may be about other runs, which this lock does not hold still.
                    check(writer := self._access.writer())
                    self._save(changes)
                    writer.count_decision(self._run)
        if changes.events:
            self._services.hosts.wake(self._run)
        if refusal:
            with self._secrets.masking_errors():
                raise refusal
        return bool(changes.events)

    def _require_secrets(self, decision: Decision) -> None:
        typed = _typed_in(decision)
        self._secrets.require_for(typed, "this text")
        if not (self._secrets.names and any(texts_in(typed))):
            return
        if self._changed or self._secrets.unknown(secret_history.read(self._services, self._run).used):
            # A decision's own rows lack the inputs, and the turns that no host has collected.
            with self._services.store.read() as reader:
                stored = reader.open_part(self._run)
            if changed := self._changed or self._unsealed(stored)[1] or self._changed_in_results():
                raise changed_secrets(changed)
        self._secrets.refuse_earlier_in(typed)

    def _load(self) -> Engine:
        store = self._services.store
        with store.read() as reader:
            stored = reader.open_part(self._run)
            self.decisions = reader.decisions(self._run)
        # As a writer, so that whoever is taking the leases of this run for want of a host has done so.
        with store.write() as writer:
            leases = self._access.leases([each for each in writer.leases() if each.run == self._run])
        try:
            self._engine = steps.load(self._open(stored, to_go_on=True), self._host, leases, self._access)
        except (LookupError, AttributeError, AssertionError) as error:
            raise StoreError(
                "store_damaged",
                f"the stored nodes of run {self._run} do not fit its workflow ({error!r})",
                "restore a backup",
            ) from error
        return self._engine

    def _take_up_decisions(self, engine: Engine) -> None:
        with self._services.store.read() as reader:
            self.decisions = reader.decisions(self._run)
            events = reader.events(self._run, engine.records.last_event)
            decided = reader.part(self._run, steps.rows_behind(engine, events)) if events else None
        if decided and self._sealer:
            opened, lost = self._unsealed(decided)
            if lost:
                # It was decided under another value of a secret. The host stops, and the next one says so.
                raise changed_secrets(lost)
            decided = opened
        if decided:
            steps.take_up(engine, decided)

    def _take_secrets(self, workflow: Workflow, run: Run) -> None:
        if workflow.secrets:
            self._sealer, self._changed = Sealer(self.secrets(workflow, run), workflow), ()

    def _open(self, stored: Stored, *, to_go_on: bool = False) -> Stored:
        """With true text, if this process has all the secrets that it takes. To go on may take any result."""
        self._take_secrets(stored.workflow, stored.run)
        if self._sealer and not self._secrets.missing:
            opened, self._changed = self._unsealed(stored)
            if to_go_on:
                self._changed = tuple(sorted({*self._changed, *self._changed_in_results()}))
            if not self._changed:
                return opened
        self._sealer = None
        return stored

    def _changed_in_results(self) -> tuple[str, ...]:
        return self._secrets.unknown(secret_history.read(self._services, self._run).in_data)

    def _open_ended(self, sealed: list[Instance]) -> list[Instance]:
        lost: set[str] = set()
        opened = self._sealer.open_ended(sealed, lost) if self._sealer else sealed
        if lost:
            # The history would have told, but the run's folder may have been lost.
            raise changed_secrets(tuple(sorted(lost)))
        return opened

    def _remember(self, in_data: set[tuple[str, str]]) -> None:
        if self._remembered is None or not in_data <= self._remembered:
            before = secret_history.read(self._services, self._run)
            if (after := self._secrets.added_to(before, in_data)) != before:
                secret_history.write(self._services, self._run, after)
            self._remembered = set(after.in_data)

    def _unsealed(self, stored: Stored) -> tuple[Stored, tuple[str, ...]]:
        """Also the secrets whose values have changed, so that some of the text cannot be had."""
        assert self._sealer
        opened, lost = self._sealer.open(stored)
        uncollected = exposure.unknown_in_turns(self._services, self._secrets, stored)
        return opened, tuple(sorted(uncollected.union(*lost.values())))

    def _save(self, changes: Changes, leases: LeaseChanges | None = None) -> None:
        rows = self._sealer.changes(changes) if self._sealer else changes
        if self._sealer:
            self._remember(self._sealer.in_data(rows.instances.values()))
        if rows.events or rows.instances or rows.attempts or rows.evidence or rows.run:
            self._access.writer().save(self._run, rows)
        if leases:
            self._access.writer().save_leases(leases)
        if self._secrets.names:
            changes.events = [replace(each, detail=each.detail and shown(each.detail)) for each in rows.events]


def _typed_in(decision: Decision) -> list[Json]:
    match decision:
        case Answer():
            return [decision.note, decision.fields]
        case Tell():
            return [decision.text]
        case Resolve():
            return [decision.output]
        case Submit():
            return [decision.output, decision.error]
        case _:
            return []
