"""A Codex thread as one connection sees it: its history, kept up to date by notifications."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property

from graphx.adapters.host.asking import ASK_SERVER
from graphx.adapters.host.codex.connection import Connection, Draining, Refused, Unreachable
from graphx.adapters.host.codex.servers import Servers
from graphx.adapters.host.codex.settings import MARKER_SERVER, CodexSettings
from graphx.adapters.host.codex.sub_agents import SUB_AGENT_ITEMS, SubAgents, read_usage
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import NO_USAGE, Json, JsonObject, Usage

_WORDS = {"userMessage", "agentMessage"}


@dataclass(slots=True)
class CodexTurn:
    id: str
    status: str = "inProgress"
    # False for a turn that was cut off with its server, which Codex also calls `interrupted`.
    finished: bool = False
    error: JsonObject | None = None
    message_ids: list[str | None] = field(default_factory=list[str | None])
    # What the agent has said, by id.
    messages: dict[str, JsonObject] = field(default_factory=dict[str, JsonObject])
    # The turn whose work this one goes on with.
    root: str | None = None
    spoke_last: bool = False
    # The id that a client gave the latest message, unless the agent has spoken since.
    last_word: str | None = None
    _words: set[str] = field(default_factory=set[str])
    kinds: set[str] = field(default_factory=set[str])
    # Items that the transcript has yet to take, each with whether it is complete.
    news: list[tuple[JsonObject, bool]] = field(default_factory=list[tuple[JsonObject, bool]])

    @property
    def running(self) -> bool:
        return self.status == "inProgress"

    def add(self, item: JsonObject, complete: bool) -> None:
        self.news.append((item, complete))
        if item.get("server") != ASK_SERVER:
            self.kinds.add(item["type"])
        self.spoke_last = item["type"] == "agentMessage"
        if item["type"] in _WORDS and item["id"] not in self._words:
            self._words.add(item["id"])
            self.last_word = item.get("clientId")
        if item["type"] == "userMessage":
            self.message_ids.append(item.get("clientId"))
        elif item["type"] == "agentMessage" and complete:
            self.messages[item["id"]] = item

    def update(self, told: JsonObject) -> None:
        self.status = told["status"]
        self.error = told.get("error")
        self.root = told.get("rootTurnId")
        self.finished = told.get("completedAt") is not None or self.status in ("completed", "failed")
        for item in told["items"]:
            self.add(item, item.get("status") != "inProgress")


class Thread:
    def __init__(self, connection: Connection, job: Job, settings: CodexSettings) -> None:
        self.connection = connection
        self.id = job.handle or ""
        self.turns: dict[str, CodexTurn] = {}
        self.spent = NO_USAGE
        # What had been spent when Codex began its count anew.
        self._carried = NO_USAGE
        self.sub_agents = SubAgents(connection, self._descendants)
        # How many messages have come that show a turn at work, its sub-agents' too.
        self.signs = 0
        self.model: str | None = None
        self.limits: JsonObject = {}
        # Why the thread could not be joined, if only its stored history has been read.
        self.refusal: Refused | None = None
        self._directory = job.directory
        self._settings = settings

    @property
    def live(self) -> bool:
        return self.refusal is None

    @property
    def has_other_writer(self) -> bool:
        return self.refusal is not None and "active writer" in self.refusal.message

    @property
    def is_draining(self) -> bool:
        """Its server is about to restart. It lets nobody join, but tells of its turns and interrupts them."""
        return isinstance(self.refusal, Draining)

    @cached_property
    def user_config(self) -> JsonObject:
        """Read only when needed: a turn that runs can be followed even if config.toml has since been broken."""
        return self.connection.call("config/read", cwd=self._directory)["config"]

    @property
    def _params(self) -> JsonObject:
        return self._settings.thread(self.user_config)

    @classmethod
    def create(cls, servers: Servers, job: Job, task: AgentTask, settings: CodexSettings) -> Thread:
        for connection in servers.connections():
            with suppress(Draining):
                return cls._create_on(connection, servers, job, task, settings)
        raise Unreachable("it is shutting down")

    @classmethod
    def _create_on(
        cls, connection: Connection, servers: Servers, job: Job, task: AgentTask, settings: CodexSettings
    ) -> Thread:
        with ExitStack() as failure:
            failure.callback(connection.close)
            thread = cls(connection, job, settings)
            # First, since a server with a broken config.toml takes its defaults and only looks logged out.
            params = thread._params
            if not settings.names_provider:
                servers.require_login(connection)
            if task.fork_of:
                made = thread._load("thread/fork", task.fork_of, **params)
            else:
                made = connection.call("thread/start", **params)
            thread.id, thread.model = made["thread"]["id"], made.get("model")
            # Codex stores nothing of a new thread until it has a name or a turn.
            connection.call("thread/name/set", threadId=thread.id, name=task.title)
            if task.fork_of:
                thread.resume()
            failure.pop_all()
        return thread

    @classmethod
    def find(
        cls, servers: Servers, job: Job, settings: CodexSettings, handle: str, first: str | None
    ) -> Thread:
        """Join the thread on whichever server has it or can take it: a thread has one writer."""
        refused: list[Thread] = []
        with ExitStack() as opened:
            for connection in servers.connections(first):
                opened.callback(connection.close)
                thread = cls(connection, job, settings)
                thread.id = handle
                try:
                    thread.resume()
                    break
                except Refused as error:
                    thread.refusal = error
                    refused.append(thread)
            else:
                thread = max(refused, key=lambda one: (one.is_draining, one.has_other_writer))
                thread._take(
                    thread.connection.call("thread/read", threadId=handle, includeTurns=True)["thread"]
                )
            opened.pop_all()
        for other in refused:
            if other is not thread:
                other.connection.close()
        return thread

    def resume(self) -> None:
        """Subscribe, and read the history afresh."""
        status = self.connection.call("thread/read", threadId=self.id)["thread"]["status"]["type"]
        # Settings would make Codex reload a thread that looks idle, even one whose turn is just beginning.
        params = self._params if status == "notLoaded" else {}
        self.catch_up()
        self._take(self._load("thread/resume", self.id, **params)["thread"])
        # The tokens spent so far follow that reply as a notification, and come before this one.
        self.model = self.connection.call("thread/resume", threadId=self.id, excludeTurns=True).get("model")
        self.catch_up()

    def reload(self, mark: str) -> bool:
        """Have the server load the thread anew from disk, and say whether it did.

        It does so only while the thread is idle and has no subscriber. Whoever sends a prompt is a subscriber
        until the server has dealt with all that their connection carried. So after a reload no request is on
        its way, and the history is whole. `mark` is a path by which to know the new settings.
        """
        if reloaded := self._load_anew(self._params | {"runtimeWorkspaceRoots": [mark]}) == [mark]:
            # The thread would keep the mark for whoever opens it next.
            self._load_anew(self._params)
        self.resume()
        return reloaded

    def _load_anew(self, params: JsonObject) -> list[str]:
        """Give the workspace roots that it then has."""
        self.connection.call("thread/unsubscribe", threadId=self.id)
        return self._load("thread/resume", self.id, excludeTurns=True, **params)["runtimeWorkspaceRoots"]

    def secure_settings(self, mark: str) -> bool:
        """Whether the thread has the task's `env` and `config`, if need be after a reload.

        Codex does not store them. Whoever else loads the thread gives it their own, secrets and all.
        """
        servers = self.connection.call("mcpServerStatus/list", threadId=self.id, serverName=MARKER_SERVER)
        return bool(servers["data"]) or self.reload(mark)

    def catch_up(self) -> None:
        while self.wait(0):
            pass

    def wait(self, seconds: float | None) -> bool:
        """Take in one message, and say whether one came."""
        message = self.connection.listen(seconds)
        if message is None:
            return False
        params: JsonObject = message.get("params") or {}
        if message.get("method") == "account/rateLimits/updated":
            self.limits = params["rateLimits"]
        # A shared daemon also tells of other people's threads. Their questions are not ours to answer.
        elif params.get("threadId") == self.id:
            if "id" in message:
                self.connection.deny(message)
            else:
                self._hear(message["method"], params)
        else:
            self.sub_agents.hear(message.get("method", ""), params)
        self.signs += "turnId" in params
        return True

    def turn(self, turn_id: str) -> CodexTurn:
        return self.turns.setdefault(turn_id, CodexTurn(turn_id))

    def at_work_on(self, turn: CodexTurn) -> CodexTurn | None:
        """The turn if it runs, or else one that a restarted daemon began by itself in its place."""
        return next((one for one in self.turns.values() if one.running and turn.id in (one.id, one.root)), None)

    def interrupt(self, thread_id: str, turn_id: str) -> None:
        # Refused if the turn has just ended, or has not quite begun. The caller looks again.
        with suppress(Refused):
            self.connection.call("turn/interrupt", threadId=thread_id, turnId=turn_id)

    def spent_by_sub_agents(self) -> dict[str, tuple[str | None, Usage]]:
        """The model and the total of each, by its thread."""
        if not any(turn.kinds & SUB_AGENT_ITEMS for turn in self.turns.values()):
            return {}
        return self.sub_agents.totals(self.catch_up)

    def quieten(self) -> bool:
        """Stop what outlives a turn, sub-agents and background terminals, and say whether there was none."""
        call = self.connection.call
        quiet = True
        loaded = [self.id]
        for child in self._descendants():
            if child["status"]["type"] != "notLoaded":
                loaded.append(child["id"])
            if child["status"]["type"] == "active":
                quiet = False
                for turn in call("thread/turns/list", threadId=child["id"], limit=1)["data"]:
                    self.interrupt(child["id"], turn["id"])
        for thread_id in loaded:
            if call("thread/backgroundTerminals/list", threadId=thread_id)["data"]:
                quiet = False
                call("thread/backgroundTerminals/clean", threadId=thread_id)
        return quiet

    def _descendants(self) -> list[JsonObject]:
        page = self.connection.call("thread/list", ancestorThreadId=self.id)
        found: list[JsonObject] = page["data"]
        while page.get("nextCursor"):
            page = self.connection.call("thread/list", ancestorThreadId=self.id, cursor=page["nextCursor"])
            found += page["data"]
        return found

    def _load(self, method: str, thread_id: str, **params: Json) -> JsonObject:
        try:
            return self.connection.call(method, threadId=thread_id, **params)
        except Refused as error:
            if "is archived" not in error.message:
                raise
        self.connection.call("thread/unarchive", threadId=thread_id)
        return self.connection.call(method, threadId=thread_id, **params)

    def _take(self, history: JsonObject) -> None:
        self.turns = {}
        for told in history["turns"]:
            self.turn(told["id"]).update(told)

    def _count(self, told: Usage) -> None:
        """When the context overflows, Codex counts from zero again."""
        if not told.total_tokens:
            self._carried = self.spent
        self.spent = self._carried + told

    def _hear(self, method: str, params: JsonObject) -> None:
        match method:
            case "turn/started":
                self.turn(params["turn"]["id"]).root = params["turn"].get("rootTurnId")
            case "turn/completed":
                turn = self.turn(params["turn"]["id"])
                turn.update(params["turn"])
                turn.finished = True
            case "item/started" | "item/completed":
                self.turn(params["turnId"]).add(params["item"], complete=method == "item/completed")
            case "error" if params.get("willRetry"):
                self.turn(params["turnId"]).news.append(({"type": "retry", **params["error"]}, True))
            case "model/rerouted":
                self.model = params["toModel"]
            case "thread/tokenUsage/updated":
                self._count(read_usage(params["tokenUsage"]["total"]))
            case _:
                pass
