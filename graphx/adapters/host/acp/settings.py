"""Sets a session's model, effort, mode and other options to values that its agent offers."""

from acp import schema
from acp.client.connection import ClientSideConnection

from graphx.adapters.host.acp import opencode, permissions
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import Json

type Offer = (
    schema.NewSessionResponse
    | schema.ForkSessionResponse
    | schema.ResumeSessionResponse
    | schema.LoadSessionResponse
)
type Option = schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean

# ACP leaves an option's id to the agent, and tells its meaning by a category.
_CATEGORIES = {"mode": "mode", "model": "model", "effort": "thought_level"}
_LISTED = 60


class Settings:
    def __init__(self, connection: ClientSideConnection, job: Job, session: str, offer: Offer) -> None:
        self._connection = connection
        self._job = job
        self._session = session
        self._options: list[Option] = list(offer.config_options or ())
        self._modes = offer.modes

    async def apply(self, task: AgentTask) -> None:
        others = {key: value for key, value in task.options.items() if key not in ("mode", permissions.OPTION)}
        mode = self._opencode_mode(task) if task.provider == "opencode" else task.options.get("mode")
        # In this order, since a mode may bring a model, and each model has efforts and options of its own.
        for name, value in (("mode", mode), ("model", task.model), ("effort", task.effort)):
            if value is not None:
                await self._set(name, self._find(name), value)
        for name, value in others.items():
            known = {
                option.id: option for option in self._options if option not in map(self._find, _CATEGORIES)
            }
            if name not in known:
                raise self._refusal(f"`options` has no key {name!r}", ["mode", permissions.OPTION, *known])
            await self._set(name, known[name], value)

    def _opencode_mode(self, task: AgentTask) -> Json:
        """A session remembers its last mode, which need not suit this turn."""
        choices = _choices(self._find("mode"))
        if task.read_only:
            mode = opencode.reader_mode(task)
            # Giving rules to an agent that does not exist makes one, which has no description.
            described = [choice.value for choice in choices if choice.description]
            if mode not in described and self._job.handle is None:
                raise self._refusal(f"OpenCode has no agent {mode!r} with a `description`", described)
            return mode
        # OpenCode lists its default first.
        return task.options.get("mode", choices[0].value if choices else None)

    def _find(self, name: str) -> Option | None:
        by_meaning = (option for option in self._options if option.category == _CATEGORIES[name])
        return next(by_meaning, None) or next((option for option in self._options if option.id == name), None)

    async def _set(self, name: str, option: Option | None, value: Json) -> None:
        if option is None:
            # Modes came to ACP before options did, and some agents have only them.
            modes = self._modes.available_modes if name == "mode" and self._modes else []
            self._require(name, value, [mode.id for mode in modes])
            await self._connection.set_session_mode(session_id=self._session, mode_id=value)
            return
        is_switch = isinstance(option, schema.SessionConfigOptionBoolean)
        self._require(
            name, value, [True, False] if is_switch else [choice.value for choice in _choices(option)]
        )
        # Even if it is the current value, which may only stand for a default that the mode overrides.
        reply = await self._connection.set_config_option(
            config_id=option.id, session_id=self._session, value=value
        )
        self._options = list(reply.config_options)

    def _require(self, name: str, value: Json, offered: list[Json]) -> None:
        if not isinstance(value, str | bool) or value not in offered:
            raise self._refusal(f"the agent offers no {name} {value!r}", offered)

    def _refusal(self, cause: str, offered: list[Json]) -> GraphXError:
        more = f" and {len(offered) - _LISTED} more" if len(offered) > _LISTED else ""
        fix = f"use one of: {', '.join(map(str, offered[:_LISTED]))}{more}" if offered else "leave that key out"
        return GraphXError("invalid_option", f"{self._job.path}: {cause}; {fix}")


def _choices(option: Option | None) -> list[schema.SessionConfigSelectOption]:
    if not isinstance(option, schema.SessionConfigOptionSelect):
        return []
    return [
        choice
        for entry in option.options
        for choice in (entry.options if isinstance(entry, schema.SessionConfigSelectGroup) else [entry])
    ]
