"""Finding in a Codex thread the turn whose prompt a host may have sent, or proving that there is none."""

import time

from graphx.adapters.host.codex.connection import Server
from graphx.adapters.host.codex.thread import CodexTurn, Thread
from graphx.protocol.clock import awake
from graphx.protocol.execution import Lost, NeverStarted
from graphx.protocol.values import Record, Usage

_PAUSE = 0.25
_PROOF_SECONDS = 10


class PromptClaim(Record, frozen=True):
    """The first line of a turn's claim."""

    server: Server
    # What the thread had before this turn, by earlier turns or by the thread that it was forked from.
    turns: int
    spent: Usage
    sub_agents: dict[str, Usage] = {}


def locate(
    thread: Thread, claim: PromptClaim | None, message: str, turn_id: str | None, mark: str
) -> CodexTurn | Lost | NeverStarted | None:
    """The turn; or, if the thread does not have it, what that means."""
    deadline = awake.now() + _PROOF_SECONDS
    reloaded = False
    while True:
        turn = _match(thread, claim, message, turn_id)
        if turn and (turn.running or turn.finished or reloaded):
            return turn
        if claim is None or claim.server.is_dead:
            return turn or Lost("Codex's app-server ended before it had stored anything of the turn")
        if not thread.live:
            return None
        if reloaded:
            return NeverStarted()
        if awake.now() > deadline:
            return turn or Lost("Codex shows no sign of the turn, but may have received its prompt")
        # A turn that is just beginning shows itself in this time, and is then left alone.
        time.sleep(_PAUSE)
        thread.resume()
        turn = _match(thread, claim, message, turn_id)
        if not (turn and (turn.running or turn.finished)):
            reloaded = thread.reload(mark)


def _match(thread: Thread, claim: PromptClaim | None, message: str, turn_id: str | None) -> CodexTurn | None:
    if turn_id:
        return thread.turns.get(turn_id)
    turns = list(thread.turns.values())[claim.turns if claim else 0 :]
    ours = [turn for turn in turns if message in turn.message_ids]
    # A turn gets its message a moment after it begins.
    return next(iter(ours or [turn for turn in turns if claim and not turn.message_ids]), None)
