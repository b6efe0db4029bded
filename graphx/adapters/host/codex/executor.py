"""One turn of a Codex thread, from its prompt to its ending, across any number of connections and hosts.

The host's thread for the turn keeps one connection from call to call. `stop` borrows it if it is free, and
otherwise makes its own.

The host claims the turn's folder just before it sends the prompt, and empties the claim if the prompt began
nothing. The folder's events say what has been logged. The turn's result stays in Codex's thread.
"""

import os
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from functools import cached_property

import msgspec

from graphx.adapters.host.asking import question_of
from graphx.adapters.host.codex.claims import PromptClaim, locate
from graphx.adapters.host.codex.connection import Draining, Refused, Unreachable
from graphx.adapters.host.codex.endings import answer_of, failure_of
from graphx.adapters.host.codex.servers import Servers, find_codex
from graphx.adapters.host.codex.settings import CodexSettings, message_id
from graphx.adapters.host.codex.steering import Steering
from graphx.adapters.host.codex.thread import CodexTurn, Thread
from graphx.adapters.host.codex.transcript import CodexTranscript
from graphx.adapters.host.processes import stop_attempt
from graphx.adapters.host.processes.stopping import system
from graphx.adapters.host.processes.strays import left_no_strays
from graphx.adapters.host.turns import FirstLayout, TurnFolder, find_turn
from graphx.protocol.clock import awake
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Execution,
    Executor,
    Failed,
    Limited,
    Lost,
    NeverStarted,
    OnActivity,
    Presence,
    Stopped,
)
from graphx.protocol.providers import Provider
from graphx.protocol.spending import Share
from graphx.protocol.talk import Guidance
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import NO_USAGE, Failure

_PAUSE = 0.25
_LINGER_SECONDS = 2.0
_SIGN_SECONDS = 0.05
_STOP_SECONDS = 20
# Codex keeps a thread for a minute after its last client has left.
_RELEASE_SECONDS = 75


def create_executor(provider: Provider, run_folder: str) -> Executor:
    return CodexExecutor(run_folder)


