"""The schemas that most workflows have, which need no jsonschema: its import costs more than they do."""

from typing import Final

from graphx.protocol.values import Json

CLASSES: Final[dict[str, tuple[type, ...]]] = {
    "string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,),
    "object": (dict,), "null": (type(None),),
}  # fmt: skip


def _are_names(value: Json) -> bool:
    return value.__class__ is list and all(isinstance(n, str) for n in value) and len(set(value)) == len(value)


def is_plain(schema: Json) -> bool:
    """True only for a valid schema. False says nothing."""
    if schema.__class__ is not dict:
        return isinstance(schema, bool)
    for keyword, value in schema.items():
        match keyword:
            case "default":
                valid = True
            case "description" | "title":
                valid = isinstance(value, str)
            case "type":
                names = value if value.__class__ is list else [value]
                valid = _are_names(names) and names and CLASSES.keys() >= set(names)
            case "enum":
                valid = value.__class__ is list and value
            case "required":
                valid = _are_names(value)
            case "items" | "additionalProperties":
                valid = is_plain(value)
            case "properties":
                valid = value.__class__ is dict and all(map(is_plain, value.values()))
            case "minimum" | "maximum":
                valid = value.__class__ in (int, float)
            case "minLength" | "maxLength" | "minItems" | "maxItems":
                valid = value.__class__ is int and value >= 0
            case _:
                valid = False
        if not valid:
            return False
    return True


def plainly_fits(schema: Json, value: Json) -> bool:
    """True only for a value that fits. False says nothing, so every refusal is jsonschema's."""
    if schema.__class__ is bool:
        return schema
    kind = value.__class__
    for keyword, rule in schema.items():
        match keyword:
            case "type":
                fits = kind in CLASSES[rule] if rule.__class__ is str else any(kind in CLASSES[n] for n in rule)
            case "default" | "description" | "title":
                fits = True
            case "enum":
                fits = kind in (str, int) and value in rule and rule[rule.index(value)].__class__ is kind
            case "items":
                fits = kind is not list or all(plainly_fits(rule, item) for item in value)
            case "required":
                fits = kind is not dict or all(name in value for name in rule)
            case "properties":
                fits = kind is not dict or all(plainly_fits(rule[n], value[n]) for n in value if n in rule)
            case "additionalProperties":
                known = schema.get("properties", ())
                fits = kind is not dict or all(plainly_fits(rule, value[n]) for n in value if n not in known)
            case "minimum" | "maximum":
                fits = kind in (int, float) and (value >= rule if keyword == "minimum" else value <= rule)
            case "minLength" | "minItems":
                fits = kind in (str, list) and len(value) >= rule
            case "maxLength" | "maxItems":
                fits = kind in (str, list) and len(value) <= rule
            case _:
                fits = False
        if not fits:
            return False
    return True
