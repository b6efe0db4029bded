"""What people and controllers decide. A decision changes only its own rows, and the host does the rest.

Each function says whether it changed anything. Repeating a decision changes nothing, and contradicting one is
refused. Every change comes with an event that names its row, which is how the host finds it.
"""

import hashlib
from collections.abc import Collection

import msgspec

from graphx.core.engine import approvals, attempts, budgets, checks, timeouts
from graphx.core.engine.admission import PAUSED
from graphx.core.engine.changes import Records
from graphx.core.engine.choices import as_asked
from graphx.core.engine.messages import Bind, Decision, Offer, Submit, TasksEnded
from graphx.core.engine.notes import Choice
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.expressions.evaluate import as_text
from graphx.core.fields import check_fields, read_answer
from graphx.core.ir import Workflow, node_at
from graphx.core.kinds import EXECUTING, KINDS
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.decisions import Answer, Cancel, Pause, Resolve, Resume, Tell
from graphx.protocol.errors import GraphXError, joined
from graphx.protocol.execution import Failed, Returned
from graphx.protocol.limits import REPAIRS
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.talk import Said
from graphx.protocol.values import Failure, JsonObject, Record

STOP_NOW = "Stop now, do no work and change nothing."


class Rows(Record, frozen=True):
    """Some rows of a run. An attempt, by its id or by its task's, brings its node."""

    paths: Collection[str] = ()
    attempts: Collection[str] = ()
    threads: Collection[str] = ()
    # All nodes that need a person.
    needing_attention: bool = False


def rows_for(decision: Decision, run: Run) -> Rows:
    # Whether the run stays ambiguous depends on its other nodes.
    needing_attention = run.status == "ambiguous"
    match decision:
        case Answer(path) | Tell(path) | Resolve(path):
            return Rows(paths=[path], needing_attention=needing_attention)
        case Resume():
            return Rows(needing_attention=True)
        case Cancel() | Pause():
            return Rows(needing_attention=needing_attention)
        case Offer(tickets):
            return Rows(attempts=tickets, needing_attention=needing_attention)
        case Bind(ticket) | Submit(ticket):
            return Rows(attempts=[ticket], needing_attention=needing_attention)
        case TasksEnded(thread_ids):
            return Rows(threads=thread_ids, needing_attention=needing_attention)


def decide(workflow: Workflow, records: Records, decision: Decision, now: float) -> GraphXError | None:
    """Record a decision. An error that is returned, not raised, is for its sender once that is committed."""
    records.set_time(now)
    for instance in records.instances.values():
        instance.node = node_at(workflow, instance.path)
    result = _apply(records, decision)
    if result:
        records.move_run(records.run_status(working=True), idle=False)
    return result if isinstance(result, GraphXError) else None


def _apply(records: Records, decision: Decision) -> bool | GraphXError:
    match decision:
        case Answer():
            return _answer(records, decision)
        case Tell():
            return _tell(records, decision)
        case Resolve():
            return _resolve(records, decision)
        case Pause():
            return _pause(records)
        case Resume():
            return _resume(records, decision)
        case Cancel():
            return _cancel(records)
        case Offer(tickets, controller):
            return _offer(records, tickets, controller)
        case Bind():
            return _bind(records, decision)
        case Submit():
            return _submit(records, decision)
        case TasksEnded(thread_ids):
            return _tasks_ended(records, thread_ids)


