"""Whether a node runs or is skipped, and what follows when a check is skipped.

`TABLE` says how each kind of wait takes each ending of the node waited for. A check that is switched off by its
own `when` was left out on purpose. One that is switched off because of what it needs may not have been, so the
work that it was there to guard does not pass.
"""

from collections.abc import Collection, Iterable
from typing import Literal

from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import skip
from graphx.core.engine.params import condition, params_of
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope, follow, history, outwards, within
from graphx.core.engine.upstream import all_before, earlier_scopes, upstream
from graphx.core.expressions.evaluate import NoValue
from graphx.core.expressions.tree import references
from graphx.core.ir import Node, WaitMode, walk
from graphx.core.kinds import KINDS
from graphx.protocol.evidence import Evidence
from graphx.protocol.keys import Kind
from graphx.protocol.project import SET_UP
from graphx.protocol.values import Record

_CHECKS: list[Kind] = [name for name, kind in KINDS.items() if kind.is_check]
_FIX = "name what it waits for in `after`, or give it a `when` of its own"


type HowItEnded = Literal["passed", "did not pass", "was switched off", "was stopped"]
type Effect = Literal["runs", "off", "stopped", "if it has a value"]


TABLE: dict[WaitMode, dict[HowItEnded, Effect]] = {
    "needs": {"passed": "runs", "did not pass": "stopped", "was switched off": "off", "was stopped": "stopped"},
    "after": {
        "passed": "runs",
        "did not pass": "stopped",
        "was switched off": "runs",
        "was stopped": "stopped",
    },
    "always": {"passed": "runs", "did not pass": "runs", "was switched off": "runs", "was stopped": "runs"},
    "read": {
        "passed": "runs",
        "did not pass": "if it has a value",
        "was switched off": "off",
        "was stopped": "stopped",
    },
}


class Skip(Record, frozen=True):
    reason: str
    switched_off: bool = False
    by_other: bool = False


def runs_always(instance: Instance) -> bool:
    return any(wait.mode == "always" for wait in instance.node.waits)


def reason_to_skip(instance: Instance) -> Skip | None:
    """Whether a node is skipped, now that all it waits for has ended."""
    node = instance.node
    off: Skip | None = None
    any_ran = False
    for wait in node.waits:
        if wait.mode == "order":
            if wait.path == (SET_UP,) and not instance.scope.instances[SET_UP].passed:
                return Skip("the set-up did not pass")
            continue
        target, unreached = follow(instance.scope, wait.path)
        ending = _ending(target, unreached)
        any_ran |= ending in ("passed", "did not pass") or wait.mode == "always"
        effect = TABLE[wait.mode][ending]
        if effect == "if it has a value":
            assert target
            settles = wait.path == (node.target,)
            has_value = wait.field in (target.value or ()) if wait.field else not settles
            effect = "runs" if has_value else "stopped"
        if effect == "stopped":
            return Skip(f"{'.'.join(wait.path)} {ending}")
        if effect == "off":
            off = off or Skip(f"{'.'.join(wait.path)} {ending}", switched_off=True, by_other=True)
    if off:
        return off
    waits = [wait for wait in node.waits if wait.mode != "order"]
    if waits and not any_ran and _needs_one_of(instance, {wait.path[0] for wait in waits}):
        return Skip("all that it waits for was switched off", switched_off=True, by_other=True)
    if _is_off(instance):
        return Skip("its `when` is false", switched_off=True)
    return None


def _is_off(instance: Instance) -> bool:
    when = instance.node.when
    return when is not None and not condition(when, instance.scope, "when")


def _needs_one_of(instance: Instance, branches: set[str]) -> bool:
    """With none of them, it would have nothing to ship, to call a success, or to read."""
    if instance.node.outcome == "success" or instance.node.side_effect == "external":
        return True
    try:
        if not _is_off(instance):
            params_of(instance)
    except NoValue as lack:
        return any(path[0] in branches for path in references(lack.expr))
    return False


def _ending(target: Instance | None, unreached: tuple[str, ...]) -> HowItEnded:
    if target is None:
        return "was switched off"
    if target.passed is None:
        return "was switched off" if target.state.switched_off else "was stopped"
    if unreached:
        return "was switched off" if target.passed else "was stopped"
    return "passed" if target.passed else "did not pass"


