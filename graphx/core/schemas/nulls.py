"""Strict structured output makes every property required, so a model says "absent" with null."""

from graphx.core.schemas.structure import resolver
from graphx.protocol.values import Json


class NullDropper:
    """Removes the nulls that one field's schema refuses, where it would accept no value at all."""

    def __init__(self, root: Json) -> None:
        self._resolve = resolver(root)
        self._nullable: dict[int, bool] = {}

    def accepts_null(self, schema: Json) -> bool:
        if id(schema) not in self._nullable:
            self._nullable[id(schema)] = self._accepts_null(schema)
        return self._nullable[id(schema)]

    def _accepts_null(self, schema: Json) -> bool:
        if isinstance(schema, bool):
            return schema
        accepts = self.accepts_null
        return (
            "null" in schema.get("type", "null")
            and None in schema.get("enum", [None])
            and schema.get("const") is None
            and ("$ref" not in schema or accepts(self._resolve(schema["$ref"])))
            and all(map(accepts, schema.get("allOf", ())))
            and any(map(accepts, schema.get("anyOf", [True])))
            and sum(map(accepts, schema.get("oneOf", [True]))) == 1
            and not accepts(schema.get("not", False))
            and accepts(schema.get("then" if accepts(schema.get("if", True)) else "else", True))
        )

    def drop(self, schemas: list[Json], value: Json) -> Json:
        if not schemas or value.__class__ not in (list, dict):
            return value
        schemas = self._alternatives(schemas)
        if value.__class__ is list:
            return [self.drop(_of_item(schemas, at), item) for at, item in enumerate(value)]
        kept: dict[str, Json] = {}
        for name, item in value.items():
            owners = [schema for schema in schemas if name in schema.get("properties", ())]
            inner = [owner["properties"][name] for owner in owners]
            is_optional = any(name not in owner.get("required", ()) for owner in owners)
            if item is not None or not is_optional or any(map(self.accepts_null, inner)):
                others = [s["additionalProperties"] for s in schemas if "additionalProperties" in s]
                kept[name] = self.drop(inner or others, item)
        return kept

    def _alternatives(self, schemas: list[Json]) -> list[Json]:
        """Every schema that may apply to a value that has one of these."""
        found: dict[int, Json] = {}
        pending = list(schemas)
        for schema in pending:
            if schema.__class__ is dict and id(schema) not in found:
                found[id(schema)] = schema
                pending += [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
                pending += [self._resolve(schema["$ref"])] if "$ref" in schema else []
        return list(found.values())


def _of_item(schemas: list[Json], at: int) -> list[Json]:
    return [
        s["prefixItems"][at] if at < len(s.get("prefixItems", ())) else s.get("items", True) for s in schemas
    ]
