"""Refuses a workflow in which a guarded step can follow a "no" that the way to it does not mention.

A guarded step is a merge, an `external` node or a success terminal. `needs` and `after` stop at a no, but a
read of a value goes on. So each node is given, in one pass, a `Way`: sets of the nodes upstream that may not
have passed, by what has been said of them so far. A set is an integer with one bit for each node.
"""

from collections.abc import Iterable

from msgspec import Struct

from graphx.core import ir
from graphx.core.compiler.certainty import may_run_nothing
from graphx.core.compiler.drafts import Draft, DraftGraph, Use, awaited
from graphx.core.compiler.problems import Problems
from graphx.core.compiler.reach import reached_by
from graphx.core.expressions.tree import And, Expr, path_of
from graphx.core.kinds import KINDS
from graphx.core.walking import depth_first

_CODE = "unhandled_no"
_FEW = 8
_VERDICT = ("passed", "error", "exitCode")


class Way(Struct):
    upstream: int = 0
    # Their no can get here with nothing said.
    silent: int = 0
    # Their no stops the node.
    stops: int = 0
    # Some way here has their no in `always`, or reads it. Another way may still be silent.
    stated: int = 0
    # A condition on the way reads their verdict, which speaks for every way.
    decided: int = 0
    # Whether a `when` may switch the node off.
    is_optional: bool = False

    def join(self, other: Way) -> None:
        self.upstream |= other.upstream
        self.silent |= other.silent
        self.stops |= other.stops
        self.stated |= other.stated
        self.decided |= other.decided


class Noes(Struct):
    """What can say no at one node, or inside it."""

    # The no of any of these keeps it from passing.
    causes: int = 0
    # It can pass although these said no, because an `until` ignores them.
    ignored: int = 0
    # Both of those, and the checks that an `until` reads.
    every: int = 0

    @property
    def covered(self) -> int:
        """Those for which its own verdict speaks."""
        return self.every & ~self.ignored


def check_verdicts(top: DraftGraph, problems: Problems) -> None:
    """The workflow must have no other problem."""
    _Verdicts(_always_stop(top), problems).check(top)


def _always_stop(top: DraftGraph) -> set[Draft]:
    """The checks that are plainly harmless. They get no bit, which keeps the sets of a long chain small."""
    successes = [node for node in top.order if node.kind == "terminal" and _succeeds(node)]
    if len(successes) > _FEW:
        return set()
    passed_by = {
        wait.path[0] for node in top.order for wait in node.waits if wait.mode not in ("needs", "after")
    }
    checks = {node for node in top.order if node.traits.is_check and node.id not in passed_by}
    return checks.intersection(*(depth_first([node], awaited) for node in successes))


