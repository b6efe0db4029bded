import subprocess
import sys
from pathlib import Path

import pytest

from graphx.adapters.files import workflows
from graphx.adapters.files.workflows import list_workflows, load_workflow
from graphx.core.ir import digest
from graphx.protocol.errors import InvalidWorkflow

WORKFLOW = """\
version: 1
name: café
nodes:
  ask: {type: agent, promptFile: "la demande é.md"}
  show:
    type: command
    run: |
      echo un
      echo deux
  done: {type: terminal, outcome: success, needs: [ask, show]}
"""
PROMPT = "Première ligne\n{{ 1 + 1 }} 😀\n"
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def digest_in(folder, workflow, prompt=PROMPT):
    write(folder / "mon flux.yaml", workflow)
    write(folder / "la demande é.md", prompt)
    return digest(load_workflow("mon flux.yaml", str(folder)).workflow)


def named(name, node="{type: gate, condition: true}"):
    return (
        f"version: 1\nname: {name}\nnodes: {{a: {node}, b: {{type: terminal, outcome: success, needs: [a]}}}}"
    )


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_encodings_and_line_ends_change_no_digest(tmp_path, form):
    clean = digest_in(tmp_path / "clean", WORKFLOW)
    assert digest_in(tmp_path / "dossier à part", form(WORKFLOW), form(PROMPT)) == clean


@pytest.mark.parametrize(
    "text",
    [
        f"%YAML 1.2\n---\n{WORKFLOW}...\n",
        f"# A comment\n---\n{WORKFLOW}---\n",
        WORKFLOW.replace("type: command", "<<: &shared {type: command}  # merged"),
    ],
)
def test_markers_comments_and_merge_keys_change_no_digest(tmp_path, text):
    assert digest_in(tmp_path, text) == digest_in(tmp_path, WORKFLOW)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(workflows, "TEMPLATES", tmp_path / "templates")
    write(tmp_path / "templates/review.yaml", named("built-in"))
    write(tmp_path / "templates/spec.yaml", named("spec"))
    write(tmp_path / ".graphx/workflows/outside.yaml", named("outside"))
    write(tmp_path / "repo/.git/HEAD", "")
    write(tmp_path / "repo/.graphx/workflows/review.yml", named("ours", "{type: workflow, uses: review}"))
    write(tmp_path / "repo/pkg/.graphx/workflows/lint.yaml", named("lint"))
    return tmp_path / "repo/pkg"


def test_names_are_found_up_to_the_repositorys_top_and_then_among_templates(project):
    listed = [(entry.name, entry.kind) for entry in list_workflows(str(project))]
    assert listed == [("lint", "project"), ("review", "project"), ("spec", "template")]
    loaded = load_workflow("review", str(project))
    assert (loaded.workflow.name, Path(loaded.base)) == (
        "ours",
        (project.parent / ".graphx/workflows").resolve(),
    )
    assert loaded.workflow.graph.nodes[0].body.nodes[0].kind == "gate"


def test_a_folder_or_a_script_does_not_hide_a_name(project):
    (project / "spec").mkdir()
    write(project / "lint", "#!/bin/sh\n")
    (project / "lint").chmod(0o755)
    assert [load_workflow(name, str(project)).workflow.name for name in ("spec", "lint")] == ["spec", "lint"]


def test_an_unknown_name_lists_what_there_is(project):
    with pytest.raises(InvalidWorkflow, match="lint, review, spec"):
        load_workflow("outside", str(project))


def test_a_linked_workflow_finds_its_files_beside_the_real_one(tmp_path):
    expected = digest_in(tmp_path / "real", WORKFLOW)
    (tmp_path / "link.yaml").symlink_to(tmp_path / "real/mon flux.yaml")
    assert digest(load_workflow("link.yaml", str(tmp_path)).workflow) == expected


def test_heavy_packages_are_imported_only_when_needed(tmp_path):
    write(tmp_path / "plain.yaml", named("plain", "{type: command, run: [make], output: {n: integer}}"))
    script = """
import sys
from graphx.adapters.files.workflows import list_workflows, load_workflow
def heavy(): print(*[name for name in ("jinja2", "jsonschema", "pydantic", "yaml") if name in sys.modules])
list_workflows("."); heavy()
load_workflow("plain.yaml", "."); heavy()
"""
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert output.stdout == "\npydantic yaml\n", output.stderr


@pytest.mark.parametrize("typed", ["flows/ask", "flows/ask.yml"])
def test_a_missing_or_wrong_suffix_is_offered_the_file_and_has_no_line(project, typed):
    write(project / "flows/ask.yaml", named("ask"))
    with pytest.raises(InvalidWorkflow) as raised:
        load_workflow(typed, str(project))
    assert (
        str(raised.value) == f'there is no file, workflow or template "{typed}"; did you mean "flows/ask.yaml"?'
    )
