"""Workflows in code. A method adds a node of the type that it is named for, and takes that type's keys."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, Self, Unpack, overload

from graphx.adapters.files.workflows import load_data
from graphx.interfaces.library import keys as k
from graphx.interfaces.library.origins import Origin, caller, located
from graphx.interfaces.library.translation import DraftStep, Translation, refusal
from graphx.interfaces.library.workflows import StrPath, Workflow
from graphx.protocol.errors import InvalidWorkflow
from graphx.protocol.values import Outcome

# A step's patch: a mapping, model or dataclass with some of the state's fields, or None.
type Step[State] = Callable[Concatenate[State, ...], object]


class Graph:
    """The nodes of a workflow or of a block. Adding one returns its id, or the body if it is a block."""

    def __init__(self, id: str, parent: Graph | None = None) -> None:
        self.id = id
        self._nodes: dict[str, DraftStep] = {}
        # The path of keys that leads to its nodes.
        self._place: str = f"{parent._place}{id}.nodes." if parent else "nodes."
        self._origins: dict[str, Origin] = parent._origins if parent else {"": caller()}

    def __enter__(self) -> Self:
        """Only so that a block's body can be indented."""
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def agent(self, id: str, **keys: Unpack[k.AgentKeys]) -> str:
        return self._add(id, "agent", keys)

    def command(self, id: str, run: Sequence[str] | str, **keys: Unpack[k.CommandKeys]) -> str:
        return self._add(id, "command", keys, run=run)

    def verifier(self, id: str, run: Sequence[str] | str, **keys: Unpack[k.VerifierKeys]) -> str:
        return self._add(id, "verifier", keys, run=run)

    def gate(self, id: str, condition: str, **keys: Unpack[k.NodeKeys]) -> str:
        return self._add(id, "gate", keys, condition=condition)

    def approval(self, id: str, **keys: Unpack[k.ApprovalKeys]) -> str:
        return self._add(id, "approval", keys)

    def terminal(self, id: str, outcome: Outcome, **keys: Unpack[k.TerminalKeys]) -> str:
        return self._add(id, "terminal", keys, outcome=outcome)

    def function(self, id: str, call: Callable[..., object] | str, **keys: Unpack[k.FunctionKeys]) -> str:
        """Without `output`, its fields are those of the model in its return annotation."""
        return self._add(id, "function", keys, call=call)

    def llm(self, id: str, model: str, **keys: Unpack[k.LlmKeys]) -> str:
        return self._add(id, "llm", keys, model=model)

    def merge(self, id: str, from_: k.Node, **keys: Unpack[k.MergeKeys]) -> str:
        return self._add(id, "merge", keys, from_=from_)

    def workflow(self, id: str, uses: StrPath, **keys: Unpack[k.SubWorkflowKeys]) -> str:
        return self._add(id, "workflow", keys, uses=os.fspath(uses))

    def loop(self, id: str, max: int | str, **keys: Unpack[k.LoopKeys]) -> Graph:
        return self._block(Graph(id, self), "loop", keys, max=max)

    def map(self, id: str, over: Sequence[Any] | str, **keys: Unpack[k.MapKeys]) -> Graph:
        return self._block(Graph(id, self), "map", keys, over=over)

    def worktree(self, id: str, **keys: Unpack[k.WorktreeKeys]) -> Graph:
        return self._block(Graph(id, self), "worktree", keys)

    @overload
    def machine[State](
        self, id: str, state: type[State], *, max_steps: int | str, **keys: Unpack[k.MachineKeys]
    ) -> Machine[State]: ...

    @overload
    def machine(
        self, id: str, state: Mapping[str, Any] = ..., *, max_steps: int | str, **keys: Unpack[k.MachineKeys]
    ) -> Machine[dict[str, Any]]: ...

    def machine(
        self, id: str, state: k.Fields | None = None, *, max_steps: int | str, **keys: Unpack[k.MachineKeys]
    ) -> Machine[Any]:
        """It starts at its first node, unless `start` names another."""
        return self._block(Machine[Any](id, self), "machine", keys, state=state, max_steps=max_steps)

    def _block[Body: Graph](self, body: Body, kind: str, keys: Mapping[str, object], **more: object) -> Body:
        self._add(body.id, kind, keys, nodes=body._nodes, **more)
        return body

    def _add(self, id: str, kind: str, keys: Mapping[str, object], **more: object) -> str:
        if type(id) is not str:
            raise TypeError(f"the first argument is the id of the {kind}, not {id!r}")
        if id in self._nodes:
            repeated = refusal("repeated_key", f'"{self.id}" already has a node "{id}"', "give it another id")
            raise located(repeated.problems, {"": caller()})
        self._origins[self._place + id] = caller()
        self._nodes[id] = {**keys, **more, "type": kind}
        return id


class Machine[State](Graph):
    def step(
        self,
        id: str,
        call: Step[State],
        *,
        next: k.Node | Sequence[k.Route] | k.Router | Callable[[State], str],
        **keys: Unpack[k.StepKeys],
    ) -> str:
        """A function that takes the state and returns the fields to change. It may be async."""
        return self._add(id, "function", keys, step=call, next=next)


class Builder(Graph):
    """`base` is the folder that paths are relative to. By default it is that of the calling file."""

    def __init__(self, name: str, *, base: StrPath | None = None, **keys: Unpack[k.WorkflowKeys]) -> None:
        super().__init__(name)
        if base is None:
            file = sys._getframe(1).f_globals.get("__file__")  # pyright: ignore[reportPrivateUsage]
            base = os.path.dirname(os.path.realpath(file)) if file and os.path.isfile(file) else "."
        self._base = os.path.realpath(base)
        self._keys: DraftStep = {**keys, "version": 1, "name": name, "nodes": self._nodes}

    def build(self) -> Workflow:
        """Compile what has been added so far. Raises InvalidWorkflow with the problems that were found."""
        translation = Translation(self._base)
        try:
            loaded = load_data(translation.workflow(self._keys), self._base)
        except InvalidWorkflow as error:
            raise located(error.problems, self._origins) from None
        return Workflow(loaded, translation.references.callables, translation.references.embedded)
