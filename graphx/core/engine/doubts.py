"""A pass in a worktree is in doubt if the user's differing code was read meanwhile, as nobody knows by whom.

The verifier then runs with that code hidden from it alone, and a pass there counts. If it does not pass there,
the cause may be the hiding itself, which also rules out `sudo`. So it gets one more plain try, which counts if
nobody reads. Where nothing can be hidden, the second try is that plain one.
"""

from graphx.core.engine import checks
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import go_again, hold_up
from graphx.core.engine.notes import Doubt
from graphx.core.engine.records import Attempt
from graphx.core.kinds.base import Result
from graphx.protocol.reads import CheckoutReads, Hiding
from graphx.protocol.values import Failure
from graphx.protocol.workspace import describe_paths

_FIX = (
    "make the path to the project relative, in its script, its config or a linked package, and resume. "
    "If the reader was somebody else, resume while nobody uses those files, or accept"
)


def _doubt_about(engine: Engine, attempt: Attempt) -> Doubt | None:
    doubt = engine.records.instances[attempt.owner].state.doubt
    return doubt if doubt and doubt.check == attempt.path else None


def hiding_for(engine: Engine, attempt: Attempt) -> Hiding:
    doubt = _doubt_about(engine, attempt)
    return doubt.hiding if doubt else "nothing"


def puts_off(engine: Engine, attempt: Attempt, result: Result, reads: CheckoutReads | None) -> bool:
    """Whether a verifier's result does not count. If so, it runs again or waits for a person."""
    owner, earlier = engine.records.instances[attempt.owner], _doubt_about(engine, attempt)
    if earlier:
        owner.state.doubt = None
    passed = result.passed and not result.failure
    if not reads or not (doubt := _next_doubt(attempt.path, earlier, passed, reads)):
        return False
    attempt.error = Failure("lost", f"its result is in doubt: {doubt.finding}")
    engine.move_attempt(attempt, "lost", attempt.error.message)
    if not earlier or reads.was_hidden or engine.run.state.cancelling:
        owner.state.doubt = doubt
        go_again(engine, owner)
        return True
    assert attempt.before
    staged = checks.staged_for(engine, attempt)
    owner.state.unproven = (attempt.path, attempt.workspace, staged.tree if staged else attempt.before.tree)
    cause = f"{attempt.path} may have tested your checkout and not the worktree"
    owner.error = Failure("points_outside", f"{cause}: {earlier.finding}. Then {doubt.finding}; {_FIX}")
    hold_up(engine, owner, "no_verdict", f"points_outside: {owner.error.message}", attempt.id)
    return True


def _next_doubt(check: str, earlier: Doubt | None, passed: bool, reads: CheckoutReads) -> Doubt | None:
    if not (earlier and reads.was_hidden):
        if not passed or not (reads.paths or reads.unknown):
            return None
        seen = f"somebody read {describe_paths(reads.paths)}, where the worktree differs"
        unseen = f"reads of your checkout could not be seen ({reads.unknown})"
        return Doubt(check, "files", f"it passed while {seen if reads.paths else unseen}")
    if not passed:
        return Doubt(check, "nothing", "it did not pass with your differing code hidden from it")
    if reads.refused:
        return Doubt(
            check, "nothing", f"it tried to read {describe_paths(reads.refused)} while that was hidden"
        )
    # Names are hidden last, since a check that can list nothing may pass for that reason alone.
    if earlier.hiding == "files" and (reads.unknown or any(path.endswith("/") for path in reads.paths)):
        return Doubt(check, "names", "it may have listed a folder of your checkout that lacks new files")
    return None
