"""An attempt that waits for a person between two turns, and the words that its next turn begins with.

While it waits it has no process and spends no timeout. A mutation keeps its lease, as its edit is half done.
All that is said to a node is stored with the node, and each attempt notes what its own thread has heard.
"""

from graphx.core.engine import accounting, attempts, spending
from graphx.core.engine.admission import enqueue
from graphx.core.engine.engine import Engine
from graphx.core.engine.messages import Ended
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Attempt, Instance
from graphx.core.engine.timeouts import deadline_from
from graphx.core.kinds import KINDS
from graphx.core.kinds.agent import AgentState, unheard
from graphx.protocol.talk import Question
from graphx.protocol.workspace import Revision

_CHANGED = "Files have changed while you waited. Read again what you rely on, and keep those changes."


def has_more_to_come(agent: Instance, attempt: Attempt, ended: Ended) -> bool:
    """Whether the last message of a turn is no result: it is a guess, or takes no account of some guidance."""
    return bool(ended.question or ended.owes_reply or unheard(agent, attempt))


def stop_clock(engine: Engine, attempt: Attempt, ended: Ended) -> None:
    """The time for which a turn lay finished or unsent, waiting for a host, is still the attempt's to spend."""
    state = attempt.state
    if ended.last_at_work is not None and state.deadline is not None:
        state.deadline += max(0.0, engine.records.now - max(ended.last_at_work, state.issued_at))


def withdraw_question(engine: Engine, attempt: Attempt) -> None:
    state = engine.records.instances[attempt.owner].state
    if isinstance(state, AgentState):
        state.question = None


def ask(engine: Engine, attempt: Attempt, question: Question) -> None:
    owner = engine.records.instances[attempt.owner]
    AgentState.of(owner).question = question
    set_aside(engine, attempt, "it asked a question")
    engine.move(owner, "waiting", f"it asks: {question.text}")
    message = f"{owner.path} asks: {question.text}"
    deadline = deadline_from(engine.records, params_of(owner).get("ask"), "continue")
    request = AttentionRequest("question", message, attempt=attempt.id, deadline=deadline)
    engine.records.set_attention(owner, request)


def set_aside(engine: Engine, attempt: Attempt, why: str, follow_up: str | None = None) -> None:
    """It goes on, with `follow_up` and what has been said since, once its node is admitted again."""
    state, owner = attempt.state, engine.records.instances[attempt.owner]
    assert state.deadline is not None
    state.time_left, state.deadline = max(state.deadline - engine.records.now, 1.0), None
    state.follow_up = follow_up
    engine.move_attempt(attempt, "waiting", why)
    engine.release(owner, None if attempt.side_effect == "none" else "agent")
    engine.schedule.executing.discard(owner)
    engine.schedule.agenda.append(owner)


def waits_for_budget(engine: Engine, attempt: Attempt, follow_up: str | None) -> bool:
    """Set an attempt aside in place of its next turn, if there is no budget for that."""
    if attempt.path != attempt.owner or not spending.why_held(engine, engine.records.instances[attempt.path]):
        return False
    set_aside(engine, attempt, "its next turn needs more budget", follow_up)
    return True


def hold_limited(engine: Engine, attempt: Attempt) -> None:
    """In a paused run, an agent must not take up its work again hours later, when its limit resets."""
    state = attempt.state
    if (
        attempt.status == "limited"
        and attempt.path == attempt.owner
        and KINDS[attempt.kind].is_agent
        and not state.stop
    ):
        assert state.time_left is not None
        state.deadline, state.wake_at = engine.records.now + state.time_left, None
        set_aside(engine, attempt, "the run is paused", state.follow_up)


def advance(engine: Engine, attempt: Attempt) -> None:
    """For a waiting attempt that has no order under way."""
    owner = engine.records.instances[attempt.owner]
    if owner in engine.schedule.executing:
        attempts.order(engine, attempt, "measure")
    elif not AgentState.of(owner).question:
        enqueue(engine, owner)


def go_on(engine: Engine, attempt: Attempt, files: Revision) -> None:
    state = attempt.state
    assert state.time_left is not None
    if state.repairs and unheard(engine.records.instances[attempt.path], attempt):
        # The request for a repair forbids the work that these words may ask for.
        state.follow_up = None
    if attempt.after and attempt.after.tree != files.tree:
        state.follow_up = "\n\n".join(filter(None, [_CHANGED, state.follow_up]))
    accounting.note_wait(engine, attempt, files)
    state.deadline = engine.records.now + state.time_left
    engine.move_attempt(attempt, "active")
    _begin_turn(engine, attempt, "it goes on", state.follow_up)


def hear_out(engine: Engine, attempt: Attempt, owes_reply: bool) -> None:
    first = "Take into account what the user has just added, and answer again." if owes_reply else None
    if not waits_for_budget(engine, attempt, first):
        _begin_turn(engine, attempt, "it has guidance to hear", first)


def _begin_turn(engine: Engine, attempt: Attempt, why: str, first: str | None = None) -> None:
    """Begin a turn with all that the attempt's thread has yet to hear."""
    state, news = attempt.state, unheard(engine.records.instances[attempt.path], attempt)
    state.follow_up = "\n\n".join(filter(None, [first, *(each.text for each in news)]))
    state.heard += tuple(each.number for each in news)
    if news:
        # A repair is read-only, and these words may ask for more work.
        state.repairs = 0
    attempts.next_turn(engine, attempt, why)
