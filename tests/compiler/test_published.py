"""The generated schemas and the examples in the docs."""

import json
import re
from pathlib import Path

from jsonschema import Draft202012Validator

from graphx.adapters.files.documents import read_document
from graphx.adapters.files.workflows import load_text
from graphx.core.compiler.shapes import keys_of
from graphx.protocol.keys import RETRY
from graphx.protocol.schemas import schema_files
from graphx.protocol.workflow import SHAPES, WorkflowFile

ROOT = Path(__file__).parents[2]


def test_the_schemas_are_current():
    written = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    assert written == schema_files(), "run `make schemas`"


def test_the_workflow_schema_takes_every_kind_and_refuses_slips():
    schema = json.loads(schema_files()["workflow.schema.json"])
    Draft202012Validator.check_schema(schema)
    validator, data = Draft202012Validator(schema), read_document(ROOT / "tests/compiler/every_kind.yaml").data
    validator.validate(data)
    for slip in ({"dependsOn": ["a"]}, {"retry": {"maxAttempts": "three"}}, {"type": "shell"}):
        assert not validator.is_valid({**data, "nodes": {"push": data["nodes"]["push"] | slip}})


def test_every_whole_example_in_the_docs_compiles(tmp_path):
    """A block whose first line is `# name.yaml` is also a file that later ones on its page can use."""
    count = 0
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))):
        for _, block in re.findall(r"^( *)```ya?ml\n(.*?)^\1```", page.read_text(), re.S | re.M):
            if name := re.match(r"# ([\w-]+\.yaml)\n", block):
                (tmp_path / name[1]).write_text(block)
            if re.search(r"^ *version: ", block, re.M):
                for prompt in re.findall(r"promptFile: ([\w/.-]+)", block):
                    (tmp_path / prompt).parent.mkdir(parents=True, exist_ok=True)
                    (tmp_path / prompt).write_text("A prompt.")
                count += bool(load_text(block, str(tmp_path)).workflow.graph.nodes)
    assert count >= 4


def test_the_reference_names_every_key():
    page = (ROOT / "docs/workflows.md").read_text()
    keys = {key for model in (WorkflowFile, *SHAPES.values()) for key in keys_of(model)}
    assert [key for key in (*keys, *SHAPES, *RETRY["properties"]) if f"`{key}`" not in page] == []
