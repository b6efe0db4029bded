"""`llm`: one request to a model. Its tool calls are reported, not executed."""

from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from graphx.core.engine.params import optional_text, params_of
from graphx.core.engine.records import Attempt, Instance
from graphx.core.expressions.evaluate import as_text
from graphx.core.kinds.base import INTEGER, STRING, ExecutingKind, Output, array_of, output_schema, record_of
from graphx.protocol.errors import GraphXError
from graphx.protocol.masks import Mask
from graphx.protocol.tasks import LlmTask, Task
from graphx.protocol.values import NO_USAGE, Json, JsonObject

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine

_TOOL_CALL = record_of({"id": STRING, "name": STRING, "arguments": {}})
_NO_TOKENS = NO_USAGE.counts()
# The parts of a message that a provider goes by.
_STRUCTURE = ("role", "id", "name", "toolCallId")


class LlmKind(ExecutingKind):
    outputs = (
        Output("text", STRING, ""),
        Output("toolCalls", array_of(_TOOL_CALL), []),
        Output("finishReason", STRING, "stop"),
        Output("usage", record_of(dict.fromkeys(_NO_TOKENS, INTEGER)), _NO_TOKENS),
    )
    asks_model = True
    instead_of_prompt = "messages"
    sees_files = is_measured = False
    optional_executor = "llm"
    watched_output = "finishReason"

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        params = params_of(instance)
        messages = params.get("messages") or [{"role": "user", "content": as_text(params.get("prompt", ""))}]
        system, tools = optional_text(params, "system"), tuple(params.get("tools", ()))
        return LlmTask(params["model"], tuple(messages), system, tools, output_schema(instance.node))

    def describe(self, task: Task) -> str | None:
        assert isinstance(task, LlmTask)
        return as_text(task.messages[-1].get("content"))

    def model_of(self, task: Task) -> tuple[str, str | None]:
        assert isinstance(task, LlmTask)
        return "llm", task.model

    def mask_prompts(self, task: Task, mask: Mask) -> Task:
        assert isinstance(task, LlmTask)
        messages = tuple(_masked(each, mask, _STRUCTURE) for each in task.messages)
        return replace(task, messages=messages, system=task.system and mask(task.system))

    def checked_value(self, instance: Instance, value: Json) -> JsonObject:
        checked = super().checked_value(instance, value)
        if instance.node.unread and checked.get("finishReason") == "length":
            fix = f"ask for less, or read `{instance.node.id}.finishReason` if part of the text will do"
            raise GraphXError("invalid_output", "the model's answer was cut at its token limit", fix)
        return checked


def _masked(value: Json, mask: Mask, spared: tuple[str, ...] = ()) -> Json:
    if isinstance(value, dict):
        return {
            key: item if key in spared else _masked(item, mask, spared if key == "toolCalls" else ())
            for key, item in cast("JsonObject", value).items()
        }
    if isinstance(value, list | tuple):
        return [_masked(item, mask, spared) for item in cast("list[Json]", value)]
    return mask(value) if isinstance(value, str) else value
