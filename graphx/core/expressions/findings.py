"""The faults that the checker finds, each with its place and its fix."""

import re
from collections.abc import Collection

from graphx.core.expressions import tree as t
from graphx.core.expressions import types as ty
from graphx.core.expressions.faults import Fault, fault_at
from graphx.core.expressions.habits import AS_TEXT, CONTEXTS
from graphx.core.expressions.operations import excerpt
from graphx.core.expressions.parse import Parsed
from graphx.core.expressions.spell import brief, spell
from graphx.core.expressions.types import Type, describe
from graphx.core.suggest import closest, suggest

_MOST_FAULTS = 200
_HYPHENATED = re.compile(r"[^\W\d]\w*(?:-\w+)+")
_DOLLAR = re.compile(r"\$\{\{[\s(]*$")


class Findings:
    def __init__(self, parsed: Parsed) -> None:
        self._parsed = parsed
        self._faults: dict[tuple[int, str], Fault] = {}
        # The type of each part that has been checked, by its id.
        self.types: dict[int, Type] = {}

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(fault for _, fault in sorted(self._faults.items()))

    def start(self, expr: t.Expr) -> int:
        """Where the expression's text begins."""
        offsets = [self._parsed.offsets.get(id(expr))]
        while (inner := t.children(expr)) and not isinstance(expr, t.For):
            expr = inner[0]
            offsets.append(self._parsed.offsets.get(id(expr)))
        return min((offset for offset in offsets if offset is not None), default=0)

    def add(self, at: t.Expr | int, code: str, message: str, fix: str) -> None:
        offset = at if isinstance(at, int) else self.start(at)
        if len(self._faults) < _MOST_FAULTS and (offset, code) not in self._faults:
            self._faults[offset, code] = fault_at(self._parsed.text, offset, code, message, fix)

    def unknown_name(self, expr: t.Name, names: Collection[str], bound: Collection[str]) -> None:
        if len(self._faults) >= _MOST_FAULTS or self.hyphen(expr, "unknown_name", names):
            return
        if expr.name in CONTEXTS:
            fix = CONTEXTS[expr.name] + f"; {AS_TEXT}" * (self._dollar_before(expr) is not None)
        elif guess := closest(expr.name, bound):
            fix = suggest(expr.name, [guess], "")
        else:
            fix = suggest(expr.name, names, "remove it")
            if not fix.startswith("did you mean"):
                fix += f'; if it is text, write "{expr.name}"'
        self.add(expr, "unknown_name", f"there is no `{expr.name}` here", fix)

    def unknown_field(self, at: t.Expr, owner: t.Expr, name: str) -> None:
        type_ = self.types[id(owner)]
        if len(self._faults) >= _MOST_FAULTS or self.hyphen(at, "unknown_field", type_.fields):
            return
        message = f"{brief(owner)} has no field `{name}`"
        if "object" not in type_.kinds:
            message = f"{brief(owner)} is {describe(type_)}, which has no field `{name}`"
            fix = "remove the field"
            if name in ("length", "size", "count", "len", "first", "last"):
                fix = f"write `{spell(owner)} | {name if name in ('first', 'last') else 'length'}`"
            elif "array" in type_.kinds:
                fix = f'take one item with `[0]`, or every item\'s with `| map(attribute="{name}")`'
            elif "string" in type_.kinds:
                fix = "to read JSON, declare its fields under the node's `output`"
        elif name in ("output", "outputs", "result", "value") and "passed" in type_.fields:
            fix = f"a node's fields are read directly; {suggest('', type_.fields, '')}"
        else:
            fix = suggest(name, type_.fields, "declare it first")
        self.add(self._parsed.offsets.get(id(at), 0), "unknown_field", message, fix)

    def hyphen(self, expr: t.Expr, code: str, names: Collection[str]) -> bool:
        """Reports `run-tests`, which reads as a subtraction, as one fault."""
        offset = self._parsed.offsets.get(id(expr), 0)
        text = self._parsed.text
        for word in _HYPHENATED.finditer(text, max(offset - 80, 0), offset + 80):
            if word.start() <= offset < word.end():
                fix = f"write `{word[0].replace('-', '_')}`, or put spaces around the `-` to subtract"
                if word[0] in names and isinstance(expr, t.Name):
                    fix = f"rename it to `{word[0].replace('-', '_')}`, and write that here"
                elif word[0] in names:
                    fix = f'write `["{word[0]}"]` in place of `.{word[0]}`'
                if not any(at == word.start() for at, _ in self._faults):
                    self.add(word.start(), code, f"`{word[0]}` reads as a subtraction, not as a name", fix)
                return True
        return False

    def unguarded(self, expr: t.Expr) -> None:
        """Names the outermost part that may be absent, since a guard must cover that much."""
        while isinstance(expr, t.Filter) and expr.name == "default":
            expr = expr.args[0]
        part = expr
        while isinstance(part, t.Get | t.Index) and not self._is_absent_itself(part):
            owner = self.types[id(part.of)]
            if "null" in owner.kinds:
                guard = f"`{spell(expr)} is defined`" if owner.optional else f"`{spell(part.of)} is not none`"
                self._optional(expr, f"{brief(part.of)} may be null", guard)
                return
            if not owner.optional:
                break
            part = part.of
        self._optional(expr, f"{brief(part)} may have no value", f"`{spell(part)} is defined`")

    def _is_absent_itself(self, part: t.Get | t.Index) -> bool:
        field = ty.field(self.types[id(part.of)], part.key) if isinstance(part.key, str) else None
        return bool(field and field.optional)

    def _optional(self, expr: t.Expr, message: str, guard: str) -> None:
        fix = f"write `{spell(expr)} | default(...)`, or test {guard} first"
        if (path := t.path_of(expr)) and path[0] == t.ITEM and len(path) > 1:
            attribute = ".".join(map(str, path[1:]))
            fix = f'put `selectattr("{attribute}", "defined")` before it, or list it under `required`'
        self.add(expr, "optional_value", message, fix)

    def wrong_type(self, expr: t.Expr, type_: Type, wanted: Type, user: str, fix: str = "") -> None:
        if type_.kinds - wanted.kinds == {"null"} and len(type_.kinds) > 1:
            fix = f"test `{spell(expr)} is not none` first, or add `| default(..., true)`"
            self.add(expr, "optional_value", f"{brief(expr)} may be null", fix)
            return
        if not fix and wanted.kinds <= ty.NUMERIC and type_.kinds <= {"string", "boolean", *ty.NUMERIC}:
            fix = "convert it with `| int`" + " or `| float`" * ("number" in wanted.kinds)
        elif not fix and wanted.kinds == {"string"}:
            fix = "convert it with `| string`"
        elif not fix and wanted.kinds == {"array"} and type_.kinds == {"string"}:
            fix = "split it with `| lines` or `| split`, or declare a list under the node's `output`"
        message = f"{user} needs {describe(wanted)}, but {brief(expr)} is {describe(type_)}"
        self.add(expr, "type_mismatch", message, fix or f"give it {describe(wanted)}")

    def not_boolean(self, expr: t.Expr, type_: Type) -> None:
        text = spell(expr) if t.path_of(expr) else "(...)"
        if "passed" in type_.fields:
            fix = f"write `{text}.passed`"
        elif "null" in type_.kinds:
            fix = "compare what may be null: `is not none`, or `== true`"
        elif type_.values and not isinstance(expr, t.Const):
            fix = f"compare it: `{text} == {excerpt(type_.values[0])}`"
        elif type_.kinds <= ty.NUMERIC:
            fix = f"compare it: `{text} > 0`"
        else:
            fix = f"compare it with `==`, or write `{text} | length > 0`"
        message = f"a condition must be true or false, but {brief(expr)} is {describe(type_)}"
        self.add(expr, "not_boolean", message, fix)

    def comparison(self, expr: t.Compare, left: Type, right: Type) -> None:
        fix = "compare values of one type; convert with `| int` or `| string`"
        kinds = [set(left.kinds), set(right.kinds)]
        if {"boolean"} in kinds and {"string"} in kinds:
            fix = "write `true` or `false`, with no quotes"
        elif {"null"} in kinds:
            fix = "it is never null; to see whether it has a value, write `is defined`"
        message = f"{brief(expr)} compares {describe(left)} with {describe(right)}"
        self.add(expr, "mismatched_comparison", message, fix)

    def unknown_value(self, at: t.Expr, value: object, subject: str, type_: Type) -> None:
        if isinstance(value, str):
            fix = suggest(value, dict.fromkeys(map(str, ty.choices(type_, "string"))), "", '"')
        else:
            fix = f"use one of {', '.join(map(excerpt, type_.values[:12]))}"
        self.add(at, "unknown_value", f"{subject} is never {excerpt(value)}", fix)

    def dollar(self, before: t.Expr, expr: t.Expr, type_: Type) -> None:
        """`${{ x }}` is a price if x is a number, and otherwise the habit of another tool."""
        if not (isinstance(before, t.Const) and str(before.value).endswith("$")) or isinstance(expr, t.Const):
            return
        at = self._dollar_before(expr)
        is_whole = at == 0 and self._parsed.text.endswith("}}") and self._parsed.text.count("{{") == 1
        # Without its `$`, an unknown name such as `secrets` would be as wrong, and has its own fix.
        is_foreign = (self.start(expr), "unknown_name") in self._faults
        if at is not None and not is_foreign and (is_whole or not type_.kinds <= ty.NUMERIC):
            fix = 'remove the `$`; for a real one, write `{{ "$" }}{{ ... }}`'
            self.add(at, "expression_syntax", "`${{ }}` is not a template here", fix)

    def _dollar_before(self, expr: t.Expr) -> int | None:
        """Where the `${{` stands that the expression follows."""
        start = self.start(expr)
        found = _DOLLAR.search(self._parsed.text, max(start - 40, 0), start)
        return found and found.start()