class _Verdicts:
    def __init__(self, harmless: set[Draft], problems: Problems) -> None:
        self._harmless = harmless
        self._problems = problems
        self._bits: dict[Draft, int] = {}
        self._sources: list[Draft] = []
        self._noes: dict[Draft, Noes] = {}
        self._ways: dict[Draft, Way] = {}

    def check(self, top: DraftGraph) -> None:
        self._graph(top, Way())
        terminals = [node for node in top.order if node.kind == "terminal"]
        # Failure terminals are decided first, unless the no stops them too.
        caught = _union(
            self._ways[node].decided & ~self._ways[node].stops for node in terminals if not _succeeds(node)
        )
        certain = _union(self._given_by(node) for node in top.order if not self._ways[node].is_optional)
        for node in filter(_succeeds, terminals):
            way = self._ways[node]
            # A terminal comes after every check, waited for or not. One that is there for a no has said so.
            beside = 0 if way.decided & ~way.stops else certain & ~way.upstream
            self._refuse(node, (way.silent | beside) & ~caught)

    def _graph(self, scope: DraftGraph, entry: Way) -> None:
        for node in scope.order:
            way = self._ways[node] = self._way_to(node, entry)
            if _acts(node):
                self._refuse(node, way.silent)
            if node.body:
                self._graph(node.body, way)
            self._noes[node] = self._noes_of(node)
            if node.body:
                self._leave(node, node.body, way)
        if scope.is_machine:
            self._routes(scope)

    def _way_to(self, node: Draft, entry: Way) -> Way:
        way = Way(entry.upstream, 0, entry.stops, entry.stated, entry.decided, node.when is not None)
        # What the node itself lets through, and what it says itself.
        met, said = entry.silent, 0
        for wait in node.waits:
            if wait.mode == "order":
                continue
            chain = node.scope.follow(wait.path)
            last = chain[-1]
            way.upstream |= self._noes[chain[0]].every
            if wait.mode == "always":
                way.upstream |= self._ways[last].upstream
                way.stated |= self._ways[last].silent | self._ways[last].stated
                said |= self._noes[chain[0]].every
            else:
                way.join(self._ways[last])
                way.is_optional |= wait.mode != "after" and any(self._ways[each].is_optional for each in chain)
                way.stops |= self._noes[last].covered if _stops_at_no(wait, last) else 0
                # A round in which this node ran was not empty.
                loops = (each for each in chain[:-1] if each.until is None and not each.continues)
                way.stops |= _union(self._bits.get(each, 0) for each in loops) if wait.mode != "after" else 0
            met |= _union(map(self._given_by, chain))
        # A machine's step reads nodes that have not been visited yet, which `_routes` sees to.
        uses = [use for use in node.uses if use.stage != "until"]
        said |= self._verdicts_in(uses, node.scope)
        way.decided |= self._verdicts_in(filter(_is_condition, uses), node.scope)
        way.stated |= said
        way.silent = (way.silent | met & ~way.stated) & ~(said | way.decided | way.stops)
        return way

    def _leave(self, block: Draft, body: DraftGraph, way: Way) -> None:
        """What the body says of outer nodes holds after the block."""
        inner = [self._ways[node] for node in body.order]
        outer = ~self._inner_bits(body)
        stated = _union(each.stated for each in inner) & outer
        way.decided |= _union(each.decided for each in inner) & outer
        way.silent = _union(each.silent for each in inner) & outer & ~(stated & ~way.stated | way.decided)
        way.upstream |= _union(each.upstream for each in inner) & outer
        way.stated |= stated

    def _inner_bits(self, body: DraftGraph) -> int:
        return _union(self._bits.get(node, 0) for node in body.walk())

    def _bit(self, node: Draft) -> int:
        if node not in self._bits:
            self._bits[node] = 1 << len(self._sources)
            self._sources.append(node)
        return self._bits[node]

    def _noes_of(self, node: Draft) -> Noes:
        """A failure that stops its graph is not a no: nothing follows it but by `always`."""
        if node in self._harmless:
            return Noes()
        noes = self._body_noes(node, node.body) if node.body else Noes()
        declines = node.used and not all(_succeeds(each) for each, _ in node.used.terminals)
        if node.traits.is_check or node.continues or declines or may_run_nothing(node):
            noes.causes |= self._bit(node)
        noes.every |= noes.causes
        return noes

    def _body_noes(self, block: Draft, body: DraftGraph) -> Noes:
        inner = [self._noes[node] for node in body.order]
        every, ignored = _union(each.every for each in inner), _union(each.ignored for each in inner)
        if block.until is None:
            # An outer node's no stops an inner node that has it in `after`.
            stops = _union(self._ways[node].stops for node in body.order)
            causes = _union(each.causes for each in inner) | stops & ~every & ~self._ways[block].stops
            return Noes(causes, ignored, every)
        heeded = self._heeded(block.until, body)
        for node in body.order:
            way = self._ways[node]
            # A check that runs only after a no, such as the one of a repair, is over once that no is.
            is_for_a_no = way.decided & heeded & every & ~way.stops & ~self._required(node.when, body)
            if not is_for_a_no:
                ignored |= self._given_by(node)
        heeded |= _union(self._ways[node].stated for node in body.order)
        passes = [_passing(part, body) for part in _conjuncts(block.until)]
        causes = self._required(block.until, body) if all(passes) else self._bit(block)
        return Noes(causes, ignored & ~heeded, every)

    def _heeded(self, until: Expr, body: DraftGraph) -> int:
        """The verdicts that an `until` reads, itself or through the nodes that it reads."""
        read = (each.node for each in reached_by(until, body) if not each.is_earlier)
        ways = [self._ways[node] for node in read if node in self._ways]
        return self._verdicts(until, body) | _union(way.stops | way.stated for way in ways)

    def _required(self, condition: Expr | None, scope: DraftGraph) -> int:
        """The causes of the nodes that must pass for a condition to hold."""
        nodes = (_passing(part, scope) for part in _conjuncts(condition))
        return _union(self._noes[node].causes for node in nodes if node)

    def _verdicts_in(self, uses: Iterable[Use], scope: DraftGraph) -> int:
        return _union(self._verdicts(use.expr, scope) for use in uses)

    def _verdicts(self, expr: Expr, scope: DraftGraph) -> int:
        found = 0
        for node, field, is_earlier in reached_by(expr, scope):
            if field in _VERDICT and not is_earlier and node in self._noes:
                found |= self._noes[node].covered | self._ways[node].stops
                # Whoever asks how a node of each item ended knows that the map may have failed.
                maps = (block for block in node.outwards() if block.kind == "map")
                found |= _union(self._bits.get(block, 0) for block in maps)
        return found

    def _routes(self, machine: DraftGraph) -> None:
        """Nothing waits in a machine, so every no follows the routes until one of them, or a step, reads it."""
        acting = [(step, node) for step in machine.order for node in _with_body(step) if _acts(node)]
        if not acting:
            return
        silent = dict.fromkeys(machine.order, 0)
        said = {step: self._said_in(step) for step in machine.order}
        ways_out = {step: self._ways_out(step) for step in machine.order}
        # Sweeps with the routes and against them take turns, so that a long way is covered in one.
        sweep, changed = depth_first(machine.order, ways_out.__getitem__), True
        while changed:
            sweep.reverse()
            changed = False
            for step in sweep:
                for following, read in ways_out[step].items():
                    if new := (silent[step] | self._given_by(step)) & ~(
                        read | said[following] | silent[following]
                    ):
                        silent[following] |= new
                        changed = True
        for step, node in acting:
            # A step's own no belongs to the last time that it ran.
            self._refuse(node, silent[step] & ~self._noes[step].every)

    def _given_by(self, node: Draft) -> int:
        """The noes that whoever goes on from this node must handle."""
        noes = self._noes[node]
        return noes.causes | noes.ignored if node.can_say_no else 0

    def _said_in(self, step: Draft) -> int:
        return _union(
            self._verdicts(use.expr, node.scope)
            for node in _with_body(step)
            for use in node.uses
            if use.stage in ("when", "start")
        )

    def _ways_out(self, step: Draft) -> dict[Draft, int]:
        """Each next step, with the verdicts that were read before the first route to it was chosen."""
        ways: dict[Draft, int] = {}
        read = self._verdicts_in((use for use in step.uses if use.stage == "patch"), step.scope)
        for route, _ in step.routes:
            read |= self._verdicts(route.when, step.scope) if route.when else 0
            if route.to != ir.END:
                ways.setdefault(step.scope.nodes[route.to], read)
        return ways

    def _refuse(self, step: Draft, silent: int) -> None:
        while silent:
            source = self._sources[silent.bit_length() - 1]
            blocks = list(source.outwards())
            # The outermost node whose verdict speaks for it, short of the blocks around the step.
            around = set(step.outwards())
            blocks = [each for each in blocks if each not in around] or [source]
            bit = self._bits[source]
            loop = next((each for each in blocks if self._noes[each].ignored & bit), None)
            named = blocks[blocks.index(loop) - 1] if loop else blocks[-1]
            self._problems.add(step.place, _CODE, *_explained(step, named, loop, blocks[-1]), key=True)
            silent &= ~(bit | self._noes[named].covered)


