"""From a key's value to its expression. Constants are checked here; templates are kept for the type check."""

import json

from graphx.core.compiler.drafts import Draft, Stage, Use
from graphx.core.compiler.problems import Location, Problems
from graphx.core.compiler.prompts import Prompt
from graphx.core.expressions import parse
from graphx.core.expressions.tree import Const, Expr, ListOf, MappingOf, Text
from graphx.core.fields import schema_problems
from graphx.core.keys import entry_misfit, misfit
from graphx.core.schemas.structure import expanded
from graphx.core.schemas.validation import shape_fault
from graphx.core.wording import as_list, as_mapping, shown
from graphx.protocol.keys import FLAG, SCHEMA, TEXT
from graphx.protocol.values import Json, JsonObject

ANYTHING: JsonObject = {}


def is_template(value: Json) -> bool:
    return isinstance(value, str) and parse.is_template(value)


def as_typed(value: Json, place: Location) -> Json:
    """Where text is wanted, `0.10` and `true` are the text that was typed."""
    if value.__class__ in (str, list, dict):
        return value
    written = place.document.written(place.path)
    return json.dumps(value) if written is None else written


class ValueReader:
    """Reads the values of one node at one stage."""

    def __init__(self, node: Draft, problems: Problems, stage: Stage = "start") -> None:
        self._node = node
        self._problems = problems
        self._stage: Stage = stage

    def expression(self, value: Json, place: Location, name: str, schema: JsonObject = FLAG) -> Expr | None:
        """A bare expression, such as `when`."""
        if isinstance(value, str) and value.strip():
            return self._parse(value, place, name, schema, bare=True)
        if isinstance(value, bool) and schema is FLAG:
            return Const(value)
        fix = "write one, such as tests.passed, or remove the key" if schema is FLAG else "write one, or a list"
        self._problems.add(place, "wrong_type", f"{name} must be an expression, not {shown(value)}", fix)
        return None

    def value(
        self, value: Json, place: Location, name: str, schema: JsonObject, *, in_list: bool = False
    ) -> Expr:
        """Data that may hold templates. `schema` is one of those in the file's models."""
        if is_template(value) and schema is not SCHEMA:
            if schema is TEXT:
                schema = ANYTHING
            elif in_list and "string" in schema.get("type", ()):
                schema = {"anyOf": [schema, {"type": "array", "items": schema}]}
            return self._parse(value, place, name, schema, bare=False) or Const(value)
        if schema is TEXT and name == "stdin":
            schema = ANYTHING if isinstance(value, list | dict) else schema
        if "string" in schema.get("type", ()) and "format" not in schema:
            value = as_typed(value, place)
        elif isinstance(value, float) and value.is_integer() and ("format" in schema or "minimum" in schema):
            value = int(value)
        if not self._fits(value, place, name, schema):
            self._node.sound = False
        elif schema is SCHEMA:
            return self._schema(value, place)
        elif (items := as_list(value)) is not None:
            return self._list(items, place, name, schema)
        elif (mapping := as_mapping(value)) is not None:
            return self._mapping(mapping, place, name, schema)
        return Const(value)

    def fitting(self, value: Json, place: Location, name: str, schema: JsonObject) -> Expr:
        """Data that may hold templates, and that must fit a user's schema as a whole."""
        if is_template(value):
            return self._parse(value, place, name, schema, bare=False) or Const(value)
        uses = len(self._node.uses)
        expr = self.value(value, place, name, ANYTHING)
        if not any(use.parsed and use.parsed.faults for use in self._node.uses[uses:]):
            self._node.uses.append(Use(expr, None, place, name, schema, self._stage))
        return expr

    def prompt(self, prompt: Prompt, place: Location, name: str) -> Expr:
        parsed = prompt.parsed
        use = Use(parsed.expr, parsed, place, name, ANYTHING, included=prompt.included)
        return self._keep(use, parsed) or Const(parsed.text)

    def _parse(self, text: str, place: Location, name: str, schema: JsonObject, *, bare: bool) -> Expr | None:
        parsed = parse.parse_expression(text) if bare else parse.parse_template(text)
        return self._keep(Use(parsed.expr, parsed, place, name, schema, self._stage, bare), parsed)

    def _keep(self, use: Use, parsed: parse.Parsed) -> Expr | None:
        self._node.uses.append(use)
        self._node.sound &= not parsed.faults
        return None if parsed.faults else parsed.expr

    def _schema(self, written: Json, place: Location) -> Expr:
        schema = written if shape_fault(written) else expanded(written)
        for cause, fix in schema_problems(schema):
            self._problems.add(place, "invalid_schema", cause, fix)
        return Const(schema)

    def _list(self, items: list[Json], place: Location, name: str, schema: JsonObject) -> Expr:
        each = schema.get("items", ANYTHING)
        parts = [
            self.value(item, place / index, f"{name}[{index}]", each, in_list=True)
            for index, item in enumerate(items)
        ]
        constants = [part.value for part in parts if isinstance(part, Const)]
        return Const(constants) if len(constants) == len(parts) else ListOf(tuple(parts))

    def _mapping(self, mapping: JsonObject, place: Location, name: str, schema: JsonObject) -> Expr:
        known, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        entries: dict[str, Expr] = {}
        for key, value in mapping.items():
            if fault := entry_misfit(key, name, schema):
                self._problems.add(place / key, "invalid_value" if others else "unknown_key", *fault, key=True)
            elif key not in known or value is not None:
                inner = known.get(key) or as_mapping(others) or ANYTHING
                entry = self.value(value, place / key, f"{name}.{key:.60}", inner)
                entries[key] = Text((entry,)) if known.get(key) is TEXT and is_template(value) else entry
        for key in schema.get("required", ()):
            if key not in entries:
                self._problems.add(place, "missing_key", f'{name} has no "{key}"', f"add {key}")
        return mapping_of(entries)

    def _fits(self, value: Json, place: Location, name: str, schema: JsonObject) -> bool:
        if fault := misfit(value, name, schema):
            self._problems.add(place, "invalid_value", *fault)
        return fault is None


def mapping_of(entries: dict[str, Expr]) -> Expr:
    constants = {key: entry.value for key, entry in entries.items() if isinstance(entry, Const)}
    return Const(constants) if len(constants) == len(entries) else MappingOf(entries)


def entries_of(expr: Expr | None) -> dict[str, Expr] | None:
    """The entries of a mapping that was written out."""
    if isinstance(expr, Const) and (mapping := as_mapping(expr.value)) is not None:
        return {key: Const(value) for key, value in mapping.items()}
    return expr.entries if isinstance(expr, MappingOf) else None
