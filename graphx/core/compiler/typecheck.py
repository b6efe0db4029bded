"""Every expression is checked against what its node can see."""

from graphx.core import ir
from graphx.core.compiler.certainty import NONE, joined
from graphx.core.compiler.drafts import Draft, DraftGraph, Stage, Use
from graphx.core.compiler.implied import (
    conditions,
    counter_of,
    read_as_last_resort,
    routes_not_taken,
    run_by_earlier_passes,
)
from graphx.core.compiler.problems import Problems
from graphx.core.compiler.views import Knowledge, View, field_types
from graphx.core.expressions import types as ty
from graphx.core.expressions.check import Checked, check
from graphx.core.expressions.parse import Parsed
from graphx.core.expressions.tree import Const, Expr
from graphx.core.expressions.types import Type
from graphx.core.fields import check_fields
from graphx.core.keys import key_misfit
from graphx.protocol.errors import GraphXError
from graphx.protocol.keys import FLAG


class TypeCheck:
    def __init__(self, inputs: tuple[ir.Field, ...] | None, problems: Problems) -> None:
        """`inputs` is None if they could not be read."""
        self._knowledge = Knowledge(ty.ANY if inputs is None else ty.record(field_types(inputs)))
        self._problems = problems

    def check_graph(self, scope: DraftGraph) -> None:
        for node in scope.order:
            if over := node.params.get("over"):
                node.item = ty.present(self._type_of(over, node, "start").items)
            if node.body:
                self.check_graph(node.body)
            self.check(node)

    def check(self, node: Draft) -> None:
        branches, faulty = joined(node), not node.sound
        for use in node.uses:
            if use.parsed is None:
                self._check_whole(use, node)
                continue
            also_ran = NONE
            if use.stage == "until":
                also_ran = run_by_earlier_passes(use.expr, node, self._knowledge.certainty)
            checked = self._check_use(use, use.parsed, node, also_ran)
            if (
                checked.faults
                and use.stage != "until"
                and (also_ran := read_as_last_resort(use.expr, branches))
            ):
                checked = self._check_use(use, use.parsed, node, also_ran)
            faulty |= bool(checked.faults)
            for fault in checked.faults:
                message = fault.message.replace("this key", use.name)
                place, before = use.locate(fault.offset)
                self._problems.add(place, fault.code, message, fault.fix, before=before)
        if node.uses and not faulty:
            self._check_constants(node)

    def _check_use(self, use: Use, parsed: Parsed, node: Draft, also_ran: frozenset[Draft]) -> Checked:
        names = View(node, use.stage, self._knowledge, also_ran).names
        is_condition = use.bare and use.schema is FLAG
        expected = ty.from_schema(use.schema) if use.schema and not is_condition else None
        assume = list(conditions(node, use.stage))
        for route, _ in node.routes if use.stage == "route" else ():
            assume += routes_not_taken(node, route) if route.when is use.expr else ()
        counter = counter_of(node.scope_of(use.stage))
        return check(parsed, names, assume=assume, condition=is_condition, expected=expected, counter=counter)

    def _check_constants(self, node: Draft) -> None:
        """A template such as `{{ 5 }}` is stored as a constant, which the engine takes on trust."""
        for key, expr in node.params.items():
            if isinstance(expr, Const) and (fault := key_misfit(node.kind, key, expr.value)):
                self._problems.add(node.at(key), "invalid_value", *fault)

    def output_of(self, terminal: Draft) -> Type:
        """For a terminal of a workflow that another uses."""
        output = self._type_of(terminal.params.get("output", Const({})), terminal, "start")
        for name in {"passed", "error"}.intersection(output.fields):
            message = f'"{name}" is a built-in field of the node that uses this workflow'
            self._problems.add(
                terminal.at("output") / name, "reserved_name", message, "choose another name", key=True
            )
        return output

    def _type_of(self, expr: Expr, node: Draft, stage: Stage) -> Type:
        names = View(node, stage, self._knowledge).names
        assume, counter = list(conditions(node, stage)), counter_of(node.scope_of(stage))
        return check(Parsed("", expr), names, assume=assume, counter=counter).type

    def _check_whole(self, use: Use, node: Draft) -> None:
        if isinstance(use.expr, Const):
            try:
                check_fields(
                    [ir.Field(use.name, use.schema)], {use.name: use.expr.value}, "this value does not fit"
                )
            except GraphXError as error:
                cause, fix = (" ".join(part.split()) for part in (error.cause, error.fix))
                self._problems.add(use.place, "invalid_value", cause, fix or "change the value or the field")
            return
        actual, wanted = self._type_of(use.expr, node, use.stage), ty.from_schema(use.schema)
        if not ty.assignable(actual, wanted):
            message = f"{use.name} may not fit its field, which is {ty.describe(wanted)}"
            self._problems.add(
                use.place, "type_mismatch", message, "check its parts against the field's schema"
            )
