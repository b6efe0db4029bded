"""How instances come to be and how they end. Ending one puts whatever it held up on the agenda."""

from collections.abc import Iterable
from functools import partial

from graphx.core.engine.budgets import close_allowance
from graphx.core.engine.calls import forget_answers
from graphx.core.engine.engine import Engine
from graphx.core.engine.notes import AttentionRequest, Edit
from graphx.core.engine.records import Children, Instance
from graphx.core.engine.scope import Links, Scope, is_fatal, last_checkpoint, outwards, step_in
from graphx.core.engine.sparse import SparseList
from graphx.core.ir import Node
from graphx.core.kinds import BLOCKS, KINDS
from graphx.core.kinds.blocks import BlockState, SubWorkflowState
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.statuses import AttentionKind, NodeStatus
from graphx.protocol.values import Failure, JsonObject


def children_of(block: Instance) -> Children:
    if block.children is None:
        block.children = Children(BLOCKS[block.kind], SparseList())
    return block.children


def links_of(engine: Engine, block: Instance) -> Links:
    body = block.node.body
    assert body
    if id(body) not in engine.links:
        engine.links[id(body)] = Links(body)
    return engine.links[id(body)]


def open_scope(engine: Engine, block: Instance, only: str | None = None) -> Scope:
    """Open a block's next scope, with its whole body or `only` one node. Stored instances are reused."""
    scopes = _scopes_of(engine, block)
    scopes.append(scope := _new_scope(engine, block, len(scopes)))
    state = BlockState.of(block)
    state.scopes = max(state.scopes, scope.index + 1)
    # A rerun may have stored the results that it keeps before it reached them.
    (_recall if engine.run.state.rerun_of or not block.path else _fill)(engine, scope, only)
    return scope


def _scopes_of(engine: Engine, block: Instance) -> SparseList[Scope]:
    if not (scopes := children_of(block).scopes):
        scopes.make = partial(_stored_scope, engine, block)
    return scopes


def _stored_scope(engine: Engine, block: Instance, index: int) -> Scope:
    """Its instances are read when they are first looked at."""
    scope = _new_scope(engine, block, index)
    scope.read = partial(_recall_step if block.kind == "machine" else _recall, engine, scope)
    return scope


def _new_scope(engine: Engine, block: Instance, index: int) -> Scope:
    outer = None if block.kind == "workflow" else block.scope
    site = checkout_of(block) or (block.scope.site if block.path else engine.run.state.site)
    return Scope(block, outer, links_of(engine, block), site, index, engine.revive)


def _recall(engine: Engine, scope: Scope, only: str | None = None) -> None:
    engine.records.recall(_prefix(scope.block, scope.index))
    _fill(engine, scope, only)


def _fill(engine: Engine, scope: Scope, only: str | None) -> None:
    records, links, prefix = engine.records, scope.links, _prefix(scope.block, scope.index)
    instances = scope.instances
    nodes: Iterable[Node] = (links.nodes[only],) if only else links.nodes.values()
    for node in nodes:
        instance = records.instances.get(prefix + node.id)
        if instance is None:
            instance = Instance(prefix + node.id, node.kind, KINDS[node.kind].state(), node=node, scope=scope)
            records.add_instance(instance)
        else:
            instance.node, instance.scope = node, scope
        instances[node.id] = instance
    for name, instance in instances.items():
        if instance.ended:
            scope.failed |= is_fatal(instance)
        elif not instance.node.is_final:
            scope.unfinished += 1
            for dependent in links.dependents.get(name, ()):
                instances[dependent].unmet += 1
    children_of(scope.block).unfinished += scope.unfinished > 0
    for instance in instances.values():
        if instance.node.body:
            _reopen(engine, instance)


def _prefix(block: Instance, index: int) -> str:
    if (first := KINDS[block.kind].first_number) is None:
        return block.path and f"{block.path}/"
    return f"{block.path}[{first + index}]/"


def _reopen(engine: Engine, block: Instance) -> None:
    """Give a stored block the scopes that it had opened."""
    if site := checkout_of(block):
        engine.worktrees[site.place.root] = block
    if not (opened := BlockState.of(block).scopes):
        return
    _scopes_of(engine, block).size = opened
    if block.kind == "machine":
        _find_latest_steps(children_of(block))


def _recall_step(engine: Engine, scope: Scope) -> None:
    block, prefix = scope.block, _prefix(scope.block, scope.index)
    assert block.node.body
    engine.records.recall(prefix)
    stored = [name for name in scope.links.nodes if prefix + name in engine.records.instances]
    if len(stored) == 1:
        name = stored[0]
    else:
        # A rerun may have stored a result there that it then went past.
        scopes = children_of(block).scopes
        name = step_in(scopes[scope.index - 1]).state.route if scope.index else block.node.body.start
        assert name
    _fill(engine, scope, name)


def _find_latest_steps(children: Children) -> None:
    scopes = children.scopes
    since, checkpoint = last_checkpoint(scopes, len(scopes) - 1)
    for index in (*(checkpoint.latest.values() if checkpoint else ()), *range(since, len(scopes))):
        if (step := step_in(scopes[index])).ended:
            children.latest[step.node.id] = step


