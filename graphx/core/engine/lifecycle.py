"""How instances come to be and how they end. Ending one puts whatever it held up on the agenda."""

from collections.abc import Iterable
from functools import partial

from graphx.core.engine.calls import forget_answers
from graphx.core.engine.records import Children, Edit, Instance, Need
from graphx.core.engine.scope import Links, Scope, is_fatal, outwards
from graphx.core.engine.state import RunState
from graphx.core.ir import Node
from graphx.core.kinds import KINDS
from graphx.core.kinds.blocks import BlockMemo, SubWorkflowMemo
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.statuses import AttentionKind, NodeStatus
from graphx.protocol.values import Failure, JsonObject


def children_of(block: Instance) -> Children:
    if block.children is None:
        block.children = Children()
    return block.children


def links_of(state: RunState, block: Instance) -> Links:
    body = block.node.body
    assert body
    if id(body) not in state.links:
        state.links[id(body)] = Links(body)
    return state.links[id(body)]


def open_scope(state: RunState, block: Instance, only: str | None = None) -> Scope:
    """Open a block's next scope, with its whole body or `only` one node. Stored instances are reused."""
    scope = _add_scope(state, block)
    memo = BlockMemo.of(block)
    memo.scopes = max(memo.scopes, scope.index + 1)
    # A rerun may have stored the results that it keeps before it reached them.
    (_recall if state.run.memo.rerun_of or not block.path else _fill)(state, scope, only)
    return scope


def _add_scope(state: RunState, block: Instance) -> Scope:
    scopes, outer = children_of(block).scopes, None if block.kind == "workflow" else block.scope
    site = checkout_of(block) or (block.scope.site if block.path else state.run.memo.site)
    scopes.append(Scope(block, outer, links_of(state, block), site, len(scopes)))
    return scopes[-1]


def _recall(state: RunState, scope: Scope, only: str | None = None) -> None:
    state.records.recall(_prefix(scope.block, scope.index))
    _fill(state, scope, only)


def _fill(state: RunState, scope: Scope, only: str | None) -> None:
    records, links, prefix = state.records, scope.links, _prefix(scope.block, scope.index)
    instances = scope.instances
    nodes: Iterable[Node] = (links.nodes[only],) if only else links.nodes.values()
    for node in nodes:
        instance = records.instances.get(prefix + node.id)
        if instance is None:
            instance = Instance(prefix + node.id, node.kind, KINDS[node.kind].memo(), node=node, scope=scope)
            records.add_instance(instance)
        else:
            instance.node, instance.scope = node, scope
        instances[node.id] = instance
    for name, instance in instances.items():
        if instance.ended:
            scope.failed |= is_fatal(instance)
        elif instance.kind != "terminal":
            scope.unfinished += 1
            for dependent in links.dependents.get(name, ()):
                instances[dependent].unmet += 1
    children_of(scope.block).unfinished += scope.unfinished > 0
    for instance in instances.values():
        if instance.node.body:
            _reopen(state, instance)


def _prefix(block: Instance, index: int) -> str:
    if (first := KINDS[block.kind].first_number) is None:
        return block.path and f"{block.path}/"
    return f"{block.path}[{first + index}]/"


def _reopen(state: RunState, block: Instance) -> None:
    """Rebuild the scopes that a stored block had opened. Each is read when it is first looked at."""
    assert block.node.body
    if site := checkout_of(block):
        state.worktrees[site.place.root] = block
    if not (opened := BlockMemo.of(block).scopes):
        return
    if (step := block.node.body.start) is None:
        for _ in range(opened):
            scope = _add_scope(state, block)
            scope.read = partial(_recall, state, scope)
        return
    # A machine's state is the sum of all its steps.
    state.records.recall(f"{block.path}[", nested=True)
    for _ in range(opened):
        assert step
        scope = _add_scope(state, block)
        _fill(state, scope, step)
        instance = scope.instances[step]
        if instance.ended:
            children_of(block).latest[step] = instance
        step = instance.memo.route


def reach(state: RunState, path: str) -> Instance | None:
    """The instance at a path, with the scopes around it read. None if the run has not opened its scope."""
    scope, (*blocks, name) = children_of(state.root).scopes[0], path.split("/")
    for part in blocks:
        node, _, number = part.partition("[")
        block = scope.instances[node]
        index = int(number[:-1]) - (KINDS[block.kind].first_number or 0) if number else 0
        if block.children is None or index >= len(block.children.scopes):
            return None
        scope = block.children.scopes[index]
    return scope.instances[name]


