"""What makes a schema unusable, found before a run starts."""

import re
from collections.abc import Callable, Iterator
lazy from graphlib import CycleError, TopologicalSorter

import msgspec

from graphx.core.expressions.operations import excerpt
from graphx.core.schemas.structure import CLASSES, IN_PLACE, KEYWORDS, parts, places, resolver
from graphx.core.schemas.validation import compile_pattern, compile_schema, faults, schema_faults, shape_fault
from graphx.core.suggest import closest, suggest
from graphx.protocol import limits
from graphx.protocol.errors import Misfit, joined
from graphx.protocol.values import Json

_TYPE_NAMES = {
    "str": "string", "text": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array",
    "dict": "object", "map": "object",
}  # fmt: skip
_OTHER_KEYWORDS = {
    "nullable": 'add "null" to its `type`, as in `type: [string, "null"]`',
    "optional": "give it a `default`",
    "options": "list the values under `enum`",
    "choices": "list the values under `enum`",
    "dependencies": "use `dependentRequired` or `dependentSchemas`",
    "additionalItems": "use `prefixItems` with `items`",
}


def schema_problems(schema: Json) -> list[Misfit]:
    """The rest of GraphX takes only schemas that have no problems."""
    if fault := shape_fault(schema):
        cause, fix = fault
        return [(f"the schema {cause}", fix)]
    if problems := _structure_problems(schema):
        return problems
    if schema.__class__ is not dict or "default" not in schema:
        return []
    fix = 'add "null" to its `type`' if schema["default"] is None else "change the default or the schema"
    return [(cause, joined(hint, fix)) for cause, hint in faults(schema, schema["default"], "default")]


def _structure_problems(schema: Json) -> list[Misfit]:
    found = places(schema)
    if len(found) > limits.SCHEMA_PARTS:
        return [(f"the schema has more than {limits.SCHEMA_PARTS:,} parts", "simplify it")]
    problems = [_at(pointer, *problem) for pointer, part in found.items() for problem in _slips(part)]
    if problems:
        return problems
    if broken := schema_faults(schema):
        return [(f"the schema's `{at[2:] or '#'}` {reason}", "correct it") for at, reason in broken]
    resolve = resolver(schema)
    objects = {pointer: part for pointer, part in found.items() if part.__class__ is dict}
    for pointer, part in objects.items():
        problems += [_at(pointer, *problem) for problem in _unsupported(part, part is schema, resolve)]
    return problems or _expansion_problems(objects, resolve)


def _at(pointer: str, cause: str, fix: str) -> Misfit:
    return cause if pointer == "#" else f"at `{pointer[2:]}`, {cause}", fix


def _slips(part: Json) -> Iterator[Misfit]:
    if part.__class__ is str:
        yield f"{excerpt(part)} is not a schema", f"write `{{type: {part if part in CLASSES else '...'}}}`"
    if part.__class__ is not dict:
        return
    for keyword in part:
        if keyword not in KEYWORDS and not keyword.startswith("x-"):
            guess = closest(keyword, KEYWORDS)
            fix = (
                f"did you mean `{guess}`?"
                if guess
                else "remove it, or put an object's fields under `properties`"
            )
            yield f"{excerpt(keyword)} is not a supported schema keyword", _OTHER_KEYWORDS.get(keyword, fix)
    names = part.get("type", [])
    for name in names if names.__class__ is list else [names]:
        if name is None:
            yield "a `type` is empty", 'write "null" in quotes for the type of null'
        elif isinstance(name, str) and name not in CLASSES:
            yield f"{excerpt(name)} is not a type", _type_fix(name)
    if part.get("required") is True:
        yield "`required` lists properties", "remove it: a field is required unless it has a `default`"
    if part.get("required") is False:
        yield "`required` lists properties", "remove it, and give the field a `default` to make it optional"
    if part.get("enum") == []:
        yield "`enum` is empty, so no value fits", "list the values"


def _type_fix(name: str) -> str:
    if listed := re.fullmatch(r"(\w{1,9})\[\]|(?:[lL]ist|[aA]rray)[\[<](\w{1,9})[\]>]", name):
        item = listed[1] or listed[2]
        return f"write `{{type: array, items: {_TYPE_NAMES.get(item, item)}}}`"
    if optional := re.fullmatch(r"(\w{1,9})(?:\?| ?\| ?(?:null|None))", name):
        return f'write `{{type: [{_TYPE_NAMES.get(optional[1], optional[1])}, "null"], default: null}}`'
    if name in ("choice", "enum"):
        return "write `{enum: [a, b]}` in place of the `type`"
    return suggest(_TYPE_NAMES.get(name, name), CLASSES, "")


def _unsupported(part: Json, is_root: bool, resolve: Callable[[str], Json]) -> Iterator[Misfit]:
    if "$id" in part and not is_root:
        yield "an inner `$id` is not supported", "remove it, and refer to `#/$defs/NAME`"
    if "$ref" in part and resolve(part["$ref"]) is None:
        local = part["$ref"].startswith("#")
        cause = "names no schema in this field" if local else "is remote or names a file, which is refused"
        yield (
            f"the `$ref` {excerpt(part['$ref'])} {cause}",
            "put it under `$defs` and refer to `#/$defs/NAME`",
        )
    for pattern in [*part.get("patternProperties", ()), *([part["pattern"]] if "pattern" in part else [])]:
        try:
            compile_pattern(pattern)
            if pattern in part.get("patternProperties", ()):
                compile_schema(msgspec.json.encode({"patternProperties": {pattern: {"type": "null"}}}))
        except ValueError as error:
            cause = str(error).partition("\n")[0][:80]
            yield (
                f"the pattern {excerpt(pattern)} is not valid ({cause})",
                "write it for RE2, with no look-around, back-reference or count above 1000",
            )


def _expansion_problems(objects: dict[str, Json], resolve: Callable[[str], Json]) -> list[Misfit]:
    """Counts the schemas that apply to one value, which references can make endless or exponential."""
    applied: dict[int, list[int]] = {}
    for part in objects.values():
        applied[id(part)] = [id(inner) for keyword, _, inner in parts(part) if keyword in IN_PLACE]
        if "$ref" in part:
            applied[id(part)].append(id(resolve(part["$ref"])))
    sizes: dict[int, int] = {}
    depths: dict[int, int] = {}
    try:
        for part in TopologicalSorter(applied).static_order():
            sizes[part] = 1 + sum(sizes[inner] for inner in applied.get(part, ()))
            depths[part] = 1 + max((depths[inner] for inner in applied.get(part, ())), default=0)
            if sizes[part] > limits.SCHEMA_PARTS or depths[part] > limits.NESTING:
                return [("the schema's `$ref`s expand too far", "simplify it")]
    except CycleError:
        return [
            ("a cycle of `$ref`s never ends", "a schema may refer to itself only for a property or an item")
        ]
    return []
