"""The fields of nodes that an expression can reach, through blocks, `previous`, `items`, filters and loops."""

from collections.abc import Mapping
from typing import NamedTuple

from graphx.core.compiler.drafts import Draft, DraftGraph
from graphx.core.expressions import tree as t

# Filters whose result holds some of the items that they are given, and those that give one of them.
_KEEP_ITEMS = ("select", "list", "reverse", "default")
_PICK_ITEM = ("first", "last")


class Reached(NamedTuple):
    node: Draft
    # None for its whole value, with all the nodes in it. An item's `passed` counts as its map's.
    field: str | None
    is_earlier: bool


class _Held(NamedTuple):
    """A node's value, or one round or item of a block, inside this many lists."""

    node: Draft
    is_body: bool = False
    lists: int = 0
    is_earlier: bool = False


type _Bound = Mapping[str, _Held | None]


def reached_by(expr: t.Expr, scope: DraftGraph) -> list[Reached]:
    reach = _Reach(scope)
    reach.use(expr, {})
    return reach.found


def mark_unread(top: DraftGraph) -> None:
    """Marks the nodes whose `watched_output` no expression can reach, such as a command's stdout."""
    nodes = list(top.walk())
    read = {
        each.node
        for node in nodes
        for use in node.uses
        for each in reached_by(use.expr, node.scope_of(use.stage))
        if each.field in (None, each.node.traits.watched_output)
    }
    for node in nodes:
        if node.scope.owner in read:
            read.add(node)
        node.unread = bool(node.traits.watched_output) and node.output is None and node not in read


class _Reach:
    def __init__(self, scope: DraftGraph, *, follows_item: bool = True) -> None:
        self._scope = scope
        # A map's item is traced back through one `over`, so that nested maps do not multiply the work.
        self._follows_item = follows_item
        self.found: list[Reached] = []

    def use(self, expr: t.Expr, bound: _Bound) -> None:
        """The value goes where it cannot be followed, so all of it is reached."""
        self._lose(self._follow(expr, bound))

    def _lose(self, held: _Held | None) -> None:
        if held:
            self.found.append(Reached(held.node, None, held.is_earlier))

    def _follow(self, expr: t.Expr, bound: _Bound) -> _Held | None:
        match expr:
            case t.Name(name):
                return bound[name] if name in bound else self._name(name)
            case t.Get(of, str(key)):
                return self._field(self._follow(of, bound), key)
            case t.Get(of):
                return self._item(self._follow(of, bound))
            case t.Index(of, key):
                self.use(key, bound)
                return self._item(self._follow(of, bound))
            case t.Is(of):
                self._follow(of, bound)
            case t.Filter():
                return self._filter(expr, bound)
            case t.For(names, over):
                item = self._item(self._follow(over, bound))
                if len(names) > 1 or _reads_neighbours(expr):
                    item = self._lose(item)
                inner = {**bound, **dict.fromkeys(names, item), t.LOOP: None}
                self.use(expr.when or t.Const(True), inner)
                self.use(expr.body, inner)
                self.use(expr.otherwise, bound)
            case _:
                for child in t.children(expr):
                    self.use(child, bound)
        return None

    def _name(self, name: str) -> _Held | None:
        if node := self._scope.find(name):
            return _Held(node)
        block = self._scope.variables().get(name)
        if block and name == "previous":
            return _Held(block, is_body=True, is_earlier=True)
        over = block.params.get("over") if block and name == block.keys.get("as", "item") else None
        if block and over and self._follows_item:
            outer = _Reach(block.scope, follows_item=False)
            return outer._item(outer._follow(over, {}))
        return None

    def _field(self, held: _Held | None, key: str) -> _Held | None:
        if held is None or held.lists:
            return self._lose(held)
        node = held.node
        if node.kind == "map" and not held.is_body and key == "items":
            return held._replace(is_body=True, lists=1)
        if node.body and key in node.body.nodes:
            return _Held(node.body.nodes[key], is_earlier=held.is_earlier)
        self.found.append(Reached(node, key, held.is_earlier))
        return None

    def _item(self, held: _Held | None) -> _Held | None:
        return held._replace(lists=held.lists - 1) if held and held.lists else self._lose(held)

    def _filter(self, expr: t.Filter, bound: _Bound) -> _Held | None:
        held = self._follow(expr.of, bound)
        for argument in expr.args:
            self.use(argument, bound)
        each = self._follow(expr.each, {**bound, t.ITEM: self._item(held)}) if expr.each else None
        if expr.name == "map":
            return each and each._replace(lists=each.lists + 1)
        self._lose(each)
        if expr.name in _KEEP_ITEMS:
            return held
        if expr.name in _PICK_ITEM:
            return self._item(held)
        return None if expr.name == "length" else self._lose(held)


def _reads_neighbours(loop: t.For) -> bool:
    paths = (path for path in t.references(loop.body) if path[0] == t.LOOP)
    return any(path[1:2] in ((), ("previtem",), ("nextitem",)) for path in paths)
