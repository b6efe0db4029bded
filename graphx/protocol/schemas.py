"""The JSON Schemas of the public contracts. `make schemas` writes them to schemas/."""

import json
import sys
from pathlib import Path

import msgspec
from pydantic.json_schema import GenerateJsonSchema, NoDefault, models_json_schema
from pydantic_core.core_schema import WithDefaultSchema

from graphx.protocol.cases import CaseFile
from graphx.protocol.events import Event
from graphx.protocol.report import Report
from graphx.protocol.values import JsonObject
from graphx.protocol.workflow import SHAPES, WorkflowFile

# A msgspec contract gets its schema by a line here.
RECORDS: dict[str, type] = {
    "cases": CaseFile,
    "event": Event,
    "report": Report,
}


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def get_default_value(self, schema: WithDefaultSchema) -> object:
        """An empty default only stands for a key that is left out."""
        default = super().get_default_value(schema)
        return default or NoDefault


def _workflow() -> JsonObject:
    models = [WorkflowFile, *SHAPES.values()]
    _, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_Plain)
    definitions: JsonObject = schema["$defs"]
    for definition in definitions.values():
        if nodes := definition.get("properties", {}).get("nodes"):
            nodes["additionalProperties"] = {"$ref": "#/$defs/Node"}
    definitions["Node"] = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(SHAPES)}},
        "allOf": [
            {"if": {"properties": {"type": {"const": kind}}}, "then": {"$ref": f"#/$defs/{model.__name__}"}}
            for kind, model in SHAPES.items()
        ],
    }
    return {**definitions.pop("WorkflowFile"), "$defs": definitions}


def schema_files() -> dict[str, str]:
    """Each file's text, by its name."""
    schemas = {"workflow": _workflow()} | {
        name: msgspec.json.schema(record) for name, record in RECORDS.items()
    }
    dialect = {"$schema": GenerateJsonSchema.schema_dialect}
    return {
        f"{name}.schema.json": json.dumps(dialect | schema, indent=2) + "\n" for name, schema in schemas.items()
    }


if __name__ == "__main__":
    for name, text in schema_files().items():
        Path(sys.argv[1], name).write_text(text)
