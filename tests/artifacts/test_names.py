"""`run.id` and `run.artifacts` in expressions, and nodes that are named `run`."""

import json
from pathlib import Path

import pytest

import graphx
from graphx.protocol.errors import InvalidWorkflow


def workflow(output, **nodes):
    done = {"type": "terminal", "outcome": "success", "needs": list(nodes), "output": output}
    return "nodes: " + json.dumps(nodes | {"done": done})


def command(run, **keys):
    return {"type": "command", "run": run, **keys}


def test_command_and_expressions_know_one_folder_outside_the_workspace(local):
    write = command('echo found > "$GRAPHX_ARTIFACTS/notes.md"', sideEffect="none")
    report = local.run(workflow({"id": "{{ run.id }}", "folder": "{{ run.artifacts }}"}, write=write))

    folder = Path(report["output"]["folder"])
    assert report["output"]["id"] == report["run"]
    assert (folder / "notes.md").read_text() == "found\n" and not folder.is_relative_to(local.repository)


def test_sub_workflow_in_a_worktree_reads_the_run_though_its_parent_has_a_node_named_run(local):
    say = command(["printf", "{{ run.id }}"])
    inner = local.product.workflow(workflow({"id": "{{ say.stdout }}"}, say=say), "inner.yaml")
    work = {"type": "worktree", "needs": ["run"], "nodes": {"sub": {"type": "workflow", "uses": inner}}}
    output = {"inner": "{{ work.sub.id }}", "outer": "{{ run.stdout }}"}

    report = local.run(workflow(output, run=command("printf mine"), work=work))

    assert report["output"] == {"inner": report["run"], "outer": "mine"}


def test_item_named_run_hides_the_run_only_inside_its_map(local):
    each = {"type": "map", "over": ["a"], "as": "run", "nodes": {"say": command(["printf", "{{ run }}"])}}

    report = local.run(workflow({"item": "{{ each.items[0].say.stdout }}", "id": "{{ run.id }}"}, each=each))

    assert report["output"] == {"item": "a", "id": report["run"]}


def test_machine_node_named_run_has_no_value_before_its_first_step(local):
    first = command(["printf", "{{ run is defined }}"], next="run")
    nodes = {"first": first, "run": command("true", next="end")}
    machine = {"type": "machine", "start": "first", "maxSteps": 3, "nodes": nodes}

    report = local.run(workflow({"said": "{{ steps.first.stdout }}"}, steps=machine))

    assert report["output"] == {"said": "false"}


def test_unknown_field_of_the_run_is_refused(local):
    with pytest.raises(InvalidWorkflow, match="artifacts"):
        local.start(workflow({}, say=command(["echo", "{{ run.artefacts }}"])))


def note(context: graphx.Context, run: str) -> None:
    assert context.env["GRAPHX_ARTIFACTS"] == str(context.artifacts)
    (context.artifacts / "id").write_text(run)


def test_function_of_a_built_workflow_writes_an_artifact(local):
    flow = graphx.Builder("built")
    flow.function("note", note, with_={"run": "{{ run.id }}"}, side_effect="none")
    flow.terminal("done", outcome="success", needs=["note"])

    report = graphx.run(flow.build(), directory=local.repository)

    assert Path(report.artifacts, "id").read_text() == report.run


def test_workflow_test_gives_the_run_an_id(product):
    path = product.workflow(workflow({"id": "{{ run.id }}"}, say=command(["echo", "{{ run.artifacts }}"])))
    cases = product.outside / "workflow.test.yaml"
    cases.write_text(
        "cases: [{name: id, results: {say: {}}, expect: {outcome: success, output: {id: rehearsal}}}]"
    )

    product.cli("test", path)
