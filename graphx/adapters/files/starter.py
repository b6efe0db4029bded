"""The files that `graphx init` writes."""

import json
import shutil
from pathlib import Path

from graphx.adapters.files.packaged import packaged_folder
from graphx.adapters.files.project import holds_user_settings, project_folder, up_to_the_top
from graphx.adapters.files.proposals import as_toml, propose
from graphx.adapters.files.workflows import TEMPLATES
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import CONFIG


def create_starter(directory: str, name: str) -> list[Path]:
    """The schemas are refreshed. A workflow and the project's settings are never overwritten."""
    top = Path(directory, ".graphx")
    files = {top / "workflows" / f"{name}{end}": f"starter{end}" for end in (".yaml", ".test.yaml")}
    if taken := [path for path in files if path.exists()]:
        raise GraphXError("exists", f"{taken[0]} is there already", "name another workflow: graphx init NAME")
    (top / "workflows").mkdir(parents=True, exist_ok=True)
    config, proposed = Path(directory, CONFIG), propose(Path(directory))
    # A file here would hide the one of the project around it.
    is_new = not (holds_user_settings(Path(directory)) or project_folder(up_to_the_top(directory)))
    if is_new:
        config.write_text(as_toml(proposed), encoding="utf-8")
    for path, source in files.items():
        text = (TEMPLATES / "starter" / source).read_text(encoding="utf-8")
        if is_new and proposed.test not in ("", "make test"):
            text = text.replace("default: make test", f"default: {json.dumps(proposed.test)}")
        path.write_text(text.replace("name: starter", f'name: "{name}"'), encoding="utf-8")
    schemas = ("workflow.schema.json", "cases.schema.json")
    copies = (shutil.copyfile(packaged_folder("schemas") / each, top / each) for each in schemas)
    return [*files, *copies, *([config] if is_new else [])]
