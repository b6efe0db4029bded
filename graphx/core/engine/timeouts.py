"""How long a person has for an approval or a question, and what happens when nobody answers. It is never a yes.

A deadline is a moment on the wall clock, stored with the need. So it passes with no host, and while the machine
sleeps. A decision refuses a late answer by itself, and the next step of any host carries the timeout out.
"""

from graphx.core.engine import attempts
from graphx.core.engine.changes import Records, timestamp
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import children_of, fail, look_at_all, succeed
from graphx.core.engine.notes import Deadline
from graphx.core.engine.records import Instance
from graphx.core.expressions.evaluate import as_text
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError
from graphx.protocol.evidence import Evidence
from graphx.protocol.talk import Said
from graphx.protocol.values import Failure, Json

NOBODY_ANSWERED = "nobody answered in time"


def deadline_from(records: Records, keys: Json, otherwise: str) -> Deadline | None:
    """`keys` are an approval's, or the value of an agent's `ask`."""
    if keys.__class__ is not dict or (given := keys.get("timeout")) is None:
        return None
    written = given if isinstance(given, str) and not given.strip()[-1].isdigit() else f"{as_text(given)}s"
    return Deadline(records.now + parse_duration(given), written.strip(), keys.get("onTimeout", otherwise))


def deadline_of(instance: Instance) -> Deadline | None:
    return instance.attention and instance.attention.deadline


def next_deadline(records: Records) -> float | None:
    return min((due.at for due in map(deadline_of, records.needing_attention) if due), default=None)


def require_in_time(run: str, instance: Instance, now: float, question: int | None = None) -> None:
    """For an answer to an approval, or to an agent's question: the one with that number, or the open one."""
    state, deadline = instance.state, deadline_of(instance)
    if isinstance(state, AgentState) and question is not None and question != len(state.answers) + 1:
        deadline, has_passed = None, any(each.timed_out for each in state.answers[question - 1 : question])
    else:
        has_passed = isinstance(state, ApprovalState) and state.timed_out
    if has_passed or (deadline and deadline.at <= now):
        when = f" at {timestamp(deadline.at)}" if deadline else ""
        cause = f"the time to answer {instance.path} ran out{when}, so an answer no longer counts"
        raise GraphXError("too_late", cause, f"`graphx status {run}` says what came of that")


def expire_due(engine: Engine) -> None:
    records = engine.records
    due = [each for each in records.needing_attention if (it := deadline_of(each)) and it.at <= records.now]
    for instance in sorted(due, key=lambda each: each.path):
        expire(engine, instance)


def expire(engine: Engine, instance: Instance) -> None:
    deadline = deadline_of(instance)
    assert deadline
    why = f"nobody answered within {deadline.written}"
    engine.records.set_attention(instance, None)
    engine.records.emit("decision.timeout", instance.path, None, why)
    (_expire_approval if instance.kind == "approval" else _expire_question)(engine, instance, deadline, why)


def _expire_approval(engine: Engine, approval: Instance, deadline: Deadline, why: str) -> None:
    records, state = engine.records, ApprovalState.of(approval)
    state.timed_out, state.answer = True, None
    for root, tree in (state.about or {}).items():
        records.add_evidence(Evidence(approval.path, "approval", "failed", root, tree, records.stamp, note=why))
    if approval.ended:
        # It was asked again, and any step may be waiting for it.
        state.answer_again(approval.value or {}, why, approve=False)
        look_at_all(engine, children_of(engine.root).scopes[0])
    elif deadline.then == "fail":
        fail(engine, approval, Failure("unanswered", why))
    else:
        fields = approval.node.output or ()
        defaults = {each.name: each.schema["default"] for each in fields if "default" in each.schema}
        succeed(engine, approval, {"note": why, **defaults}, passed=False)


def _expire_question(engine: Engine, agent: Instance, deadline: Deadline, why: str) -> None:
    state = AgentState.of(agent)
    assert state.question
    state.said += (Said(why, state.question.text, timed_out=True),)
    state.question = None
    if deadline.then == "fail":
        attempts.stop(engine, engine.records.attempt_of[agent.path], "unanswered")
    engine.schedule.agenda.append(agent)