class CodexExecutor(Executor):
    """`folder` is the run's private folder. Call `close` after any use, even a lone `probe` or `stop`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._servers = Servers(folder)

    def check(self) -> None:
        find_codex()

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, AgentTask)
        return CodexExecution(self._servers, job, job.task, on_activity)

    def close(self) -> Failure | None:
        if self._servers.stop():
            return None
        return Failure("provider", f"Codex's app-server for {self._folder} survived SIGKILL; end it yourself")


class CodexExecution(Execution):
    def __init__(self, servers: Servers, job: Job, task: AgentTask, on_activity: OnActivity) -> None:
        self._servers = servers
        self._job = job
        self._task = task
        self._handle = job.handle
        self._on_activity = on_activity
        self._turn_id: str | None = None
        self._ending: Ending | None = None
        self._quiet = False
        self._stopping = threading.Event()
        # Held from the claim to the reply, so that `stop` sees either no prompt or its turn.
        self._sending = threading.Lock()
        self._free: list[Thread] = []
        self._followed: Thread | None = None
        self._steering = Steering(job)

    @cached_property
    def _settings(self) -> CodexSettings:
        return CodexSettings(self._job, self._task)

    @cached_property
    def _folder(self) -> TurnFolder:
        return find_turn(self._job.files, self._job.turn, FirstLayout.CODEX)

    @cached_property
    def _transcript(self) -> CodexTranscript:
        return CodexTranscript(self._job.log, self._folder, self._on_activity)

    @property
    def _mark(self) -> str:
        """A path that is this turn's alone, and that is no folder in which a sandbox could let it write."""
        return self._folder.file("claim")

    def bind(self) -> str:
        # A prompt that cannot be sent should leave no thread behind.
        self._settings.content()
        thread = _twice(lambda: Thread.create(self._servers, self._job, self._task, self._settings))
        self._handle = thread.id
        self._free.append(thread)
        return thread.id

    def start(self) -> None:
        self._folder = TurnFolder(self._job.files, self._job.turn)
        with self._recording():
            self._folder.make()
        deadline = awake.now() + _RELEASE_SECONDS
        while not self._stopping.is_set():
            try:
                with self._thread(None) as thread:
                    is_idle = thread.live and not any(turn.running for turn in thread.turns.values())
                    if is_idle and thread.secure_settings(self._mark):
                        return self._send(thread)
                    if thread.refusal and not thread.has_other_writer:
                        raise thread.refusal
            except Draining:
                # The thread is free once that server has ended, which takes as long as other people's turns.
                deadline = awake.now() + _RELEASE_SECONDS
            except Unreachable:
                # Nothing was sent. Failing here would throw away the work of the attempt's earlier turns.
                if awake.now() > deadline:
                    raise
            self._hang_up()
            if awake.now() > deadline:
                raise GraphXError(
                    "provider",
                    f"{self._job.path}: thread {self._handle} is in use in another Codex",
                    "close it there",
                )
            self._stopping.wait(_PAUSE * 4)
        return None

    def steer(self, guidance: tuple[Guidance, ...]) -> None:
        self._steering.send(guidance)

    def probe(self) -> Presence:
        self._ending = self._ending or self._look(follow=False)
        if self._ending is None:
            return "running"
        return "never_started" if isinstance(self._ending, NeverStarted) else "ended"

    def collect(self) -> Ending:
        while self._ending is None:
            self._ending = self._look(follow=True)
            if self._ending is None and self._stopping.wait(_PAUSE):
                # The server is out of reach. Whether the turn is over is for `stop` to say.
                return Stopped()
        self.question = question_of(self._job) if self._task.may_ask else None
        match self._ending:
            case Failed(failure=Failure(message=cause)) | Limited(message=cause) | Lost(reason=cause):
                self._transcript.write("error", cause)
            case NeverStarted() if self._stopping.is_set():
                self.was_sent = False
                return Stopped()
            case _:
                pass
        return self._ending

    def stop(self) -> bool:
        self._stopping.set()
        self._steering.close()
        with self._sending:
            claim = self._claim()
        self._quiet = self._quiet or claim is None or claim.server.is_gone or self._halt(claim)
        self._hang_up()
        if not self._quiet and (followed := self._followed):
            followed.connection.close()
        return stop_attempt(self._job.attempt) and self._quiet and left_no_strays(self._job)

    def _send(self, thread: Thread) -> None:
        content = self._settings.content()
        params = self._settings.turn(thread.user_config, content)
        by_sub_agents = {child: total for child, (_, total) in thread.spent_by_sub_agents().items()}
        with self._sending:
            claim = PromptClaim(thread.connection.server, len(thread.turns), thread.spent, by_sub_agents)
            with self._recording():
                if self._stopping.is_set() or not self._folder.claim(msgspec.json.encode(claim) + b"\n"):
                    return
            try:
                self._turn_id = thread.connection.call("turn/start", threadId=thread.id, **params)["turn"]["id"]
            except Draining:
                # `collect` then says that it never started, and the next turn takes its place.
                return self._withdraw_claim()
            except Refused:
                self._withdraw_claim()
                raise
            except Unreachable:
                # The prompt may have arrived, so this is no error: `collect` finds out.
                thread.connection.close()
            finally:
                self._transcript.write("prompt", content[0]["text"])
        if self._turn_id:
            thread.turn(self._turn_id)

    @contextmanager
    def _recording(self) -> Generator[None]:
        try:
            yield
        except OSError as error:
            raise GraphXError("cannot_start", f"{self._job.path}: cannot record the turn: {error}") from error

    def _claim(self) -> PromptClaim | None:
        """The claim, if the prompt may have been sent. Otherwise it now never will be."""
        if not self._handle:
            return None
        # Where no file can be made, no claim can be made either.
        with suppress(OSError):
            self._folder.revoke()
        with suppress(IndexError, msgspec.DecodeError):
            return msgspec.json.decode(self._folder.lines("claim")[0], type=PromptClaim)
        return None

    def _withdraw_claim(self) -> None:
        os.truncate(self._folder.file("claim"), 0)

    def _look(self, follow: bool) -> Ending | None:
        """How the turn ended, or None if it may still be running. With `follow`, wait while it can be heard."""
        claim = self._claim()
        if claim is None and not (self._handle and 0 < self._job.issued_at < system.booted_at()):
            return NeverStarted()
        # A server that dies while it is being followed may have stored the result: look once more, elsewhere.
        last_look = claim is None or claim.server.is_dead
        try:
            with self._thread(claim) as thread:
                turn = self._locate(thread, claim)
                if not isinstance(turn, CodexTurn):
                    return turn
                self._followed = thread
                self._transcript.take(turn)
                if follow and turn.running and thread.live and self._folder.is_asked_to_stop():
                    # The host that asked may have died before it told Codex.
                    thread.interrupt(thread.id, turn.id)
                if turn.running and thread.live:
                    self._steering.aim(self._folder, thread.connection.server.socket, thread.id, turn.id)
                if follow and thread.live:
                    self._follow(thread, turn, claim)
                self._followed = None
                self._count(thread, claim)
                # A turn that is interrupted as it begins has not stored its prompt.
                self.was_sent = bool(turn.message_ids)
                self.heard, self.owes_reply = self._steering.heard(turn), self._steering.is_unanswered(turn)
                return self._read_ending(thread, turn, claim)
        except GraphXError as error:
            if not isinstance(error, Draining) and (last_look or isinstance(error, Refused)):
                return Lost(f"the turn cannot be found again: {error.message}")
            return None

    def _follow(self, thread: Thread, turn: CodexTurn, claim: PromptClaim | None) -> None:
        told, signs, shown_at = NO_USAGE, thread.signs, 0.0
        while turn.running:
            self._count(thread, claim)
            if turn.running and self.usage != told and self.on_usage:
                # The last answer's tokens come just before the end, which a budget should not get ahead of.
                until = awake.now() + _LINGER_SECONDS
                while turn.spoke_last and turn.running and thread.wait(max(0.0, until - awake.now())):
                    pass
                self._count(thread, claim)
                told = self.usage
                self.on_usage()
            if turn.running:
                thread.wait(None if not turn.news else 0)
            self._transcript.take(turn)
            if thread.signs != signs and awake.now() >= shown_at:
                signs, shown_at = thread.signs, awake.now() + _SIGN_SECONDS
                self._transcript.show_life()

    def _count(self, thread: Thread, claim: PromptClaim | None) -> None:
        self.model = thread.model
        if claim:
            self.shares = tuple(
                Share(model, total.since(claim.sub_agents.get(child, NO_USAGE)))
                for child, (model, total) in thread.spent_by_sub_agents().items()
            )
            self.usage = sum((each.usage for each in self.shares), thread.spent.since(claim.spent))

    def _locate(self, thread: Thread, claim: PromptClaim | None) -> CodexTurn | Lost | NeverStarted | None:
        turn = locate(thread, claim, message_id(self._job), self._turn_id, self._mark)
        if isinstance(turn, NeverStarted):
            self._withdraw_claim()
        return turn

    def _read_ending(self, thread: Thread, turn: CodexTurn, claim: PromptClaim | None) -> Ending | None:
        if turn.running and (thread.live or thread.is_draining):
            return None
        if turn.status == "completed":
            return answer_of(self._task, turn)
        if turn.status == "failed":
            return failure_of(thread, turn.error or {})
        if self._folder.is_asked_to_stop():
            return Stopped()
        if not turn.finished or claim is None or claim.server.is_dead:
            return Lost("Codex's app-server ended during the turn")
        return Failed(Failure("interrupted", "the turn was interrupted in Codex, not by GraphX"))

    def _halt(self, claim: PromptClaim) -> bool:
        deadline = awake.now() + _STOP_SECONDS
        while awake.now() < deadline:
            is_over = claim.server.is_dead
            with suppress(GraphXError), self._thread(claim) as thread:
                turn = self._locate(thread, claim)
                is_over = False
                if not (thread.live or thread.is_draining):
                    return (isinstance(turn, CodexTurn) and turn.finished) or claim.server.is_dead
                while awake.now() < deadline:
                    if isinstance(turn, CodexTurn) and (running := thread.at_work_on(turn)):
                        if running is turn:
                            self._ask_to_stop()
                        thread.interrupt(thread.id, running.id)
                    elif turn and thread.quieten():
                        return True
                    if thread.is_draining:
                        # It sends no news, so read the thread again.
                        break
                    thread.wait(0.02)
                    thread.catch_up()
            if is_over or claim.server.is_gone:
                return True
            time.sleep(_PAUSE)
        return False

    def _ask_to_stop(self) -> None:
        """Before Codex is told, so that any host knows who interrupted the turn."""
        with suppress(OSError):
            if not self._folder.is_asked_to_stop():
                self._folder.ask_to_stop()

    @contextmanager
    def _thread(self, claim: PromptClaim | None) -> Generator[Thread]:
        """Borrow the free connection if it still works, or make one. It is kept unless it fails."""
        handle = self._handle
        assert handle is not None
        thread = None
        with suppress(IndexError):
            thread = self._free.pop()
        if thread:
            try:
                thread.catch_up()
            except Unreachable:
                thread.connection.close()
                thread = None
        first = claim.server.socket if claim else None
        thread = thread or _twice(lambda: Thread.find(self._servers, self._job, self._settings, handle, first))
        try:
            yield thread
        except BaseException:
            thread.connection.close()
            raise
        if thread.live:
            self._free.append(thread)
        else:
            thread.connection.close()

    def _hang_up(self) -> None:
        with suppress(IndexError):
            while True:
                self._free.pop().connection.close()


def _twice(join: Callable[[], Thread]) -> Thread:
    """A server that goes away meanwhile has done no work, and another can take its place."""
    try:
        return join()
    except Unreachable:
        time.sleep(_PAUSE)
        return join()
