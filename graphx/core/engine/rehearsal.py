"""A run on the real engine with given results: nothing is executed, stored or waited for."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from copy import deepcopy

import msgspec
from msgspec.structs import replace

from graphx.core.engine import steps, timeouts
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
    Waited,
)
from graphx.core.engine.records import Instance, Run, RunState
from graphx.core.engine.site import Site
from graphx.core.fields import check_fields
from graphx.core.ir import Node, Workflow, without_indices
from graphx.core.kinds import EXECUTING, KINDS
from graphx.core.kinds.commands import check_of
from graphx.protocol.cases import Exchange
from graphx.protocol.decisions import Answer, Tell
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Ending, Exited, Failed, Returned
from graphx.protocol.talk import Question
from graphx.protocol.tasks import AgentTask, Job, Staged, StageTask
from graphx.protocol.values import Failure, JsonObject
from graphx.protocol.workspace import Place, Revision

_TREE = Revision("rehearsal")


def checked_result(node: Node, given: JsonObject, what: str) -> JsonObject:
    """A result is a node's fields, with `passed` for a check, or only an `error` code."""
    _, fields = _exchanges(node, given, what)
    return check_fields(KINDS[node.kind].case_fields(node, fields), fields, what, code="invalid_case")


def _exchanges(node: Node, given: JsonObject, what: str) -> tuple[list[Exchange], JsonObject]:
    """The questions that an agent asks before it gives its result, and the rest of that."""
    if "ask" not in given or not KINDS[node.kind].is_agent or any(it.name == "ask" for it in node.output or ()):
        return [], given
    fix = "write `ask: {question: TEXT, answer: TEXT}`, or a list of those"
    try:
        asked = msgspec.convert(given["ask"], Exchange | list[Exchange])
    except msgspec.ValidationError as error:
        raise GraphXError("invalid_case", f"`ask` in {what} is wrong: {error}", fix) from None
    exchanges = [asked] if isinstance(asked, Exchange) else asked
    if any(it is not None and not it.strip() for each in exchanges for it in (each.question, each.answer)):
        raise GraphXError("invalid_case", f"`ask` in {what} has an empty question or answer", fix)
    return exchanges, {name: value for name, value in given.items() if name != "ask"}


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
        self._functions, self._unchanged = functions, unchanged
        self._results, self._used = results, Counter[str]()
        # For each attempt that has asked: the questions that it has yet to ask, and its result after them.
        self._talks: dict[str, tuple[list[Exchange], JsonObject]] = {}
        self._replies: list[Tell] = []
        self.engine: Engine = steps.load(
            Stored(workflow, run), HostState(keeps_budgets=False), LeaseTable(run.id)
        )

    def play(self) -> None:
        """Until the run ends or is blocked."""
        engine, now, orders = self.engine, 0.0, deque[Order]()
        facts: list[Fact] = []
        while True:
            now += 0.001
            orders += steps.step(engine, facts, now).orders
            timed = self._stop_the_clocks()
            asking = sorted(
                (each for each in engine.records.needing_attention if each.kind == "approval"),
                key=lambda each: each.path,
            )
            facts = [self._fact(orders.popleft())] if orders else []
            if facts or engine.schedule.postponed:
                continue
            if self._replies:
                reply = self._replies.pop(0)
                if (agent := engine.records.instances.get(reply.path)) and agent.attention:
                    self._answer(reply, agent, now)
            elif asking:
                self._settle(asking[0], now)
            elif timed:
                timeouts.expire(engine, timed[0])
            elif (alarm := engine.schedule.next_alarm()) is not None:
                now = alarm
            else:
                return

    def _stop_the_clocks(self) -> list[Instance]:
        """The time for an answer runs out only where the case gives none. Returns those that have a limit."""
        timed = sorted(
            filter(timeouts.deadline_of, self.engine.records.needing_attention), key=lambda it: it.path
        )
        for each in timed:
            assert each.attention and each.attention.deadline
            each.attention = replace(each.attention, deadline=replace(each.attention.deadline, at=math.inf))
        return timed

    def _settle(self, approval: Instance, now: float) -> None:
        fields = self._result(approval)[1]
        if "passed" in fields:
            self._answer(Answer(approval.path, fields.pop("passed"), fields.pop("note"), fields), approval, now)
        else:
            timeouts.expire(self.engine, approval)

    def _answer(self, answer: Answer | Tell, asker: Instance, now: float) -> None:
        """As another process would: on copies of the rows, which the host then takes up."""
        workflow, run = self.engine.workflow, self.engine.run
        copies = replace(run, state=deepcopy(run.state)), [replace(asker, state=deepcopy(asker.state))]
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
            case AttemptOrder("prepare" | "measure", job):
                return Prepared(job.attempt, _TREE)
            case AttemptOrder(_, job, waited=Waited(), ending=ending) if ending:
                return Ended(job.attempt, ending, after=_TREE)
            case AttemptOrder(_, job):
                return self._turn(job)

    def _result(self, instance: Instance) -> tuple[list[Exchange], JsonObject]:
        fitting = (key for key in self._results if _stands_for(key, instance.path))
        key = max(fitting, key=lambda each: each.count("["), default="")
        if not self._results.get(key):
            return [], checked_result(
                instance.node, {}, f"{instance.path} runs and has no entry in `results`, so it"
            )
        given = self._results[key][min(self._used[key], len(self._results[key]) - 1)]
        self._used[key] += 1
        return _exchanges(instance.node, given, key)[0], checked_result(instance.node, given, key)

    def _would_edit(self, instance: Instance) -> bool:
        """The tree never changes here, so a loop's `patience` goes by what the case says."""
        parts = instance.path.split("/")
        return instance.node.side_effect != "none" and not any(
            _stands_for(key, "/".join(parts[: key.count("/") + 1])) for key in self._unchanged
        )

    def _turn(self, job: Job) -> Ended:
        instance = self.engine.records.instances[job.path]
        if ending := self._given_ending(job, instance):
            return Ended(job.attempt, ending, after=_TREE)
        instance.state.made_progress = self._would_edit(instance)
        exchanges, result = self._talks.pop(job.attempt, None) or self._result(instance)
        if exchanges:
            self._talks[job.attempt] = exchanges[1:], result
            return self._asking(job, exchanges[0])
        if "error" in result:
            return Ended(job.attempt, Failed(Failure(result["error"], "the case says so")), after=_TREE)
        return Ended(job.attempt, EXECUTING[instance.kind].case_ending(instance, result), after=_TREE)

    def _asking(self, job: Job, exchange: Exchange) -> Ended:
        if not (isinstance(job.task, AgentTask) and job.task.may_ask):
            cause = f"{job.path} asks a question in this case, but its `ask` is off"
            raise GraphXError("invalid_case", cause, "turn that on, or take `ask` out of its result")
        if exchange.answer is not None:
            self._replies.append(Tell(job.path, exchange.answer))
        question = Question(exchange.question, exchange.choices)
        return Ended(job.attempt, Answered(""), after=_TREE, question=question)

    def _given_ending(self, job: Job, instance: Instance) -> Ending | None:
        """For a turn that takes no result from the case."""
        if isinstance(job.task, StageTask):
            return Returned(Staged(_TREE, _TREE.tree).to_dict())
        if self.engine.records.attempts[job.attempt].owner != job.path:
            # No file changes here, so a check that looks again says what it said.
            return Exited(check_of(instance).pass_codes[0])
        return None if KINDS[instance.kind].takes_result else Returned(None)


def _stands_for(key: str, path: str) -> bool:
    """A key may leave out the number of any round or item."""
    parts, named = path.split("/"), key.split("/")
    return len(parts) == len(named) and all(
        name in (part, without_indices(part)) for name, part in zip(named, parts, strict=True)
    )
