"""The types of the names that one node's expressions see. They depend on how the node waits."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, assert_never

from msgspec import Struct
from msgspec.structs import replace

from graphx.core import ir
from graphx.core.compiler.certainty import (
    NONE,
    Certainty,
    EndedAs,
    body_ending,
    ending_in,
    items_say_why,
    passed_with,
    says_why,
)
from graphx.core.compiler.drafts import Compiled, Draft, DraftGraph, Stage, Visible
from graphx.core.expressions import types as ty
from graphx.core.expressions.types import ANY, BOOLEAN, INTEGER, STRING, Lazy, Type
from graphx.core.kinds import BLOCKS
from graphx.core.kinds.base import NodeKind

_FAILURE = ty.record({"code": STRING, "message": STRING})
_RUN = ty.record({"id": STRING, "artifacts": STRING, "dispatch": STRING})
_ERROR = ty.nullable(_FAILURE)
_ENDINGS = {"passed": EndedAs.PASSED, "no error": EndedAs.JUDGED}


def field_types(fields: tuple[ir.Field, ...]) -> Mapping[str, Type]:
    schemas = {field.name: field.schema for field in fields}
    return Lazy(schemas, lambda name: ty.from_schema(schemas[name]))


@cache
def _built_in(kind: NodeKind) -> dict[str, Type]:
    return {each.name: ty.from_schema(each.schema) for each in kind.outputs}


def _declared(node: Draft) -> Mapping[str, Type]:
    return field_types(node.output or node.state)


def _runs_always(node: Draft) -> bool:
    return any(wait.mode == "always" for wait in node.waits)


class Proof(Struct):
    """What a node's waits prove of another node by the time it starts."""

    ran: bool = False
    # It passed, if it ran.
    passed: bool = False
    always: bool = False
    fields: set[str] = set()


def _proofs(node: Draft) -> dict[Draft, Proof]:
    proofs: dict[Draft, Proof] = {}
    for wait in (*node.waits, *(ir.Wait(path, mode) for path, mode in node.named.items())):
        chain = node.scope.follow(wait.path)
        for each in chain:
            proofs.setdefault(each, Proof()).ran |= wait.mode in ("needs", "read")
        last = proofs[chain[-1]]
        last.passed |= wait.mode in ("needs", "after") and not chain[0].scope.is_machine
        last.always |= wait.mode == "always"
        last.fields.update([wait.field] if wait.field else [])
    return proofs


class News(Struct, frozen=True):
    """What is known of how a node, a round or an item ended."""

    ending: EndedAs
    did_not_pass: bool = False
    # Inner nodes that passed.
    passed: frozenset[Draft] = NONE


class Knowledge:
    """What all the views of one workflow share."""

    def __init__(self, inputs: Type) -> None:
        self.inputs = inputs
        self.certainty = Certainty()
        self.proofs = cache(_proofs)
        self.field_types = cache(_declared)
        self.sub_fields = cache(_outputs)
        self.runs_always = cache(_runs_always)
        self.says_why = cache(says_why)
        self.items_say_why = cache(items_say_why)


