"""`function`: a Python function that the host calls."""

from typing import TYPE_CHECKING

from graphx.core.engine.params import params_of
from graphx.core.engine.records import Attempt, Instance
from graphx.core.fields import check_fields
from graphx.core.ir import Field
from graphx.core.kinds.base import (
    ExecutingKind,
)
from graphx.protocol.execution import Ending, Stopped
from graphx.protocol.tasks import (
    FunctionTask,
    Task,
)
from graphx.protocol.values import Failure, Json, JsonObject

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine


class FunctionKind(ExecutingKind):
    side_effect = "workspaceMutation"
    is_program = calls_python = True
    is_measured = False

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        params = params_of(instance)
        return FunctionTask(params["call"], engine.run.state.base, params.get("with", {}))

    def describe(self, task: Task) -> str | None:
        assert isinstance(task, FunctionTask)
        return task.call

    def checked_value(self, instance: Instance, value: Json) -> JsonObject:
        value = {} if value is None else value
        if not returns_patch(instance):
            return check_fields(instance.node.output or (), value, "the output")
        machine = instance.scope.block.node.body
        assert machine
        # Only the names. The values are checked once they have been reduced.
        check_fields([Field(each.name, {"default": None}) for each in machine.fields], value, "the patch")
        return value

    def stop_failure(self, failure: Failure, ending: Ending) -> Failure:
        # A stopped function's log names the resources that failed to close.
        if isinstance(ending, Stopped) and ending.log:
            return Failure(failure.code, f"{failure.message}; also, {ending.log}")
        return failure


def returns_patch(instance: Instance) -> bool:
    """A machine's function that declares neither `output` nor `patch` returns some of the state's fields."""
    node = instance.node
    return bool(node.routes) and node.kind == "function" and node.output is None and not node.patch