def _answer(records: Records, answer: Answer) -> bool:
    approval = records.instances[answer.path]
    timeouts.require_in_time(records.run.id, approval, records.now)
    state, is_asking = approval.state, approval.is_asked
    earlier = state.answer if isinstance(state, ApprovalState) and not approval.ended else approval.value
    if not isinstance(state, ApprovalState) or not (is_asking or earlier is not None):
        raise GraphXError(
            "not_waiting", f"{approval.path} is {approval.status}, not an approval that is waiting"
        )
    if answer.tree is not None and not (answer.tree and approvals.shown_tree(approval).startswith(answer.tree)):
        cause = f"{approval.path} is about other files than {answer.tree[:40]}, so that answer does not count"
        raise GraphXError("outdated", cause, f"see `graphx status {records.run.id}` and look at the diff again")
    value = _answered_value(approval, answer, earlier)
    if not is_asking:
        stands = answer.approve == (approval.passed is not False and not state.withdrawn)
        if stands and (value == earlier or state.asked_again):
            return False
        raise GraphXError("already_decided", f"{approval.path} has been answered, and an answer is final")

    if approval.ended and answer.approve and value | {"note": ""} != (earlier or {}) | {"note": ""}:
        cause = f"later nodes have read the fields of {approval.path}, so they cannot change"
        raise GraphXError("already_decided", cause, "approve without them, or reject")
    approvals.record_answer(records, approval, answer.approve, answer.note, answer.given_by)
    records.set_attention(approval, None)
    if approval.ended:
        state.answer_again(approval.value or {}, answer.note, approve=answer.approve)
    elif answer.approve and state.guards is not False:
        # The host looks at the files first.
        state.answer = value
    else:
        approval.value, approval.passed, approval.error = value, answer.approve, None
        records.move(approval, "succeeded", None if answer.approve else "did not pass")
    records.emit(
        "decision.approve" if answer.approve else "decision.reject", approval.path, None, answer.note or None
    )
    return True


def _answered_value(approval: Instance, answer: Answer, earlier: JsonObject | None) -> JsonObject:
    """Nobody has to fill in a form twice, or at all to say no."""
    fields = approval.node.output or ()
    given = {
        each.name: earlier[each.name] for each in fields if earlier and each.name in earlier
    } | answer.fields
    if not answer.approve:
        fields = [each for each in fields if each.name in given or "default" in each.schema]
    # A no need not choose, but what it does choose must have been offered.
    offered = zip(fields, as_asked(fields, approval), strict=True)
    fields = [asked if answer.approve or each.name in answer.fields else each for each, asked in offered]
    return {"note": answer.note, **check_fields(fields, given, "the answer", code="invalid_input")}


def _tell(records: Records, tell: Tell) -> bool:
    agent = records.instances[tell.path]
    state = agent.state
    if not isinstance(state, AgentState):
        cause = f"{agent.path} is of type {agent.kind}, and only an agent can be told something"
        raise GraphXError("not_waiting", cause, f"`graphx status {records.run.id}` lists the nodes")
    timeouts.require_in_time(records.run.id, agent, records.now, tell.question)
    if not tell.text.strip():
        raise GraphXError("invalid_input", f"the text for {agent.path} is empty", "say what it should know")
    if tell.may_repeat and tell.question is None and state.said and state.said[-1].text == tell.text:
        return False
    answers = state.answers
    if tell.question is not None and 1 <= tell.question <= len(answers):
        if answers[tell.question - 1].text == tell.text:
            return False
        cause = f"question {tell.question} of {agent.path} has been answered"
        raise GraphXError("already_decided", cause, "to add guidance, leave the question's number out")
    if agent.ended or agent.status == "ambiguous" or records.run.state.cancelling:
        why = "its run is being cancelled" if records.run.state.cancelling else f"it is {agent.status}"
        raise GraphXError("not_waiting", f"{agent.path} cannot hear this, as {why}")
    if state.is_ticket and agent.status == "running":
        cause = f"{agent.path} runs as a controller's own task, which GraphX cannot reach"
        raise GraphXError("not_waiting", cause, "say it in that task, or have the controller send it there")
    if tell.is_guidance and state.question:
        raise GraphXError("outdated", f"{agent.path} has asked a question", "answer that, and then send this")
    if tell.question not in (None, state.question and len(answers) + 1):
        cause = f"{agent.path} does not wait for an answer to question {tell.question}"
        raise GraphXError("outdated", cause, f"`graphx status {records.run.id}` says what it needs now")
    state.said += (Said(tell.text, state.question and state.question.text, tell.given_by),)
    records.emit("decision.answer" if state.question else "decision.tell", agent.path, None, tell.text)
    if state.question:
        state.question = None
        records.set_attention(agent, None)
    elif agent.path not in records.run.state.guided:
        records.run.state.guided += (agent.path,)
    return True


