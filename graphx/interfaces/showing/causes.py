"""Why a run failed: the node to look at first, and a sentence about it."""

from collections.abc import Iterable, Sequence

from graphx.core.expressions.spell import spell
from graphx.core.expressions.tree import references
from graphx.core.kinds import KINDS
from graphx.interfaces.showing.picture import remark_on
from graphx.interfaces.showing.snapshot import Branch, Snapshot, flattened
from graphx.interfaces.showing.text import one_line
from graphx.protocol.evidence import Evidence
from graphx.protocol.values import Record

_SENTENCE_CHARACTERS = 240


class Cause(Record, frozen=True):
    path: str | None
    sentence: str


def cause_of(snapshot: Snapshot, evidence: Sequence[Evidence]) -> Cause:
    report, found = snapshot.report, _among(snapshot.branches)
    if found is None or found.report is None or found.node is None:
        return Cause(None, one_line(report.error.message if report.error else "", _SENTENCE_CHARACTERS))
    if (error := found.report.error) and error.code == "stale_evidence":
        # The step only found out. The check that now says no has the log.
        noes = {each.path for each, _ in flattened(snapshot.branches) if each.state == "unpassed"}
        named = [
            each.path
            for each in evidence
            if each.path in noes
            and each.verdict == "failed"
            and (found.started_at or "") <= each.at <= (found.ended_at or "")
        ]
        return Cause(named[-1] if named else found.path, one_line(error.message, _SENTENCE_CHARACTERS))
    if error:
        return Cause(found.path, one_line(f"{found.path} failed: {error.message}", _SENTENCE_CHARACTERS))
    if found.node.outcome:
        when = f", as {one_line(spell(found.node.when), 120)}" if found.node.when else ""
        return Cause(found.path, f"it reached {found.path}{when}")
    remark = remark_on(found)
    if found.node.kind == "approval":
        return Cause(found.path, f"{found.path} was {remark}")
    return Cause(
        found.path, f"{found.path} did not pass" + (f": {remark}" * (remark not in ("", "did not pass")))
    )


def _among(siblings: list[Branch]) -> Branch | None:
    """A failure that stopped the others, or else what led to the failure terminal, or else a check's no."""
    bad = [each for each in siblings if _is_bad(each)]
    terminal = next((each for each in bad if each.node and each.node.outcome and not _has_error(each)), None)
    fatal = [each for each in bad if _has_error(each) and not _may_fail(each)]
    if fatal:
        return _within(min(fatal, key=lambda each: each.ended_at or ""))
    when = terminal and terminal.node and terminal.node.when
    read = {path[0] for path in references(when)} if when else set[str]()
    # A failure that was allowed is a cause only if the terminal asks about it.
    siblings = [each for each in siblings if not _has_error(each) or (each.node and each.node.id in read)]
    if terminal and terminal.node and terminal.node.waits:
        return _within(_led_to(terminal, siblings) or terminal)
    found = _latest(each for each in siblings if _is_bad(each) and each is not terminal) or terminal
    return found and _within(found)


def _led_to(terminal: Branch, siblings: list[Branch]) -> Branch | None:
    """The nearest node that it waits for and that did not pass. A skipped one leads further back."""
    unseen, front = {each.node.id: each for each in siblings if each.node}, [terminal]
    while front:
        names = {wait.path[0] for each in front if each.node for wait in each.node.waits}
        near = [unseen.pop(name) for name in sorted(names) if name in unseen]
        if found := _latest(filter(_is_bad, near)):
            return found
        front = [each for each in near if each.state == "skipped"]
    return None


def _within(block: Branch) -> Branch:
    kind = block.node and KINDS[block.node.kind]
    if not (kind and block.children):
        return block
    if kind.first_number is None:
        return _among(block.children) or block
    scopes = [each for each in (block.children[-1:] if kind.repeats else block.children) if _is_bad(each)]
    worst = min(scopes, key=lambda each: each.state != "failed", default=None)
    inner = worst and _among(worst.children if worst.node is None else [worst])
    # A block's own error, such as a limit of steps, says more than a check's no within it.
    return inner if inner and (_has_error(inner) or not _has_error(block)) else block


def _latest(found: Iterable[Branch]) -> Branch | None:
    return max(found, key=lambda each: each.ended_at or "", default=None)


def _is_bad(branch: Branch) -> bool:
    return branch.state in ("failed", "unpassed")


def _has_error(branch: Branch) -> bool:
    return bool(branch.report and branch.report.error)


def _may_fail(branch: Branch) -> bool:
    return bool(branch.node and branch.node.continues_on_failure)