def look_at_all(state: RunState, scope: Scope) -> None:
    """Put a scope's ready and unfinished instances on the agenda, blocks ahead of what is in them."""
    for instance in scope.instances.values():
        if instance.ended or instance.unmet or (instance.kind == "terminal" and instance.status == "pending"):
            continue
        state.schedule.agenda.append(instance)
        for inner in instance.children.scopes if instance.children else ():
            if not inner.read:
                look_at_all(state, inner)


def succeed(state: RunState, instance: Instance, value: JsonObject, passed: bool = True) -> None:
    instance.value, instance.passed, instance.error = value, passed, None
    end(state, instance, "succeeded", None if passed else "did not pass")


def fail(state: RunState, instance: Instance, error: Failure, value: JsonObject | None = None) -> None:
    instance.value, instance.passed, instance.error = value, False, error
    end(state, instance, "failed", error.message)


def skip(state: RunState, instance: Instance, reason: str, *, switched_off: bool = False) -> None:
    instance.memo.switched_off = switched_off
    end(state, instance, "skipped", f"{'switched off' if switched_off else 'stopped'}: {reason}")


def hold_up(
    state: RunState, instance: Instance, kind: AttentionKind, why: str, attempt: str | None = None
) -> None:
    """Leave a node to a person, who can mend the cause and resume."""
    state.release(instance)
    state.move(instance, "blocked", why)
    state.records.set_need(instance, Need(kind, f"{instance.path} is blocked: {why}", attempt=attempt))


def go_again(state: RunState, instance: Instance) -> None:
    """Have a running node ask for its leases and look at the files once more."""
    instance.seen = None
    state.schedule.executing.discard(instance)
    state.schedule.agenda.append(instance)


def end(state: RunState, instance: Instance, status: NodeStatus, reason: str | None = None) -> None:
    state.records.move(instance, status, reason)
    pass_on(state, instance)


def pass_on(state: RunState, instance: Instance) -> None:
    """For an instance that has just ended: free what it held, and look at what waited for it."""
    state.schedule.leave_line(instance)
    state.schedule.note_move(instance)
    forget_answers(state, instance.path)
    if not instance.path:
        return
    scope = instance.scope
    if state.leases.rows:
        _release_settled(state, instance)
    if instance.kind == "terminal":
        state.schedule.agenda.append(scope.block)
        return
    if not scope.failed and is_fatal(instance):
        scope.failed = True
        state.schedule.agenda.extend(
            each for each in scope.instances.values() if each.status in ("queued", "waiting")
        )
    for name in scope.links.dependents.get(instance.node.id, ()):
        dependent = scope.instances[name]
        dependent.unmet -= 1
        if not dependent.unmet:
            state.schedule.agenda.append(dependent)
    scope.unfinished -= 1
    if not scope.unfinished:
        children_of(scope.block).unfinished -= 1
        state.schedule.agenda.append(scope.block)


def settled_by(state: RunState, verifier: Instance) -> Instance | None:
    """The mutation whose lease this verifier is to run under, if it still holds one."""
    if verifier.kind != "verifier" or not verifier.node.target:
        return None
    target = verifier.scope.find(verifier.node.target)
    return target if target and target.passed and state.leases.of(target.path) else None


def _release_settled(state: RunState, ended: Instance) -> None:
    """A lease ends with its node, unless the node succeeded and a verifier has yet to settle it."""
    scope = ended.scope
    if scope.block.kind == "machine":
        # The verifier is the next step. The machine gives up the lease if there is none.
        if not (ended.passed and ended.node.id in scope.links.settlers):
            state.release(ended)
        if target := settled_by(state, ended):
            state.release(target)
        return
    for holder in (ended, settled_by(state, ended)):
        if holder:
            settlers = scope.links.settlers.get(holder.node.id, ())
            if not holder.passed or all(scope.instances[name].ended for name in settlers):
                state.release(holder)


def note_edit(state: RunState, instance: Instance, edit: Edit) -> None:
    """Tell the sub-workflows and the workspaces around a node of its edit."""
    instance.memo.edit = edit
    for each in outwards(instance):
        site, memo = each.scope.site, each.memo
        if isinstance(memo, SubWorkflowMemo) and site.place.root == edit.root and not memo.base:
            memo.base = edit.before
        if instance.has_edited:
            site.edited_at = max(site.edited_at, edit.at)
            if KINDS[instance.kind].is_agent:
                site.agent_edited_at = max(site.agent_edited_at, edit.at)
