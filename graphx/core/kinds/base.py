"""What every kind of node defines, with the defaults."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

import msgspec

from graphx.core.engine.params import timeout_of
from graphx.core.engine.records import Attempt, Instance, NodeState
from graphx.core.fields import check_fields, object_schema, read_answer
from graphx.core.ir import Field, Node
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Ending, Exited, Returned, Stopped
from graphx.protocol.masks import Mask
from graphx.protocol.tasks import Task
from graphx.protocol.values import Failure, Json, JsonObject, Record, SideEffect

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine

# The endings that a kind gives a meaning to. The engine deals with the others in one way for all kinds.
type Finished = Exited | Answered | Returned | Stopped

STRING: JsonObject = {"type": "string"}
INTEGER: JsonObject = {"type": "integer"}
BOOLEAN: JsonObject = {"type": "boolean"}


class Output(Record, frozen=True):
    """A field that a node has without declaring it."""

    name: str
    schema: JsonObject
    # Its value if a test case, or a person who accepts the node, gives none.
    blank: Json
    # Secrets may be in `data`, which nodes work on, and in `prose`, which people read. GraphX makes `own`.
    holds: Literal["data", "prose", "own"] = "data"
    # A block has it only if it has this key. Otherwise a node in the block may have the name.
    only_with: str | None = None

    def is_given_by(self, keys: JsonObject) -> bool:
        return self.only_with is None or self.only_with in keys


class Result(Record, frozen=True):
    """A node's value and whether it passed, or why it failed."""

    value: JsonObject | None = None
    passed: bool = True
    failure: Failure | None = None


class NodeKind:
    # Its stored state.
    state: type[NodeState] = NodeState
    # Its fields. An `output` that the node declares takes their place, unless it keeps them.
    outputs: tuple[Output, ...] = ()
    keeps_outputs = False
    # Fields that only expressions see, and only when there is something in them. A declared one hides them.
    extras: tuple[Output, ...] = ()
    # Unless the node says otherwise.
    side_effect: SideEffect = "none"

    # It gives a verdict, so it can succeed without passing.
    is_check = False
    # When it says no, it may leave out fields that it has when it passes.
    no_may_lack_fields = False
    # It goes ahead only if the checks before it still hold, whatever its other keys say.
    is_guarded = False
    # It has other nodes in it.
    is_block = False
    # A block that opens many scopes: the number in the path of the first, and what one is called.
    first_number: int | None = None
    scope_noun = ""
    # The variable that has that number, if its body can read `previous`.
    counter = ""
    # A block whose later scopes supersede the earlier ones.
    repeats = False

    # It has attempts, and takes a lease on its own workspace if it uses one.
    executes = False
    # Its task is the author's work, not GraphX's. It spends the budget, and can look again if it only reads.
    runs_work = False
    # Its task goes on without a host, and leaves its result for the next one.
    outlives_host = False
    # It has a thread, takes one of the places for agents, and is a review if a condition reads it.
    is_agent = False
    # It runs the project's own code, so it may be a build or a set-up.
    is_program = False
    # It has a `run`.
    runs_command = False
    # It runs Python in the host.
    calls_python = False
    # It sends a `prompt` to a model. The other key can stand in for `prompt`.
    asks_model = False
    instead_of_prompt = ""
    # Whether it can see the workspace at all, and whether it takes a lease and is measured when it only reads.
    sees_files = True
    is_measured = True
    # Where an executor may not be installed: its name, so that a run can check for it before it starts.
    optional_executor: str | None = None
    # The output for which the compiler works out `Node.unread`.
    watched_output: str | None = None
    # A case of `graphx test` gives its result.
    takes_result = False

    def uses_workspace(self, side_effect: SideEffect) -> bool:
        """Whether a node takes a lease and is measured."""
        return self.is_measured or side_effect != "none"

    def variable_names(self, keys: JsonObject) -> tuple[str, ...]:
        """The names that it gives its body, besides those of nodes. `keys` are as they are written."""
        return ()

    def value_so_far(self, instance: Instance) -> JsonObject:
        """What a node can show for itself even if it fails on its own keys."""
        return {}

    def blank_value(self) -> JsonObject:
        """What `resolve accept` gives a node that declares no output."""
        return {} if self.is_block else {each.name: each.blank for each in self.outputs}

    def case_fields(self, node: Node, given: JsonObject) -> tuple[Field, ...]:
        """The fields of its result in a case of `graphx test`."""
        if "error" in given:
            return (Field("error", STRING),)
        return tuple(map(case_field, self.outputs)) if node.output is None else node.output