def _pause(records: Records) -> bool:
    if records.run.status in RUN_ENDED or records.run.state.paused or records.run.state.cancelling:
        return False
    records.run.state.paused = True
    records.set_run_attention(PAUSED)
    records.emit("decision.pause")
    # A run that is at rest stays so.
    return not records.run.idle


def _resolve(records: Records, resolve: Resolve) -> bool:
    instance = records.instances[resolve.path]
    attention, earlier = (
        instance.attention if instance.status in ("ambiguous", "blocked") else None,
        instance.state.choice,
    )
    if resolve.output is not None and resolve.action != "accept":
        raise GraphXError("invalid_input", f"an output goes only with accept, not with {resolve.action}")
    if attention is None or resolve.attempt not in (None, attention.attempt):
        return _refuse_unless_repeated(records, instance, resolve, earlier)
    value = _accepted_value(instance, resolve)
    choice = Choice(resolve.action, value, attention.attempt, resolve.given_by, attention.kind, resolve.tree)
    if instance.status == "blocked":
        _resolve_blocked(instance, choice)
    instance.state.choice = choice
    records.set_attention(instance, None)
    records.emit(f"decision.{resolve.action}", instance.path, attention.attempt, resolve.given_by)
    return True


def _refuse_unless_repeated(
    records: Records, instance: Instance, resolve: Resolve, earlier: Choice | None
) -> bool:
    if resolve.attempt is not None and resolve.attempt != (earlier and earlier.attempt):
        cause = f"{instance.path} does not wait for a decision about attempt {resolve.attempt[:40]}"
        raise GraphXError("outdated", cause, f"`graphx status {records.run.id}` says what it needs now")
    if earlier is None:
        raise GraphXError("not_ambiguous", f"{instance.path} is {instance.status}; there is nothing to resolve")
    if earlier.action == resolve.action and earlier.output == _accepted_value(instance, resolve):
        return False
    raise GraphXError("already_decided", f"{instance.path} has already been resolved with {earlier.action}")


def _accepted_value(instance: Instance, resolve: Resolve) -> JsonObject | None:
    if resolve.action != "accept":
        return None
    if instance.node.output is not None and instance.status != "blocked":
        try:
            return EXECUTING[instance.kind].checked_value(instance, resolve.output)
        except GraphXError as error:
            fix = joined(error.fix, "give its fields with --output JSON")
            raise GraphXError("invalid_input", error.cause, fix) from None
    value, given = KINDS[instance.kind].blank_value(), resolve.output or {}
    if any(type(given[name]) is not type(value.get(name)) or name not in value for name in given):
        raise GraphXError("invalid_input", f"{instance.path} declares no such output", "leave --output out")
    return value | given


def _resolve_blocked(instance: Instance, choice: Choice) -> None:
    """A person's word stands in for a verdict that cannot be had."""
    if choice.action == "restore":
        raise GraphXError("not_ambiguous", f"{instance.path} is blocked, so use accept, retry or fail")
    if choice.action == "retry":
        return checks.start_afresh(instance)
    settles = instance.kind == "verifier" and instance.node.target and choice.about != "workspace"
    if choice.action == "accept" and not (choice.about == "branch" or settles or instance.state.unproven):
        cause = f"there is no verdict to give for {instance.path}: {instance.reason}"
        raise GraphXError("not_ambiguous", cause)
    instance.state.is_resolved = True
    return None


def _resume(records: Records, resume: Resume) -> bool:
    state = records.run.state
    if records.run.status in RUN_ENDED:
        return False
    blocked = [each for each in records.needing_attention if each.status == "blocked"]
    for instance in blocked:
        checks.start_afresh(instance)
        records.set_attention(instance, None)
    # A model that had no price may have one now.
    if not (budgets.raise_to(records.run, resume) or blocked or state.paused or state.unpriced):
        return False
    state.paused = False
    records.set_run_attention(None)
    records.emit("decision.resume")
    return True


