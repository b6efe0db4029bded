"""The files that `graphx init` writes."""

import shutil
from pathlib import Path

from graphx.adapters.files.packaged import packaged_folder
from graphx.adapters.files.workflows import TEMPLATES
from graphx.protocol.errors import GraphXError


def create_starter(directory: str, name: str) -> list[Path]:
    """The schemas are refreshed. A workflow is never overwritten."""
    top = Path(directory, ".graphx")
    files = {top / "workflows" / f"{name}{end}": f"starter{end}" for end in (".yaml", ".test.yaml")}
    if taken := [path for path in files if path.exists()]:
        raise GraphXError("exists", f"{taken[0]} is there already", "name another workflow: graphx init NAME")
    (top / "workflows").mkdir(parents=True, exist_ok=True)
    for path, source in files.items():
        text = (TEMPLATES / "starter" / source).read_text(encoding="utf-8")
        path.write_text(text.replace("name: starter", f'name: "{name}"'), encoding="utf-8")
    schemas = ("workflow.schema.json", "cases.schema.json")
    return [*files, *(shutil.copyfile(packaged_folder("schemas") / each, top / each) for each in schemas)]