class ExecutingKind(NodeKind, ABC):
    executes = runs_work = takes_result = True

    @abstractmethod
    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        """Raises GraphXError if the node's keys make no task."""

    def describe(self, task: Task) -> str | None:
        """What people are shown as an attempt's input."""
        return None

    def mask_prompts(self, task: Task, mask: Mask) -> Task:
        """The task with secrets masked in all that its model is told. A kind that `asks_model` must say how."""
        raise NotImplementedError(f"{type(self).__name__} would show secrets to a model")

    def model_of(self, task: Task) -> tuple[str, str | None]:
        """The provider and the model that a kind which `asks_model` asks."""
        raise NotImplementedError

    def timeout(self, instance: Instance, attempt: Attempt) -> float | None:
        return timeout_of(instance) if self.is_interruptible(attempt) else None

    def is_interruptible(self, attempt: Attempt) -> bool:
        """Whether a cancel or a timeout stops it. GraphX's own short steps are left to finish."""
        return self.runs_work

    def result(self, instance: Instance, attempt: Attempt, ending: Finished, log_path: str) -> Result:
        """May raise GraphXError, which is then the attempt's failure."""
        if isinstance(ending, Returned):
            return Result(self.checked_value(instance, ending.value))
        assert isinstance(ending, Stopped), f"a {instance.kind} cannot end with {ending}"
        if attempt.state.stop == "idle":
            silence = (
                f"it was silent for {attempt.state.idle_timeout:g}s; raise `idleTimeout` if it needs longer"
            )
            return Result(failure=self.stop_failure(Failure("idle_timeout", silence), ending))
        message = f"it was stopped after {timeout_of(instance):g}s; raise `timeout` if it needs longer"
        return Result(failure=self.stop_failure(Failure("timeout", message), ending))

    def checked_value(self, instance: Instance, value: Json) -> JsonObject:
        fields = instance.node.output
        if fields is None:
            return value or {}
        return check_fields(fields, {} if value is None else value, "the output")

    def stop_failure(self, failure: Failure, ending: Ending) -> Failure:
        """The error of an attempt that timed out or was cancelled."""
        return failure

    def case_ending(self, instance: Instance, result: JsonObject) -> Ending:
        """How its task would end with a result from a case of `graphx test`."""
        return Returned(result)


def case_field(output: Output) -> Field:
    return Field(output.name, {"type": output.schema["type"], "default": output.blank})


def array_of(items: JsonObject) -> JsonObject:
    return {"type": "array", "items": items}


def record_of(properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": [*properties]}


def output_schema(node: Node) -> JsonObject | None:
    return None if node.output is None else object_schema(node.output)


def value_from_text(node: Node, text: str, plain: Output) -> JsonObject:
    """The text is JSON if the node declares fields, and otherwise the value of `plain`."""
    if len(text) > limits.VALUE_BYTES:
        raise GraphXError("invalid_output", f"the answer is past the limit of {limits.VALUE_BYTES} bytes")
    return {plain.name: text} if node.output is None else read_answer(node.output, text)


def text_from_value(node: Node, value: JsonObject, plain: Output) -> str:
    return value[plain.name] if node.output is None else msgspec.json.encode(value).decode()
