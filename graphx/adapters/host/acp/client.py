"""The calls that an agent makes to GraphX. It is offered no file system and no terminal."""

from collections.abc import Callable

from acp import schema

from graphx.adapters.host.acp.permissions import Permissions
from graphx.adapters.host.acp.transcript import Transcript


class Client:
    def __init__(self, transcript: Transcript, permissions: Permissions) -> None:
        self.transcript = transcript
        self._permissions = permissions
        # Nobody listens before the prompt, when updates are the replay of earlier turns.
        self.listeners: list[Callable[[object], None]] = []
        self.working = False
        self.refusals = 0

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        for listener in self.listeners:
            listener(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: object,
    ) -> schema.RequestPermissionResponse:
        call = self.transcript.tool(tool_call)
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
        if not allowed:
            self.refusals += 1
            self.transcript.spoke_last = False
        self.transcript.announce("allowed" if allowed else "refused", f"{kind or 'tool'} {title}")
        return allowed
