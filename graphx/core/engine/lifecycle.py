"""How instances come to be and how they end. Ending one puts whatever it held up on the agenda."""

from collections.abc import Iterable

from graphx.core.engine.records import Children, Instance, InstanceMemo, Need
from graphx.core.engine.scope import Links, Scope, is_fatal
from graphx.core.engine.state import RunState
from graphx.core.ir import Node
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
    children, links = children_of(block), links_of(state, block)
    site = block.memo.site or (block.scope.site if block.path else state.run.memo.site)
    scope = Scope(block, None if block.kind == "workflow" else block.scope, links, site, len(children.scopes))
    prefix = _prefix(block, scope.index)
    children.scopes.append(scope)
    if len(children.scopes) > block.memo.scopes:
        block.memo.scopes = len(children.scopes)
        state.touch(block)

    nodes: Iterable[Node] = (links.nodes[only],) if only else links.nodes.values()
    for node in nodes:
        instance = state.instances.get(prefix + node.id)
        if instance is None:
            instance = state.instances[prefix + node.id] = Instance(prefix + node.id, node.kind, InstanceMemo())
            state.touch(instance)
        instance.node, instance.scope = node, scope
        scope.instances[node.id] = instance
    state.opened += len(scope.instances)
    for name, instance in scope.instances.items():
        if instance.ended:
            scope.failed |= is_fatal(instance)
        elif instance.kind != "terminal":
            scope.unfinished += 1
            for dependent in links.dependents.get(name, ()):
                scope.instances[dependent].unmet += 1
    children.unfinished += scope.unfinished > 0
    for instance in scope.instances.values():
        if instance.memo.scopes or instance.memo.site:
            _reopen(state, instance)
    return scope


def _prefix(block: Instance, index: int) -> str:
    if block.kind in ("workflow", "worktree"):
        return block.path and f"{block.path}/"
    return f"{block.path}[{index if block.kind == 'map' else index + 1}]/"


def _reopen(state: RunState, block: Instance) -> None:
    """Rebuild the scopes that a stored block had opened."""
    assert block.node.body
    if block.memo.site:
        state.worktrees[block.memo.site.place.root] = block
    step = block.node.body.start
    for _ in range(block.memo.scopes):
        scope = open_scope(state, block, step)
        if step:
            instance = scope.instances[step]
            if instance.ended:
                children_of(block).latest[step] = instance
            step = instance.memo.route


def schedule(state: RunState, scope: Scope) -> None:
    """Put a scope's ready and unfinished instances on the agenda, blocks ahead of what is in them."""
    for instance in scope.instances.values():
        if instance.ended or instance.unmet or (instance.kind == "terminal" and instance.status == "pending"):
            continue
        state.agenda.append(instance)
        for inner in instance.children.scopes if instance.children else ():
            schedule(state, inner)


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
    state.set_need(instance, Need(kind, f"{instance.path} is blocked: {why}", attempt=attempt))


def go_again(state: RunState, instance: Instance) -> None:
    """Have a running node ask for its leases and look at the files once more."""
    instance.seen = None
    state.executing.discard(instance)
    state.touch(instance)
    state.agenda.append(instance)


def end(state: RunState, instance: Instance, status: NodeStatus, reason: str | None = None) -> None:
    leave_queue(state, instance)
    state.move(instance, status, reason)
    instance.ended_at = state.stamp
    if not instance.path:
        return
    if status != "skipped":
        instance.reason = None
    scope = instance.scope
    if state.leased:
        _release_settled(state, instance)
    if instance.kind == "terminal":
        state.agenda.append(scope.block)
        return
    if not scope.failed and is_fatal(instance):
        scope.failed = True
        state.agenda.extend(each for each in scope.instances.values() if each.status in ("queued", "waiting"))
    for name in scope.links.dependents.get(instance.node.id, ()):
        dependent = scope.instances[name]
        dependent.unmet -= 1
        if not dependent.unmet:
            state.agenda.append(dependent)
    scope.unfinished -= 1
    if not scope.unfinished:
        children_of(scope.block).unfinished -= 1
        state.agenda.append(scope.block)


def leave_queue(state: RunState, instance: Instance) -> None:
    key = state.queued.pop(instance, None)
    if key is not None:
        del state.queues[key][instance]
        if not state.queues[key]:
            del state.queues[key]


def settled_by(state: RunState, verifier: Instance) -> Instance | None:
    """The mutation whose lease this verifier is to run under, if it still holds one."""
    if verifier.kind != "verifier" or not verifier.node.target:
        return None
    target = verifier.scope.find(verifier.node.target)
    return target if target and target.passed and target.path in state.leased else None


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
