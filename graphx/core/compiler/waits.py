"""The third pass: what each node waits for, by name or because it reads it."""

from collections.abc import Iterator
from functools import cache

from graphx.core import ir
from graphx.core.compiler.drafts import Draft, DraftGraph, NodePath, Use, Visible
from graphx.core.compiler.problems import Location, Problems, suggest
from graphx.core.expressions.check import check
from graphx.core.expressions.parse import Parsed
from graphx.core.expressions.tree import Expr, Filter, Path, children, path_of, references
from graphx.core.expressions.types import ANY, Lazy
from graphx.protocol.providers import DEFAULT_PROVIDER

_NAMING: tuple[ir.WaitMode, ...] = ("always", "after", "needs")


def link(node: Draft, problems: Problems) -> None:
    """The blocks around the node must have been linked."""
    for mode in _NAMING:
        for index, name in enumerate(node.keys.get(mode, ())):
            _name(node, name, mode, node.at(mode) / index, problems)
    if "from" in node.keys:
        _from(node, problems)
    if (settled := node.keys.get("settles")) in node.scope.nodes:
        _read(node, [node.scope.nodes[settled]], None, node.at("settles"), problems)
    if "continueFrom" in node.keys:
        _continue_from(node, problems)
    for use in node.uses:
        if use.parsed:
            _reads(node, use, use.parsed, problems)


def _resolve(node: Draft, scope: DraftGraph, name: str, place: Location, problems: Problems) -> list[Draft]:
    path = name.split(".")
    chain = scope.follow(path)
    if len(chain) == len(path):
        return chain
    if chain and chain[-1].kind is None:
        return []
    message, missing = f'there is no node "{name:.60}"', path[len(chain)]
    if not chain:
        fix = _elsewhere(scope, missing) or suggest(missing, node.awaitable(scope.outwards()))
    elif chain[-1].body and chain[-1].kind != "map":
        fix = suggest(missing, chain[-1].body.nodes)
    else:
        fix = f"write {'.'.join(path[: len(chain)])}"
    problems.add(place, "unknown_node", message, fix)
    return []


def _elsewhere(scope: DraftGraph, name: str) -> str | None:
    for each in scope.outwards():
        for block in each.nodes.values():
            if block.body and name in block.body.nodes:
                return f'it is inside a block: write "{block.id}{f".{name}" if block.inner(name) else ""}"'
    return "write each id as an entry of its own" if "," in name else None


def _name(node: Draft, name: str, mode: ir.WaitMode, place: Location, problems: Problems) -> list[Draft]:
    chain = _resolve(node, node.scope, name, place, problems)
    node.sound &= bool(chain)
    if not chain or not _may_wait(node, chain[0], place, problems):
        return []
    path = _path(chain)
    if node.named.setdefault(path, mode) != mode:
        message = f'"{name}" is in both {mode} and {node.named[path]}'
        problems.add(place, "conflicting_keys", message, "keep one of the two")
    elif chain[0].scope.is_machine and name != node.keys.get("from"):
        message = f'"{name}" is a node of a machine, where nothing waits'
        problems.add(place, "invalid_wait", message, "remove it, and order the machine's nodes with next")
    elif not chain[0].scope.is_machine:
        holder = node.beside(chain[0]) or node
        if holder is node or mode != "needs":
            node.waits.setdefault(ir.Wait(path, mode), place)
        else:
            _remember_approval(node, chain, place)
        if holder is not node:
            holder.waits.setdefault(ir.Wait(path, mode if mode == "needs" else "order"), place)
    return chain


def _remember_approval(node: Draft, chain: list[Draft], place: Location) -> None:
    """Its block does the waiting, but an approval must hold for the node that names it."""
    if chain[-1].kind == "approval" and (node.traits.is_guarded or node.side_effect == "external"):
        node.waits.setdefault(ir.Wait(_path(chain), "order"), place)


def _may_wait(node: Draft, target: Draft, place: Location, problems: Problems) -> bool:
    if target.kind == "terminal":
        message = f'"{target.id}" is a terminal, which is decided after every other node'
        problems.add(place, "invalid_wait", message, "depend on the nodes that it depends on")
    elif target is node.beside(target):
        whose = "itself" if target is node else f'"{target.id}", the block that it is in'
        fix = "name a node of the block by its own id" if target.body else "remove this"
        fix += "; a loop's earlier round is previous" * ("previous" in node.scope.variables())
        problems.add(place, "cycle", f'"{node.id}" waits for {whose}, which is a cycle', fix)
    else:
        return True
    return False