def pass_over(engine: Engine, instance: Instance, verdict: Skip) -> None:
    """Skip a node. A check that is switched off, or a block with one in it, goes on record."""
    instance.state.off_by_other = verdict.by_other
    engine.run.state.has_lost_checks |= verdict.by_other
    if verdict.switched_off and _holds(instance.node, _CHECKS):
        root = instance.scope.site.place.root
        engine.records.add_evidence(
            Evidence(instance.path, instance.kind, "off", root, None, engine.records.stamp, note=verdict.reason)
        )
    skip(engine, instance, verdict.reason, switched_off=verdict.switched_off)


def unguarded_scope(engine: Engine, scope: Scope) -> str | None:
    """Why a finished round, item or worktree does not pass, though nothing in it said no."""
    if not (engine.checks.any and engine.run.state.has_lost_checks):
        return None
    instances = list(within(scope.instances.values()))
    if not any(each.state.off_by_other for each in instances):
        return None
    if why := _unchecked(instances) or _unchecked_in_earlier_rounds(scope, instances):
        return why
    before = all_before(instances[0], upstream([scope.block]))
    return _unapproved([*instances, *before], instances) if _has_acted(instances) else None


def unguarded_step(engine: Engine, step: Instance) -> str | None:
    """Why a merge, an external node or a success terminal must not go ahead."""
    if not (engine.checks.any and engine.run.state.has_lost_checks):
        return None
    before = upstream([step])
    if step.kind != "terminal":
        return _unchecked(before) or _unapproved(all_before(step, before), before)
    # An outcome speaks for its whole workflow. Where that did nothing, there was nothing to approve.
    everything = list(within(step.scope.instances.values()))
    return _unchecked(everything) or (
        _unapproved(all_before(step, before), before) if _has_acted(everything) else None
    )


def _holds(node: Node, kinds: Collection[Kind]) -> bool:
    return node.kind in kinds or (node.body is not None and any(each.kind in kinds for each in walk(node.body)))


def _lost(instances: Iterable[Instance], kind: Kind) -> list[Instance]:
    return [
        each
        for each in instances
        if each.state.off_by_other and _holds(each.node, (kind,)) and not _is_abandoned(each)
    ]


def _is_abandoned(instance: Instance) -> bool:
    """In a worktree that did not pass, which nothing can merge."""
    return any(each.kind == "worktree" and each.passed is False for each in outwards(instance))


def _verdicts(instances: Iterable[Instance]) -> list[Instance]:
    return [each for each in instances if each.kind == "verifier" and each.passed is not None]


def _has_edited(instance: Instance) -> bool:
    return KINDS[instance.kind].runs_work and instance.has_edited and not _is_abandoned(instance)


def _has_acted(instances: Iterable[Instance]) -> bool:
    return any(
        each.node.side_effect != "none" and each.passed is not None and not each.is_set_up for each in instances
    )


def _unchecked(instances: list[Instance]) -> str | None:
    lost = _lost(instances, "verifier")
    if not lost:
        return None
    exposed = set(upstream(lost)).difference(upstream(_verdicts(instances)))
    for each in instances:
        if each in exposed and (editor := next(filter(_has_edited, _with_unchecked_past(each)), None)):
            return _explain(editor, next(one for one in lost if each in upstream([one])))
    return None


def _with_unchecked_past(instance: Instance) -> Iterable[Instance]:
    """A loop or a machine that ended with no verdict answers for its earlier rounds too."""
    has_past = earlier_scopes(instance) and not _verdicts(within([instance]))
    return history([instance]) if has_past else [instance]


def _unchecked_in_earlier_rounds(scope: Scope, instances: list[Instance]) -> str | None:
    """A round with no verifier does not clear the edits that the rounds before it left unchecked or failing."""
    lost = _lost(instances, "verifier")
    if scope.block.kind != "loop" or not lost or _verdicts(instances):
        return None
    assert scope.block.children
    for earlier in reversed(scope.block.children.scopes[: scope.index]):
        verdicts = _verdicts(within(earlier.instances.values()))
        if verdicts and all(each.passed for each in verdicts):
            return None
        if editor := next(filter(_has_edited, history(earlier.instances.values())), None):
            return _explain(editor, lost[0])
    return None


def _explain(editor: Instance, lost: Instance) -> str:
    return f"{editor.path} changed files, and nothing checked them, as {lost.path} was {lost.reason}; {_FIX}"


def _unapproved(given_among: list[Instance], lost_among: list[Instance]) -> str | None:
    lost = _lost(lost_among, "approval")
    if not lost or any(each.kind == "approval" and each.passed for each in given_among):
        return None
    return f"nobody approved this, as {lost[0].path} was {lost[0].reason}; {_FIX}"
