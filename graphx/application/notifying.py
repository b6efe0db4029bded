"""A run's notifier: a process that tells the user when the run needs a person, and when it has ended.

A host starts it before its first step, and it reads what to say from the store. So no notice dies with a host,
and none holds one up. A notice is marked only once it is sent, so a crash of the notifier errs towards twice.
"""

import hashlib
import threading
import time
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from graphx.application import branching
from graphx.application.client.reporting import attention_of
from graphx.application.services import HostLock, Services
from graphx.application.store import Reader
from graphx.core.engine.records import Instance, Run
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.limits import NOTICE_CHARACTERS
from graphx.protocol.masks import first
from graphx.protocol.notices import Notice, Notifier
from graphx.protocol.report import Attention

_POLL = 0.5
# Between a decision and the host that takes it up, a run has none, and needs nobody.
_HOSTLESS_SECONDS = 10.0
_NEEDS = {"approval": "approval", "question": "an answer", "budget": "more budget", "host": "a host"}


def notify(services: Services, run: str, lock: HostLock) -> None:
    notifier = services.notifier()
    if notifier is None:
        return lock.release()
    held: HostLock | None = lock
    while held:
        try:
            notifier.set_owed(run, True)
            _Round(services, notifier, run).serve(held)
            notifier.set_owed(run, False)
        finally:
            held.release()
        # A host may have looked for a notifier just before the release.
        held = services.aides.claim(run, "notifier") if _Round(services, notifier, run).has_work() else None
    return None


class _Round:
    def __init__(self, services: Services, notifier: Notifier, run: str) -> None:
        self._services, self._notifier, self._run = services, notifier, run
        self._sent = notifier.sent(run)
        # Each channel sends one notice at a time, and waits for no other channel.
        self._sending: dict[str, tuple[str, threading.Event]] = {}
        self._secrets: tuple[str, ...] = ()
        self._seen: object = None
        self._seen_since = 0.0
        self._notices: list[Notice] = []

    def has_work(self) -> bool:
        return self._look() or any(map(self._unsent, self._notifier.channels()))

    def serve(self, lock: HostLock) -> None:
        while True:
            for channel, (notice, done) in list(self._sending.items()):
                if done.is_set():
                    self._notifier.note_sent(self._run, channel, notice)
                    self._sent.add((channel, notice))
                    del self._sending[channel]
            if not (self.has_work() or self._sending):
                return
            is_settled = time.monotonic() - self._seen_since > _HOSTLESS_SECONDS
            for channel in set(self._notifier.channels()) - self._sending.keys():
                if due := next((it for it in self._unsent(channel) if it.kind != "host" or is_settled), None):
                    self._sending[channel] = due.id, threading.Event()
                    threading.Thread(target=self._send, args=(channel, due), daemon=True).start()
            lock.wait(_POLL)

    def _unsent(self, channel: str) -> list[Notice]:
        return [each for each in self._notices if (channel, each.id) not in self._sent]

    def _send(self, channel: str, notice: Notice) -> None:
        try:
            self._notifier.send(channel, notice, self._secrets)
        finally:
            self._sending[channel][1].set()
            self._services.aides.wake(self._run, "notifier")

    def _look(self) -> bool:
        """Says whether a host may yet bring more."""
        # Asked first: what a host did before it left is then in the store.
        host = self._services.hosts.pid(self._run)
        with self._services.store.read() as reader:
            if (run := reader.run(self._run)) is None:
                self._notices = []
                return False
            if (seen := (reader.last_event(run.id), run.idle, run.attention, host)) != self._seen:
                self._seen, self._seen_since = seen, time.monotonic()
                self._secrets = reader.workflow(run.digest).secrets
                self._notices = [_ended(run)] if run.ended_at else [*_needs(self._services, reader, run)]
        return host is not None and not run.ended_at


def _notice(run: Run, identity: object, what: str, message: str, commands: tuple[str, ...]) -> Notice:
    return Notice(
        f"{run.id}-{hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:12]}",
        "ended" if run.ended_at else "needs_person",
        run.id,
        run.workflow,
        run.state.site.place.origin,
        run.status,
        f"GraphX: {run.workflow} ({run.id}) {what}",
        first(message, NOTICE_CHARACTERS),
        commands,
    )


def _ended(run: Run) -> Notice:
    branch, status = branching.report_on(run), run.status
    error = run.error and replace(run.error, message=first(run.error.message, NOTICE_CHARACTERS))
    what, address = "was cancelled" if status == "cancelled" else status, branch and branch.url
    lines = [f"The run {what} in {run.state.site.place.origin}.", error and error.message, address]
    commands = (f"graphx {verb} {run.id}" for verb in ["status", "diff"] + ["rerun"] * (status != "succeeded"))
    notice = _notice(run, "ended", what, "\n".join(filter(None, lines)), tuple(commands))
    return replace(notice, error=error, branch=branch and branch.name, pull_request=address)


def _needs(services: Services, reader: Reader, run: Run) -> Iterator[Notice]:
    instances = {each.path: each for each in reader.current_instances(run.id)}
    for need in attention_of(services, reader, run, [*instances.values()]):
        # Whoever paused or cancelled the run knows.
        if need.kind == "paused" or (run.state.cancelling and need.kind not in ("ambiguous", "host")):
            continue
        identity = need.kind, need.path, _occasion(reader, run, need, instances.get(need.path or ""))
        what = f"needs {_NEEDS.get(need.kind, 'a decision')}" + (f" at {need.path}" if need.path else "")
        yield replace(
            _notice(run, identity, what, need.message, need.commands),
            kind=need.kind,
            path=need.path,
            deadline=need.deadline,
            choices=need.choices or (need.question and need.question.choices) or None,
        )


def _occasion(reader: Reader, run: Run, need: Attention, instance: Instance | None) -> object:
    """What tells a new need from one of the same kind and place that was there before."""
    match need.kind:
        case "approval":
            return instance and ApprovalState.of(instance).askings
        case "question":
            return need.question_number
        case "budget":
            # Its message changes as turns end. Only a `resume` that raised something ends it.
            return sum(each.kind == "decision.resume" for each in reader.events(run.id))
        case "lease":
            return instance and instance.attention and (instance.attention.run, instance.attention.path)
        case "host":
            return reader.last_event(run.id)
        case _:
            return need.attempt or need.message
