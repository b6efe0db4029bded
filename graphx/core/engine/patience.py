"""A loop's `patience`: how many rounds in a row have got it nowhere.

Each round is judged once, as it ends, and only the count is kept. So the cost does not grow with the rounds.
"""

from collections import Counter

from graphx.core.engine.engine import Engine
from graphx.core.engine.params import params_of, whole_number
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope, history
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.blocks import LoopState
from graphx.core.kinds.deciding import ApprovalState


def begin_round(loop: Instance) -> None:
    if "patience" in loop.node.params:
        LoopState.of(loop).tree = loop.scope.site.latest


def runs_out(engine: Engine, loop: Instance, scope: Scope) -> bool:
    """Count a round that has just ended without passing, and say whether it is the last."""
    if "patience" not in loop.node.params:
        return False
    state, ran = LoopState.of(loop), [each for each in history(scope.instances.values()) if each.started_at]
    if _has_edits(ran) or any(each.state.made_progress for each in ran):
        state.idle_rounds = 0
    elif _has_news(engine, loop, ran):
        state.idle_rounds = 0
        # A rerun knows a round only by the nodes that it keeps, and must judge it the same way.
        for each in ran:
            each.state.made_progress = True
    else:
        state.idle_rounds += 1
    state.stalled = state.idle_rounds >= whole_number(params_of(loop)["patience"], "patience", 1)
    return state.stalled


def reason(loop: Instance) -> str:
    count = LoopState.of(loop).idle_rounds
    rounds = "a round" if count == 1 else f"{count} rounds in a row"
    return f"out of patience: {rounds} changed no file and did not pass"


def _has_edits(ran: list[Instance]) -> bool:
    """In any workspace. A commit leaves the tree as it is, and so does an edit that a later one takes back."""
    edits = [each.state.edit for each in ran if each.state.edit]
    return Counter((each.root, each.before) for each in edits) != Counter(
        (each.root, each.after) for each in edits
    )


def _has_news(engine: Engine, loop: Instance, ran: list[Instance]) -> bool:
    """Whether someone else changed the files or a person spoke, so that the next round may go otherwise."""
    site = loop.scope.site
    return site.latest != (LoopState.of(loop).tree or site.base) or any(
        _heard_a_person(each) or each.path in engine.run.state.refreshed for each in ran
    )


def _heard_a_person(instance: Instance) -> bool:
    state = instance.state
    if isinstance(state, ApprovalState):
        return instance.status == "succeeded" and not state.timed_out
    said = state.said if isinstance(state, AgentState) else ()
    return state.choice is not None or any(not each.timed_out for each in said)