class View:
    """`also_ran` are optional nodes that the expression at hand reads only where they have run."""

    def __init__(
        self, reader: Draft, stage: Stage, knowledge: Knowledge, also_ran: frozenset[Draft] = frozenset()
    ) -> None:
        self._reader = reader
        self._stage = stage
        self._knowledge = knowledge
        self._also_ran = also_ran
        self._scope = reader.scope_of(stage)
        self.names: Mapping[str, Type] = Lazy(Visible(self._scope), self._name)

    def _name(self, name: str) -> Type:
        variables = self._scope.variables()
        if name in variables:
            return self._variable(name, variables[name])
        node = self._scope.find(name)
        assert node
        if node.scope is self._reader.body:
            ran = node in self._also_ran or self._knowledge.certainty.ran(node, EndedAs.JUDGED)
            return _maybe(self._value(node, ending_in(EndedAs.JUDGED, node), waited=False), ran)
        step = self._reader.beside(node) or self._reader
        return self._step(node, step) if node.scope.is_machine else self._awaited(node, step)

    def _variable(self, name: str, block: Draft | None) -> Type:
        if block is None:
            return _RUN if name == "run" else self._knowledge.inputs
        match name:
            case "round" | "index":
                return INTEGER
            case "state":
                return ty.record(self._knowledge.field_types(block)) if block.sound else ANY
            case "previous" if block.kind == "map":
                return ty.optional(self._item(block, EndedAs.PASSED))
            case "previous":
                return ty.optional(
                    _refinable(block, News(EndedAs.JUDGED), lambda news: _record(self._round(block, news)))
                )
            case _:
                return block.item

    def _awaited(self, node: Draft, beside: Draft) -> Type:
        proof = self._proof(node)
        if node is beside or node.kind == "terminal":
            return ANY
        # Only a node with `always` starts after a failure in its graph, and no terminal does.
        late = beside.kind != "terminal" and self._knowledge.runs_always(beside)
        graph = EndedAs.FAILED if late else EndedAs.JUDGED
        ending = EndedAs.PASSED if proof.passed else EndedAs.FAILED if proof.always else ending_in(graph, node)
        ran = (
            proof.ran or node in self._also_ran or (proof.always and self._knowledge.certainty.ran(node, graph))
        )
        # A faulty wait was left out, and must not be reported again as a missing value.
        return _maybe(self._value(node, ending, waited=True), ran or not self._knows(node))

    def _step(self, node: Draft, step: Draft) -> Type:
        """In a machine, a node has a value if every way to the reader leads through it."""
        is_own = node is self._reader and self._stage in ("patch", "route")
        ending = ending_in(EndedAs.JUDGED, node)
        if is_own and self._stage == "patch":
            ending = max(ending, EndedAs.JUDGED)
        reached = step.id in step.scope.dominance
        ran = is_own or not reached or (node is not step and node.scope.dominates(node.id, step.id))
        return _maybe(self._value(node, ending, waited=False), ran)

    def _knows(self, node: Draft) -> bool:
        return any(node in self._knowledge.proofs(reader) for reader in self._reader.outwards())

    def _proof(self, node: Draft) -> Proof:
        proof = Proof()
        for reader in self._reader.outwards():
            if part := self._knowledge.proofs(reader).get(node):
                proof = Proof(
                    proof.ran or part.ran, proof.passed or part.passed, proof.always or part.always,
                    proof.fields | part.fields if proof.fields else part.fields,
                )  # fmt: skip
        return proof

    def _value(self, node: Draft, ending: EndedAs, *, waited: bool) -> Type:
        """`waited` is false for a value that the reader's waits say nothing of, such as an earlier round's."""
        if node.kind is None or (not node.sound and not node.output and not node.body) or _lacks_body(node):
            return ANY
        return _refinable(node, News(ending), lambda news: self._fields(node, news, waited))

    def _fields(self, node: Draft, news: News, waited: bool) -> Type:
        ending = news.ending
        own = {"passed": BOOLEAN, "error": _error(news.did_not_pass and self._knowledge.says_why(node))}
        proven = self._proof(node).fields if waited else set[str]()
        if node.used:
            return _record(self._used(node.used, news, proven), own)
        if node.body:
            own |= self._block_fields(node, ending, proven)
            if node.kind == "map":
                return ty.record(own)
            return _record(self._nodes(node, body_ending(node, ending), news.passed, waited=waited), own)
        fields = self._knowledge.field_types(node) if node.output else _built_in(node.traits)
        extras = (each for each in node.traits.extras if each.name not in fields)
        own |= {each.name: ty.optional(ty.from_schema(each.schema)) for each in extras}
        if node.traits.keeps_outputs:
            own |= _built_in(node.traits)
        if node.traits.no_may_lack_fields:
            # Whoever rejects need not fill in the fields, but their defaults still apply.
            defaulted = [field.name for field in node.output or () if "default" in field.schema]
            proven = proven.union(defaulted) if ending > EndedAs.FAILED else proven
        if ending >= (EndedAs.PASSED if node.traits.no_may_lack_fields else EndedAs.JUDGED):
            return _record(fields, own)
        return _record(Lazy(fields, lambda name: _maybe(fields[name], name in proven)), own)

    def _block_fields(self, block: Draft, ending: EndedAs, proven: set[str]) -> dict[str, Type]:
        assert block.kind
        types = _built_in(block.traits)
        fields = {each.name: types[each.name] for each in block.traits.outputs if each.is_given_by(block.keys)}
        match kind := BLOCKS[block.kind].name:
            case "machine":
                return {"state": self._variable("state", block), **fields}
            case "map":
                return {"items": ty.array(lambda: self._item(block, ending))}
            case "worktree" if ending <= EndedAs.FAILED:
                # Its own task may be what failed.
                return {name: _maybe(type_, name in proven) for name, type_ in fields.items()}
            case "loop" | "workflow" | "worktree":
                return fields
            case _:
                assert_never(kind)

    def _item(self, block: Draft, ending: EndedAs) -> Type:
        def build(news: News) -> Type:
            error = _error(news.did_not_pass and self._knowledge.items_say_why(block))
            return _record(self._round(block, news), {"item": block.item, "passed": BOOLEAN, "error": error})

        return _refinable(block, News(ending), build)

    def _round(self, block: Draft, news: News) -> Mapping[str, Type]:
        return self._nodes(block, news.ending, news.passed, waited=False)

    def _nodes(
        self, block: Draft, graph: EndedAs, passed: frozenset[Draft], *, waited: bool
    ) -> Mapping[str, Type]:
        nodes, certainty = (block.body or DraftGraph()).nodes, self._knowledge.certainty

        def inner(name: str) -> Type:
            node = nodes[name]
            proof = self._proof(node) if waited else Proof()
            ending = EndedAs.PASSED if proof.passed or node in passed else ending_in(graph, node)
            # A block can fail before its body starts, but an item cannot.
            opened = graph > EndedAs.FAILED or block.kind == "map"
            ran = proof.ran or node in passed or (opened and certainty.ran(node, graph, passed))
            return _maybe(self._value(node, ending, waited=waited), ran)

        return Lazy(nodes, inner)

    def _used(self, used: Compiled, news: News, proven: set[str]) -> Mapping[str, Type]:
        fields = self._knowledge.sub_fields(used)

        def field(name: str) -> Type:
            type_, on_success, on_failure = fields[name]
            # A reader that waits for the field is stopped without it, unless the sub-workflow passed.
            unless_passed = (
                news.ending is EndedAs.PASSED
                or name in proven
                or (news.ending is EndedAs.JUDGED and on_failure)
            )
            ran = unless_passed and (on_success or (news.did_not_pass and news.ending is not EndedAs.PASSED))
            return _maybe(type_, ran)

        return Lazy(fields, field)