def _cancel(records: Records) -> bool:
    if records.run.status in RUN_ENDED or records.run.state.cancelling:
        return False
    records.run.state.cancelling = True
    records.emit("decision.cancel")
    return True


def _offer(records: Records, tickets: tuple[str, ...], controller: str | None) -> bool:
    offered = [
        each for ticket in tickets if (each := records.attempts.get(ticket)) and each.status == "offered"
    ]
    for attempt in offered:
        attempt.state.offered_at, attempt.state.offered_to = records.now, controller
        records.emit("decision.offer", attempt.path, attempt.id)
    return bool(offered)


def _ticket(records: Records, ticket: str) -> Attempt:
    attempt = records.attempts.get(ticket)
    if attempt is None or not attempt.state.ticket or attempt.state.stop or records.run.state.cancelling:
        raise GraphXError("ticket_revoked", f"ticket {ticket} is no longer open. {STOP_NOW}")
    return attempt


def _bind(records: Records, bind: Bind) -> bool:
    attempt = _ticket(records, bind.ticket)
    if attempt.handle == bind.thread_id and not attempt.state.task_ended:
        return False
    if attempt.status != "offered":
        raise GraphXError("already_bound", f"another task has taken ticket {bind.ticket}. {STOP_NOW}")
    if attempt.state.offered_to == bind.thread_id:
        # As an attempt, it could never report its own end.
        raise GraphXError("forbidden", "a controller cannot take its own ticket", "create a task for it")
    attempts.bind(records, attempt, bind.thread_id)
    return True


def _submit(records: Records, submit: Submit) -> bool | GraphXError:
    attempt = _ticket(records, submit.ticket)
    if attempt.handle != submit.thread_id:
        raise GraphXError("not_bound", f"this task has not bound ticket {submit.ticket}. {STOP_NOW}")
    state = attempt.state
    if state.submission or state.task_ended:
        require_repeat(attempt, submit)
        return False
    submission, refusal = _submission(records.instances[attempt.path], submit), None
    if isinstance(submission, Failed) and submit.error is None:
        state.repairs += 1
        advice = (
            "Correct it and submit again."
            if state.repairs <= REPAIRS
            else "The attempt has failed; end your turn."
        )
        refusal = GraphXError("invalid_output", f"{submission.failure.message}. {advice}")
    if refusal is None or state.repairs > REPAIRS:
        state.submission, state.submitted = submission, None if refusal else _fingerprint(submit)
    records.emit("decision.submit", attempt.path, attempt.id, refusal and refusal.message)
    return refusal or True


def _submission(instance: Instance, submit: Submit) -> Returned | Failed:
    if submit.error is not None:
        return Failed(Failure("provider", f"the task gave up: {submit.error}"))
    fields, output = instance.node.output, submit.output
    if fields is None:
        only_text = isinstance(output, dict) and output.keys() == {"text"}
        return Returned({"text": as_text(output["text"] if only_text and isinstance(output, dict) else output)})
    try:
        return Returned(read_answer(fields, as_text(output)))
    except GraphXError as error:
        return Failed(error.failure)


def _fingerprint(submit: Submit) -> str:
    return hashlib.sha256(msgspec.json.encode(submit, order="sorted")).hexdigest()


def require_repeat(attempt: Attempt, submit: Submit) -> None:
    if _fingerprint(submit) != attempt.state.submitted:
        raise GraphXError("already_decided", f"the result of ticket {attempt.id} is final. {STOP_NOW}")


def _tasks_ended(records: Records, thread_ids: tuple[str, ...]) -> bool:
    """Threads that never bound, such as duplicates, are of no concern."""
    ended = [
        each
        for each in records.attempts.values()
        if each.state.ticket
        and each.handle in thread_ids
        and each.status == "active"
        and not each.state.task_ended
    ]
    for attempt in ended:
        attempt.state.task_ended = True
        records.emit("decision.ended", attempt.path, attempt.id)
    return bool(ended)