def reach(engine: Engine, path: str) -> Instance | None:
    """The instance at a path, with the scopes around it read. None if the run has not opened its scope."""
    scope, (*blocks, name) = children_of(engine.root).scopes[0], path.split("/")
    for part in blocks:
        node, _, number = part.partition("[")
        block = scope.instances[node]
        index = int(number[:-1]) - (KINDS[block.kind].first_number or 0) if number else 0
        if block.children is None or index >= len(block.children.scopes):
            return None
        scope = block.children.scopes[index]
    return scope.instances[name]


def look_at_all(engine: Engine, scope: Scope) -> None:
    """Put a scope's ready and unfinished instances on the agenda, blocks ahead of what is in them."""
    for instance in scope.instances.values():
        if instance.ended or instance.unmet or (instance.node.is_final and instance.status == "pending"):
            continue
        engine.schedule.agenda.append(instance)
        for _, inner in sorted(instance.children.scopes.held.items()) if instance.children else ():
            if not inner.read:
                look_at_all(engine, inner)


def succeed(engine: Engine, instance: Instance, value: JsonObject, passed: bool = True) -> None:
    instance.value, instance.passed, instance.error = value, passed, None
    end(engine, instance, "succeeded", None if passed else "did not pass")


def fail(engine: Engine, instance: Instance, error: Failure, value: JsonObject | None = None) -> None:
    instance.value, instance.passed, instance.error = value, False, error
    end(engine, instance, "failed", error.message)


def skip(engine: Engine, instance: Instance, reason: str, *, switched_off: bool = False) -> None:
    instance.state.switched_off = switched_off
    end(engine, instance, "skipped", f"{'switched off' if switched_off else 'stopped'}: {reason}")


def hold_up(
    engine: Engine, instance: Instance, kind: AttentionKind, why: str, attempt: str | None = None
) -> None:
    """Leave a node to a person, who can mend the cause and resume."""
    engine.release(instance)
    engine.move(instance, "blocked", why)
    engine.records.set_attention(
        instance, AttentionRequest(kind, f"{instance.path} is blocked: {why}", attempt=attempt)
    )


def go_again(engine: Engine, instance: Instance) -> None:
    """Have a running node ask for its leases and look at the files once more."""
    instance.seen = None
    engine.schedule.executing.discard(instance)
    engine.schedule.agenda.append(instance)


def end(engine: Engine, instance: Instance, status: NodeStatus, reason: str | None = None) -> None:
    engine.records.move(instance, status, reason)
    pass_on(engine, instance)


def pass_on(engine: Engine, instance: Instance) -> None:
    """For an instance that has just ended: free what it held, and look at what waited for it."""
    engine.schedule.leave_line(instance)
    engine.schedule.note_move(instance)
    forget_answers(engine, instance.path)
    if not instance.path:
        return
    if instance.kind == "workflow":
        close_allowance(engine.run, instance.path)
    scope = instance.scope
    if engine.leases.rows:
        _release_settled(engine, instance)
    if instance.node.is_final:
        engine.schedule.agenda.append(scope.block)
        return
    if not scope.failed and is_fatal(instance):
        scope.failed = True
        engine.schedule.agenda.extend(
            each for each in scope.instances.values() if each.status in ("queued", "waiting")
        )
    for name in scope.links.dependents.get(instance.node.id, ()):
        dependent = scope.instances[name]
        dependent.unmet -= 1
        if not dependent.unmet:
            engine.schedule.agenda.append(dependent)
    scope.unfinished -= 1
    if not scope.unfinished:
        children_of(scope.block).unfinished -= 1
        engine.schedule.agenda.append(scope.block)


def settled_by(engine: Engine, verifier: Instance) -> Instance | None:
    """The mutation whose lease this verifier is to run under, if it still holds one."""
    if verifier.kind != "verifier" or not verifier.node.target:
        return None
    target = verifier.scope.find(verifier.node.target)
    return target if target and target.passed and engine.leases.of(target.path) else None


def _release_settled(engine: Engine, ended: Instance) -> None:
    """A lease ends with its node, unless the node succeeded and a verifier has yet to settle it."""
    scope = ended.scope
    if scope.block.kind == "machine":
        # The verifier is the next step. The machine gives up the lease if there is none.
        if not (ended.passed and ended.node.id in scope.links.settlers):
            engine.release(ended)
        if target := settled_by(engine, ended):
            engine.release(target)
        return
    for holder in (ended, settled_by(engine, ended)):
        if holder:
            settlers = scope.links.settlers.get(holder.node.id, ())
            if not holder.passed or all(scope.instances[name].ended for name in settlers):
                engine.release(holder)


def note_edit(engine: Engine, instance: Instance, edit: Edit) -> None:
    """Tell the sub-workflows and the workspaces around a node of its edit."""
    instance.state.edit = edit
    if edit.has_manifest:
        site = instance.scope.site
        site.manifest_edited_at = max(site.manifest_edited_at, edit.at)
    for each in outwards(instance):
        site, state = each.scope.site, each.state
        if isinstance(state, SubWorkflowState) and site.place.root == edit.root and not state.base:
            state.base = edit.before
        if instance.has_edited:
            site.edited_at = max(site.edited_at, edit.at)
            if site.place.root == edit.root and not KINDS[instance.kind].is_program:
                site.reworked_at = max(site.reworked_at, edit.at)
            if KINDS[instance.kind].is_agent:
                site.agent_edited_at = max(site.agent_edited_at, edit.at)
