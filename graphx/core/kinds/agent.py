"""`agent`: a prompt for a coding agent, in a thread of its own."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from graphx.core.engine.params import environment, optional_text, params_of, texts
from graphx.core.engine.records import Attempt, Instance, NodeState
from graphx.core.engine.scope import Scope, follow, inside
from graphx.core.expressions.evaluate import as_text
from graphx.core.kinds.base import (
    STRING,
    ExecutingKind,
    Finished,
    Output,
    Result,
    array_of,
    output_schema,
    record_of,
    text_from_value,
    value_from_text,
)
from graphx.protocol.execution import Answered, Ending
from graphx.protocol.masks import Mask
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.talk import Guidance, Question, Said
from graphx.protocol.tasks import (
    AgentTask,
    Task,
)
from graphx.protocol.values import JsonObject

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine

_TEXT = Output("text", STRING, "")
_SAID = Output("said", array_of(record_of({"question": {"type": ["string", "null"]}, "text": STRING})), [])
_NAMED_FILES = 20
_ON_YOUR_OWN = "Do not ask it again. Use your own judgement, and say in your answer what you assumed."


class AgentState(NodeState):
    # The question that waits for an answer.
    question: Question | None = None
    said: tuple[Said, ...] = ()
    # Whether its latest attempt is a controller's task, which GraphX cannot reach.
    is_ticket: bool = False
    # Whose thread it has, if the workflow leaves that to a template.
    provider: str | None = None
    # What was said to the agents whose thread it continues.
    said_before: tuple[Said, ...] = ()
    # The first files that its attempts have left changed, and those of them that its latest attempt found so.
    half_done: tuple[str, ...] = ()
    found_half_done: tuple[str, ...] = ()
    # For a rerun: the digest of the keys with which it began, and whether it has had what the run before left.
    keys: str | None = None
    has_taken_over: bool = False

    def extras(self) -> JsonObject:
        said = [each for each in (*self.said_before, *self.said) if not each.timed_out]
        return {"said": [{"question": each.question, "text": each.text} for each in said]} if said else {}

    def note_files(self, changed: tuple[str, ...], *, is_as_found: bool) -> None:
        names = self.found_half_done if is_as_found else (*self.half_done, *changed)
        self.half_done = tuple(sorted(set(names)))[: _NAMED_FILES + 1]

    @property
    def answers(self) -> list[Said]:
        return [each for each in self.said if each.question is not None]


class AgentKind(ExecutingKind):
    state = AgentState
    outputs = (_TEXT,)
    extras = (_SAID,)
    side_effect = "workspaceMutation"
    is_agent = asks_model = outlives_host = True
    instead_of_prompt = "promptFile"

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        params, earlier = params_of(instance), _earlier(instance.scope, instance.node.continue_from)
        state = AgentState.of(instance)
        recap = map(_recap, state.said[: attempt.state.recapped])
        return AgentTask(
            prompt="\n\n".join([as_text(params["prompt"]), *_warning(state.found_half_done), *recap]),
            title=title_of(engine.run.id, attempt),
            provider=params.get("provider", DEFAULT_PROVIDER),
            output_schema=output_schema(instance.node),
            read_only=instance.node.side_effect == "none",
            command=texts(params.get("command", [])),
            model=optional_text(params, "model") or None,
            effort=optional_text(params, "effort") or None,
            files=texts(params.get("files", [])),
            env=environment(params),
            network=params.get("network", False),
            options=params.get("options", {}),
            fork_of=earlier and earlier.thread_id,
            # A review that looks again runs under the leases of another node, which cannot wait.
            may_ask=bool(params.get("ask")) and attempt.path == attempt.owner,
        )

    def describe(self, task: Task) -> str | None:
        assert isinstance(task, AgentTask)
        return task.prompt

    def model_of(self, task: Task) -> tuple[str, str | None]:
        assert isinstance(task, AgentTask)
        return task.provider, task.model

    def mask_prompts(self, task: Task, mask: Mask) -> Task:
        assert isinstance(task, AgentTask)
        guidance = tuple(replace(each, text=mask(each.text)) for each in task.guidance)
        return replace(task, prompt=mask(task.prompt), guidance=guidance)

    def result(self, instance: Instance, attempt: Attempt, ending: Finished, log_path: str) -> Result:
        if isinstance(ending, Answered):
            return Result(value_from_text(instance.node, ending.text, _TEXT))
        # A controller's task submits a value.
        return super().result(instance, attempt, ending, log_path)

    def case_ending(self, instance: Instance, result: JsonObject) -> Ending:
        return Answered(text_from_value(instance.node, result, _TEXT))


def begin_attempt(agent: Instance, attempt: Attempt) -> None:
    """Fix what its first prompt adds, so that a later host makes the same one."""
    state = AgentState.of(agent)
    attempt.state.recapped = len(state.said)
    if state.restore:
        state.half_done = state.found_half_done
    state.found_half_done = state.half_done
    earlier = _earlier(agent.scope, agent.node.continue_from)
    if earlier and isinstance(earlier.state, AgentState):
        state.said_before = earlier.state.said_before + earlier.state.said


def _warning(files: tuple[str, ...]) -> list[str]:
    if not files:
        return []
    names = ", ".join(files[:_NAMED_FILES]) + " and more" * (len(files) > _NAMED_FILES)
    advice = "They may be unfinished. Read them first, and do not make an edit twice."
    return [f"An earlier attempt at this task left changes in {names} (from the top of the project). {advice}"]


def unheard(agent: Instance, attempt: Attempt) -> tuple[Guidance, ...]:
    state = attempt.state
    later = enumerate(AgentState.of(agent).said[state.recapped :], state.recapped + 1)
    return tuple(Guidance(number, _words(said)) for number, said in later if number not in state.heard)


def _words(said: Said) -> str:
    if said.timed_out:
        return f"You asked the user a question, and {said.text}. {_ON_YOUR_OWN}"
    return f"The user {'adds' if said.question is None else 'answers your question'}:\n\n{said.text}"


def _recap(said: Said) -> str:
    """A new attempt has a new thread, which has heard nothing."""
    if said.question is None:
        return _words(said)
    if said.timed_out:
        return f"The user was asked:\n\n{said.question}\n\nBut {said.text}. {_ON_YOUR_OWN}"
    return f"The user was asked:\n\n{said.question}\n\nThey answered:\n\n{said.text}"


def title_of(run: str, attempt: Attempt) -> str:
    return f"GraphX · {run} · {attempt.path} · attempt {attempt.number}"


def _earlier(scope: Scope, path: tuple[str, ...]) -> Instance | None:
    """The instance that `continueFrom` names, if there is one."""
    if path[:1] != ("previous",):
        found, unreached = follow(scope, path) if path else (None, ())
        return found if found and found.ended and not unreached else None
    while "previous" not in scope.variables:
        if scope.outer is None:
            return None
        scope = scope.outer
    assert scope.block.children
    found = scope.block.children.scopes[scope.index - 1].instances.get(path[1]) if scope.index else None
    for name in path[2:]:
        found = found and next((each for each in inside(found) if each.node.id == name), None)
    return found
