"""A run on the real engine with given results: nothing is executed, stored or waited for."""

from collections import Counter, deque
from collections.abc import Sequence
from copy import deepcopy

from msgspec.structs import replace

from graphx.core.engine import steps
from graphx.core.engine.calls import Functions, carry_out
from graphx.core.engine.changes import Records, Stored
from graphx.core.engine.decisions import decide
from graphx.core.engine.engine import Engine, HostState
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.messages import (
    AttemptOrder,
    Call,
    Close,
    Closed,
    Ended,
    Fact,
    Measure,
    Measured,
    Order,
    Prepared,
    Recall,
    Recalled,
)
from graphx.core.engine.records import Instance, Run, RunState
from graphx.core.engine.site import Site
from graphx.core.fields import check_fields
from graphx.core.ir import Node, Workflow, without_indices
from graphx.core.kinds import EXECUTING, KINDS
from graphx.core.kinds.commands import check_of
from graphx.protocol.decisions import Answer
from graphx.protocol.execution import Ending, Exited, Failed, Returned
from graphx.protocol.tasks import Job, Staged, StageTask
from graphx.protocol.values import Failure, JsonObject
from graphx.protocol.workspace import Place, Revision

_TREE = Revision("rehearsal")


def checked_result(node: Node, given: JsonObject, what: str) -> JsonObject:
    """A result is a node's fields, with `passed` for a check, or only an `error` code."""
    return check_fields(KINDS[node.kind].case_fields(node, given), given, what, code="invalid_case")


class Rehearsal:
    def __init__(
        self,
        workflow: Workflow,
        inputs: JsonObject,
        results: dict[str, list[JsonObject]],
        functions: Functions,
        unchanged: Sequence[str] = (),
    ) -> None:
        inputs = check_fields(workflow.graph.fields, inputs, "the inputs", code="invalid_case")
        state = RunState(Site(Place("/workspace", "/workspace")), "", "", artifacts="/artifacts")
        run = Run("rehearsal", workflow.name, "", None, inputs, "host", state, "")
        steps.configure(workflow, run)
        state.token_budget = state.time_budget = None
        self._functions, self._unchanged = functions, unchanged
        self._results, self._used = results, Counter[str]()
        self.engine: Engine = steps.load(Stored(workflow, run), HostState(), LeaseTable(run.id))

    def play(self) -> None:
        """Until the run ends or is blocked."""
        engine, now, orders = self.engine, 0.0, deque[Order]()
        facts: list[Fact] = []
        while True:
            now += 0.001
            orders += steps.step(engine, facts, now).orders
            asking = sorted(
                (each for each in engine.records.needing_attention if each.kind == "approval"),
                key=lambda each: each.path,
            )
            facts = [self._fact(orders.popleft())] if orders else []
            if facts or engine.schedule.postponed:
                continue
            if asking:
                fields = self._result(asking[0])
                answer = Answer(asking[0].path, fields.pop("passed"), fields.pop("note"), fields)
                self._answer(answer, asking[0], now)
            elif (alarm := engine.schedule.next_alarm()) is not None:
                now = alarm
            else:
                return

    def _answer(self, answer: Answer, approval: Instance, now: float) -> None:
        """As another process would: on copies of the rows, which the host then takes up."""
        workflow, run = self.engine.workflow, self.engine.run
        copies = replace(run, state=deepcopy(run.state)), [replace(approval, state=deepcopy(approval.state))]
        decided = Stored(workflow, *copies)
        decide(workflow, Records(decided), answer, now)
        steps.take_up(self.engine, decided)

    def _fact(self, order: Order) -> Fact:
        match order:
            case Call():
                return carry_out(order, self._functions)
            case Close():
                return Closed()
            case Measure(path, places):
                return Measured(path, {place.root: _TREE for place in places})
            case Recall(attempt):
                return Recalled(attempt)
            case AttemptOrder("prepare", job):
                return Prepared(job.attempt, _TREE)
            case AttemptOrder(_, job):
                return Ended(job.attempt, self._ending(job), after=_TREE)

    def _result(self, instance: Instance) -> JsonObject:
        fitting = (key for key in self._results if _stands_for(key, instance.path))
        key = max(fitting, key=lambda each: each.count("["), default="")
        if not self._results.get(key):
            return checked_result(
                instance.node, {}, f"{instance.path} runs and has no entry in `results`, so it"
            )
        given = self._results[key][min(self._used[key], len(self._results[key]) - 1)]
        self._used[key] += 1
        return checked_result(instance.node, given, key)

    def _would_edit(self, instance: Instance) -> bool:
        """The tree never changes here, so a loop's `patience` goes by what the case says."""
        parts = instance.path.split("/")
        return instance.node.side_effect != "none" and not any(
            _stands_for(key, "/".join(parts[: key.count("/") + 1])) for key in self._unchanged
        )

    def _ending(self, job: Job) -> Ending:
        instance = self.engine.records.instances[job.path]
        if isinstance(job.task, StageTask):
            return Returned(Staged(_TREE, _TREE.tree).to_dict())
        if self.engine.records.attempts[job.attempt].owner != job.path:
            # No file changes here, so a check that looks again says what it said.
            return Exited(check_of(instance).pass_codes[0])
        if not KINDS[instance.kind].takes_result:
            return Returned(None)
        instance.state.made_progress = self._would_edit(instance)
        result = self._result(instance)
        if "error" in result:
            return Failed(Failure(result["error"], "the case says so"))
        return EXECUTING[instance.kind].case_ending(instance, result)


def _stands_for(key: str, path: str) -> bool:
    """A key may leave out the number of any round or item."""
    parts, named = path.split("/"), key.split("/")
    return len(parts) == len(named) and all(
        name in (part, without_indices(part)) for name, part in zip(named, parts, strict=True)
    )
