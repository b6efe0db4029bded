"""The table of when a node runs."""

from typing import Literal

from graphx.core.engine.params import condition, params_of
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import follow
from graphx.core.expressions.evaluate import NoValue
from graphx.core.expressions.tree import references
from graphx.core.ir import WaitMode
from graphx.protocol.values import Record

type Ending = Literal["passed", "did not pass", "was switched off", "was stopped"]
type Effect = Literal["runs", "off", "stopped", "if it has a value"]

TABLE: dict[WaitMode, dict[Ending, Effect]] = {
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


def _ending(target: Instance | None, unreached: tuple[str, ...]) -> Ending:
    if target is None:
        return "was switched off"
    if target.passed is None:
        return "was switched off" if target.memo.switched_off else "was stopped"
    if unreached:
        return "was switched off" if target.passed else "was stopped"
    return "passed" if target.passed else "did not pass"