def _from(node: Draft, problems: Problems) -> None:
    name, place = node.keys["from"], node.at("from")
    chain = _name(node, name, "needs", place, problems)
    if chain and chain[-1].kind not in ("worktree", None):
        message = f'"{name}" is a {chain[-1].kind}, but a merge is from a worktree'
        problems.add(place, "invalid_merge", message, "name a node of type worktree")
    elif chain and chain[0].scope.dominance:
        step = node.beside(chain[0]) or node
        if step.id in step.scope.dominance and not step.scope.dominates(chain[0].id, step.id):
            message = f'a route reaches "{step.id}" before "{name}" has run'
            problems.add(place, "invalid_merge", message, f'route through "{chain[0].id}" first')


def _continue_from(node: Draft, problems: Problems) -> None:
    name, place = node.keys["continueFrom"], node.at("continueFrom")
    first, _, rest = name.partition(".")
    block = node.scope.variables().get("previous") if first == "previous" else None
    if first == "previous" and not (block and block.body and rest.partition(".")[0] in block.body.nodes):
        fix = "write previous and a node of the nearest loop or sequential map, as in previous.implement"
        problems.add(place, "unknown_node", f'there is no node "{name:.60}"', fix)
        return
    if block and block.body:
        chain = _resolve(node, block.body, rest, place, problems)
    elif chain := _resolve(node, node.scope, name, place, problems):
        _read(node, chain, None, place, problems)
    if not chain or not chain[-1].sound or not node.sound:
        return
    ours, theirs = (each.keys.get("provider", DEFAULT_PROVIDER) for each in (node, chain[-1]))
    if not chain[-1].traits.is_agent:
        message = f'"{name}" is a {chain[-1].kind}, which has no task to continue'
        problems.add(place, "invalid_continuation", message, "name an agent")
    elif ours != theirs:
        message = f'"{name}" runs on {theirs}, so {ours} cannot continue its task'
        problems.add(
            place, "invalid_continuation", message, "use one provider, or put its answer in the prompt"
        )


def _reads(node: Draft, use: Use, parsed: Parsed, problems: Problems) -> None:
    scope = node.scope_of(use.stage)
    unguarded = cache(lambda: _unguarded(node, use, parsed))
    for path in references(use.expr):
        chain = scope.follow(path)
        if not chain or chain[0].scope is node.body:
            continue
        if len(chain) > 1 and path not in unguarded():
            chain, path = chain[:1], path[:1]
        field = path[len(chain)] if len(path) > len(chain) else None
        is_field = isinstance(field, str) and field not in ("passed", "error")
        _read(node, chain, str(field) if is_field else None, use.place, problems)


def _read(node: Draft, chain: list[Draft], field: str | None, place: Location, problems: Problems) -> None:
    path = _path(chain)
    if chain[0].scope.is_machine or not _may_wait(node, chain[0], place, problems):
        return
    if node.beside(chain[0]) is not node and path not in node.named:
        _remember_approval(node, chain, place)
    for reader in node.outwards():
        if path in reader.named:
            return
        # A block that is optional stays so, with all that is in it.
        if any(reader.named.get(path[:length], "needs") != "needs" for length in range(1, len(path))):
            return
    (node.beside(chain[0]) or node).waits.setdefault(ir.Wait(path, "read", field), place)


def _unguarded(node: Draft, use: Use, parsed: Parsed) -> set[Path]:
    """The reads that make no allowance for a missing value. The type check holds the others to their guards."""
    names = Lazy(Visible(node.scope_of(use.stage)), lambda _: ANY)
    assume = [each.when for each in node.outwards() if each.when and each.when is not use.expr]
    reads = check(parsed, names, assume=assume).reads
    return {read.path for read in reads if not read.guarded}.intersection(_outside_defaults(use.expr))


def _outside_defaults(expr: Expr) -> Iterator[Path]:
    """A fallback is not waited for either, or `a.x | default(b.x)` would be skipped whenever b is."""
    if path := path_of(expr):
        yield path
    elif not (isinstance(expr, Filter) and expr.name == "default"):
        for child in children(expr):
            yield from _outside_defaults(child)


def _path(chain: list[Draft]) -> NodePath:
    return tuple(node.id for node in chain)
