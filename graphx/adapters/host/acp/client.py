"""The calls that an agent makes to GraphX. It is offered no file system and no terminal."""

from collections.abc import Callable

from acp import schema
from acp.connection import StreamEvent

from graphx.adapters.host.acp.endings import fields, read_usage
from graphx.adapters.host.acp.permissions import Permissions
from graphx.adapters.host.acp.transcript import Transcript
from graphx.protocol.values import NO_USAGE, JsonObject


class Client:
    def __init__(self, transcript: Transcript, permissions: Permissions) -> None:
        self._transcript = transcript
        self._permissions = permissions
        # Where updates go. Before the prompt, they are the replay of earlier turns.
        self.listener: Callable[[object], None] = lambda _: None
        self.on_meta: Callable[[JsonObject], None] = lambda _: None
        self.working = False
        self.refusals = 0
        self.usage = NO_USAGE

    def observe(self, event: StreamEvent) -> None:
        """Agents report usage in the reply to a prompt, from which the library drops it."""
        reply = fields(event.message.get("result"))
        if "stopReason" in reply:
            self.usage += read_usage(reply.get("usage"))

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        self.listener(update)
        if isinstance(update, schema.SessionInfoUpdate):
            self.on_meta(update.field_meta or {})

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: object,
    ) -> schema.RequestPermissionResponse:
        call = self._transcript.tool(tool_call)
        paths = [location.path for location in call.locations or ()]
        paths += [item.path for item in call.content or () if isinstance(item, schema.FileEditToolCallContent)]
        # Never "always", which an agent may save in the user's settings.
        offered = {option.kind: option.option_id for option in options}
        allowed = "allow_once" in offered and self.decide(call.kind, call.title or call.tool_call_id, paths)
        choice = offered.get("allow_once" if allowed else "reject_once")
        if choice is None or not self.working:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=choice)
        )

    def decide(self, kind: str | None, title: str, paths: list[str]) -> bool:
        allowed = self.working and self._permissions.grant(kind, paths)
        self.refusals += not allowed
        self._transcript.announce("allowed" if allowed else "refused", f"{kind or 'tool'} {title}")
        return allowed
