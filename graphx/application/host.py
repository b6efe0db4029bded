"""The host: the one process that advances a run.

Worker threads carry out orders without any lock, and leave facts in an inbox. A worker that finds no order
takes the commit lock and commits all the facts together. Every order has a thread on its way to it, so a fact
never waits behind slow work: if a worker takes another's order, that other one does the commit. A chain of
steps thus stays on one thread, and quick steps side by side share a commit. The calling thread only sleeps
until a timer is due or another process wakes it.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from queue import SimpleQueue

from graphx.application.committer import Committer
from graphx.application.disclosing import disclose, without_gh_tokens
from graphx.application.dispatcher import Dispatcher, Work
from graphx.application.exposure import Recorder
from graphx.application.services import HostLock, Services
from graphx.application.summoning import Summoner
from graphx.application.worktrees import remove_if_merged
from graphx.core.engine.changes import timestamp
from graphx.core.engine.engine import HostState
from graphx.core.engine.messages import Ended, Fact, Prepared, Slept
from graphx.core.expressions.tree import Const
from graphx.core.ir import Graph, Node, Workflow, may_read, walk
from graphx.core.kinds import KINDS
from graphx.protocol.clock import awake
from graphx.protocol.errors import GraphXError
from graphx.protocol.events import Event
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.tasks import Job
from graphx.protocol.values import NO_USAGE
lazy from graphx.application.receipts import keep_receipt

type OnEvent = Callable[[Event], None]

# A freed lease wakes its waiters, but a holder that dies tells nobody.
_LOOK_FOR_DEAD_HOLDERS = 0.5
# Timers are on the wall clock, which someone may set.
_LONGEST_SLEEP = 60.0


def providers_of(workflow: Workflow) -> set[str]:
    """The executors that depend on something which may not be installed."""
    names: set[str] = set()
    for node in walk(workflow.graph):
        kind = KINDS[node.kind]
        if kind.is_agent:
            provider = node.params.get("provider")
            # One that is computed may be the default, which alone leaves a server running.
            names.add(provider.value if isinstance(provider, Const) else DEFAULT_PROVIDER)
        elif kind.optional_executor:
            names.add(kind.optional_executor)
    return names


def _may_commit(node: Node) -> bool:
    return node.kind == "merge" and "commit" in node.params


def _calls_python(graph: Graph) -> bool:
    """Functions, routers and reducers run in the host, and print to its own output."""
    return any(
        KINDS[node.kind].calls_python
        or node.router
        or (node.body and any(":" in each.reduce for each in node.body.fields))
        for node in walk(graph)
    )


def host(
    services: Services,
    run: str,
    host_lock: HostLock,
    on_event: OnEvent | None = None,
    *,
    patient: bool = False,
    committer: Committer | None = None,
) -> None:
    """Advance a run until it ends or needs a person, and give up the host lock.

    A `patient` host also waits for a lease whose holder needs a person.
    """
    committer = committer or Committer(services, run)
    held: HostLock | None = host_lock
    while held:
        try:
            _Host(services, run, committer, on_event).serve(held, patient)
        finally:
            held.release()
        # A decision commits and then tries the lock. It may have tried just before the release.
        with services.store.read() as reader:
            if reader.decisions(run) == committer.decisions:
                return
        # Another host may have had the run meanwhile.
        held, committer = services.hosts.claim(run), Committer(services, run)


class _Host:
    def __init__(self, services: Services, run: str, committer: Committer, on_event: OnEvent | None) -> None:
        self._services, self._run, self._committer, self._on_event = services, run, committer, on_event
        workflow, row = committer.definition()
        self._secrets, base = committer.secrets(workflow, row), row.state.base
        self._recorder = Recorder(services, run, self._secrets)
        self._masks_output = bool(self._secrets.mask) and _calls_python(workflow.graph)
        executors = services.executors(run, workflow)
        reads_run = may_read(workflow, "run")
        self._dispatcher = Dispatcher(
            services, executors, base, self._secrets, self._activity, self._post, reads_run=reads_run
        )
        # An earlier host may have left a server running, which this one has to stop.
        self._dispatcher.used |= providers_of(workflow) - {kind.optional_executor for kind in KINDS.values()}
        files, worktrees = services.hosts.files(run), services.hosts.worktrees(run)
        # Before any commit, so that a run with a turn of a later release stays as it is.
        with services.store.read() as reader:
            for attempt in reader.open_attempts(run):
                services.logs.check_version(f"{files}/{attempt.serial}", attempt.state.turn)
        host = HostState(files, worktrees, has_price=cache(self._has_price))
        host.has_resources = bool(self._dispatcher.used)
        committer.host_with(host)
        self._tracer = services.tracer()
        self._summoner = Summoner(services, run)
        self._summoner.begin(row.status in RUN_ENDED)

        self._lock = threading.RLock()
        self._next_to_commit = threading.Lock()
        self._inbox: deque[Fact] = deque()
        self._backlog: deque[Work] = deque()
        # Each wakes one resting worker: to work, or to end.
        self._calls: SimpleQueue[bool] = SimpleQueue()
        self._resting = threading.Semaphore(0)
        self._threads = 0
        self._wake_at = 0.0
        self._slept = awake.slept()
        self._over = False
        self._fault: BaseException | None = None

    def serve(self, host_lock: HostLock, patient: bool) -> None:
        with self._services.logs.masking_output(self._secrets.mask) if self._masks_output else nullcontext():
            self._serve(host_lock, patient)

    def _serve(self, host_lock: HostLock, patient: bool) -> None:
        awake.watch(self._wake)
        try:
            while True:
                with self._lock:
                    if self._fault:
                        raise self._fault
                    self._hand_out(self._commit())
                    engine = self._committer.engine
                    if engine.run.status in RUN_ENDED or (
                        engine.run.idle and not (patient and engine.schedule.obstacles)
                    ):
                        break
                    self._wake_at = self._next_look()
                host_lock.wait(max(0.0, self._wake_at - time.time()))
        finally:
            awake.unwatch(self._wake)
            with self._lock:
                self._over = True
                for _ in range(self._threads):
                    self._calls.put(False)
            if self._tracer:
                self._tracer.close()
            self._summoner.leave()
        if engine.run.status in RUN_ENDED:
            if engine.host.has_resources and (failure := self._dispatcher.close()):
                # The rows of a run that has ended are final, so its report cannot say this.
                text = f"run {self._run} has ended, but could not clean up: {failure.message}"
                self._services.logs.warn(f"{engine.host.files}/host", self._secrets.mask(text))
            for root in reversed(engine.worktrees):
                remove_if_merged(self._services, engine.site(root))
            if (
                engine.run.status == "succeeded"
                and any(map(_may_commit, walk(engine.workflow.graph)))
                and not engine.run.state.site.destination
            ):
                self._keep_receipt(f"{engine.host.files}/host")
            # Until it has succeeded, a rerun goes on in the worktree of a run on a branch.
            if engine.run.state.site.destination and engine.run.status == "succeeded":
                remove_if_merged(self._services, engine.run.state.site)

    def _keep_receipt(self, files: str) -> None:
        """For a `merge` that made a commit. A run on a branch has a node for this."""
        try:
            warning = keep_receipt(self._services, self._run).warning
        except GraphXError as error:
            warning = f"the receipt was not kept: {error.message}; try `graphx receipt {self._run} --keep`"
        if warning:
            self._services.logs.warn(files, self._secrets.mask(warning))

    def _wake(self) -> None:
        self._services.hosts.wake(self._run)

    def _post(self, fact: Fact) -> None:
        """For news of a turn whose thread goes on waiting for it."""
        self._inbox.append(fact)
        self._wake()

    def _has_price(self, model: str) -> bool:
        return self._dispatcher.prices().cost(model, NO_USAGE) is not None

    def _new_sleep(self) -> list[Slept]:
        told, self._slept = self._slept, awake.slept()
        return [Slept(self._slept - told)] if self._slept > told else []

    def _next_look(self) -> float:
        engine = self._committer.engine
        latest = time.time() + (_LOOK_FOR_DEAD_HOLDERS if engine.schedule.obstacles else _LONGEST_SLEEP)
        latest = min(latest, self._summoner.deadline or latest)
        alarm = engine.schedule.next_alarm()
        return latest if alarm is None else min(latest, alarm)

    def _commit(self) -> list[Work]:
        inbox, dispatcher = self._inbox, self._dispatcher
        facts = [inbox.popleft() for _ in range(len(inbox))]
        decisions = self._committer.decisions
        changes = self._committer.step(facts, self._new_sleep)
        engine, orders = self._committer.engine, changes.orders
        self._summoner.after_step(engine)
        if self._secrets.names:
            orders = [disclose(engine, order, self._secrets) for order in orders]
        if (branch := engine.run.state.site.destination) and branch.pull_request:
            orders = [without_gh_tokens(order, self._services.environment) for order in orders]
        work = [self._recorder.before(order, dispatcher.work_for(order)) for order in orders]
        for fact in facts:
            if isinstance(fact, Ended) and fact.attempt not in engine.records.attempts:
                dispatcher.books.forget(fact.attempt)
            elif isinstance(fact, Prepared) and fact.attempt not in engine.records.attempts:
                work.append(dispatcher.discard(fact.attempt))
        if self._tracer:
            self._tracer.record(engine.run, changes)
        if self._on_event:
            events = changes.events
            if not events and decisions != self._committer.decisions:
                # A decision that led to nothing yet. Its last event tells a follower to catch up.
                with self._services.store.read() as reader:
                    events = reader.events(self._run, engine.records.last_event - 1)
            for event in events:
                self._on_event(event)
        return work

    def _hand_out(self, work: list[Work], keeping: int = 0) -> None:
        """See that a thread is on its way to each piece of work. The caller may be one of them."""
        self._backlog += work
        for _ in range(len(self._backlog) - keeping - self._calls.qsize()):
            self._calls.put(True)
            if not self._resting.acquire(blocking=False):
                # Not a ThreadPoolExecutor: it would keep the process alive for a function that never returns.
                self._threads += 1
                threading.Thread(target=self._work, name="graphx-attempt", daemon=True).start()

    def _work(self) -> None:
        try:
            while self._calls.get():
                while self._do_work() or self._commit_facts():
                    pass
                self._resting.release()
        except BaseException as fault:
            self._give_up(fault)

    def _do_work(self) -> bool:
        if not self._backlog:
            return False
        try:
            work = self._backlog.popleft()
        except IndexError:
            return False
        if fact := work():
            self._inbox.append(fact)
        return True

    def _commit_facts(self) -> bool:
        # One thread waits to commit, and takes all that has come by then. More would only pile up.
        if not self._inbox or not self._next_to_commit.acquire(blocking=False):
            return False
        with self._lock:
            self._next_to_commit.release()
            if self._over or not self._inbox:
                return False
            try:
                work = self._commit()
            except BaseException as fault:
                self._give_up(fault)
                return False
            if self._committer.engine.run.idle or self._next_look() < self._wake_at:
                self._wake()
            self._hand_out(work, keeping=1)
        return True

    def _give_up(self, fault: BaseException) -> None:
        """Stop with nothing more committed. What is running goes on, and the next host collects it."""
        if isinstance(fault, OSError):
            fault = GraphXError("host_failed", f"{fault}", f"mend that, then `graphx resume {self._run}`")
        with self._lock:
            self._fault, self._over = self._fault or fault, True
        self._wake()

    def _activity(self, job: Job, text: str) -> None:
        if self._on_event:
            event = Event(
                job.run, 0, timestamp(time.time()), "activity", job.path, job.attempt, self._secrets.mask(text)
            )
            with self._lock:
                # A turn that this host only stops may speak of a value that it does not know.
                if not self._over and self._committer.has_true_text:
                    self._on_event(event)