def _explained(step: Draft, source: Draft, loop: Draft | None, outermost: Draft) -> tuple[str, str]:
    what = "external node" if step.side_effect == "external" else step.kind
    what = {"terminal": "success terminal", "workflow": "merge or external node in"}.get(what or "", what)
    name = source.id
    message = f'the {what} "{step.id}" can be reached after the {source.kind} "{name}" did not pass'
    # A machine's step cannot wait, so its machine must.
    holder = next((each for each in step.outwards() if not each.scope.is_machine), step)
    if loop:
        fix = f'add {name}.passed to the until of "{loop.id}"'
        message += f', as the until of "{loop.id}" ignores it'
    elif source.scope.is_machine:
        fix = f"route on its verdict, as in next: [{{when: {name}.passed, to: ...}}, {{to: end}}]"
    else:
        fix = f'add {name} to the needs of "{holder.id}"'
    if outermost.scope.is_machine:
        return message, f'{fix}; to go on after a no, read {_path(source, outermost)}.passed in "{step.id}"'
    if not loop:
        return message, f"{fix}; to go on after a no, add it to always, or read {name}.passed"
    return message, f'{fix}; to go on after a no, add {outermost.id} to the always of "{holder.id}"'


def _path(node: Draft, outermost: Draft) -> str:
    chain = list(node.outwards())
    return ".".join(each.id for each in reversed(chain[: chain.index(outermost) + 1]))


def _union(sets: Iterable[int]) -> int:
    whole = 0
    for each in sets:
        whole |= each
    return whole


def _with_body(node: Draft) -> list[Draft]:
    return [node, *(node.body.walk() if node.body else ())]


def _succeeds(terminal: Draft) -> bool:
    return terminal.keys["outcome"] == "success"


def _acts(node: Draft) -> bool:
    """Whether it is a merge or an `external` node, or uses a workflow that has one."""
    nodes = ir.walk(node.used.workflow.graph) if node.used else [node]
    return any((each.kind and KINDS[each.kind].is_guarded) or each.side_effect == "external" for each in nodes)


def _is_condition(use: Use) -> bool:
    return use.bare and use.stage in ("when", "start")


def _stops_at_no(wait: ir.Wait, node: Draft) -> bool:
    if wait.mode != "read":
        return True
    # A sub-workflow that says no has only the outputs of its failure terminals.
    failures = [output for each, output in node.used.terminals if not _succeeds(each)] if node.used else None
    if failures is None or wait.field is None:
        return False
    return not any(wait.field in output.fields or output.is_any for output in failures)


def _conjuncts(condition: Expr | None) -> tuple[Expr, ...]:
    return condition.operands if isinstance(condition, And) else (condition,) if condition else ()


def _passing(condition: Expr, scope: DraftGraph) -> Draft | None:
    """x, if the condition is just `x.passed` for a node of this graph."""
    path = path_of(condition)
    return scope.nodes.get(str(path[0])) if path and path[1:] == ("passed",) else None