def _refinable(node: Draft, news: News, build: Callable[[News], Type]) -> Type:
    """A type that is built again whenever a guard tells more."""

    def given(word: str) -> Type:
        if node.body and (inner := node.body.nodes.get(word)):
            return _refinable(node, replace(news, passed=news.passed | passed_with(inner)), build)
        ending = max(news.ending, _ENDINGS.get(word, news.ending))
        return _refinable(node, News(ending, news.did_not_pass or word == "not passed", news.passed), build)

    return replace(build(news), given=given)


def _error(is_certain: bool) -> Type:
    return replace(_FAILURE, declared=_ERROR) if is_certain else _ERROR


def _outputs(used: Compiled) -> dict[str, tuple[Type, bool, bool]]:
    """Each output's type, and whether every success terminal has it, and every failure terminal."""
    by_name: dict[str, list[tuple[Draft, Type]]] = {}
    for terminal, output in used.terminals:
        for name, type_ in output.fields.items():
            by_name.setdefault(name, []).append((terminal, type_))
    successes = sum(terminal.keys.get("outcome") == "success" for terminal, _ in used.terminals)
    outputs: dict[str, tuple[Type, bool, bool]] = {}
    for name, found in by_name.items():
        sure = [terminal.keys.get("outcome") == "success" for terminal, type_ in found if not type_.optional]
        type_ = ty.present(ty.union(type_ for _, type_ in found))
        outputs[name] = (
            type_,
            sure.count(True) == successes,
            sure.count(False) == len(used.terminals) - successes,
        )
    return outputs


def _lacks_body(node: Draft) -> bool:
    return node.traits.is_block and not node.body and not node.used


def _maybe(type_: Type, present: bool) -> Type:
    return type_ if present else ty.optional(type_)


def _record(*layers: Any) -> Type:
    return ty.record(ChainMap(*reversed(layers)))
