"""What only an approval has: choices that come from templates, and what to do when its time runs out."""

from graphx.core.compiler.drafts import Draft
from graphx.core.compiler.problems import Problems
from graphx.core.compiler.values import ValueReader, is_template, mapping_of
from graphx.core.expressions.tree import Expr
from graphx.core.fields import schema_problems
from graphx.core.schemas.structure import is_object_schema
from graphx.core.wording import as_list, as_mapping
from graphx.protocol.values import Json, JsonObject


def without_choices(node: Draft, values: ValueReader) -> JsonObject:
    """Its `output`, less each `enum` that holds a template. Those go to the parameter `choices`."""
    output, place = node.keys["output"], node.at("output")
    is_whole = is_object_schema(output)
    fields, place = (dict(output["properties"]), place / "properties") if is_whole else (dict(output), place)
    choices: dict[str, Expr] = {}
    for name, written in fields.items():
        schema = as_mapping(written) or {}
        if _has_template(enum := schema.get("enum")):
            rest: JsonObject = {"type": "string"} | {key: it for key, it in schema.items() if key != "enum"}
            fields[name], item = rest, {"type": rest["type"]}
            wanted: JsonObject = {"type": "array", "items": {} if schema_problems(item) else item}
            choices[name] = values.fitting(enum, place / name / "enum", f"the enum of {name:.60}", wanted)
    if choices:
        node.params["choices"] = mapping_of(choices)
    return output | {"properties": fields} if is_whole else fields


def _has_template(enum: Json) -> bool:
    return any(map(is_template, as_list(enum) or [enum]))


def check_timeout(node: Draft, problems: Problems) -> None:
    if "onTimeout" in node.keys and "timeout" not in node.keys and node.sound:
        message = f'"{node.id}" has onTimeout but no timeout, so it would wait for ever'
        problems.add(node.at("onTimeout"), "missing_key", message, "add timeout, such as 30m", key=True)
