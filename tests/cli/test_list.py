"""Workflows that run by name: the project's, the user's own and the templates."""

import os

import pytest

import graphx
from graphx.adapters.files.catalogue import read_catalogue
from tests.mcp.client import Client
from tests.support.repository import write_files


def saying(word):
    return f"""\
version: 1
name: saying
description: Says {word}.
inputs: {{who: {{type: string, description: A name}}, times: {{type: integer, default: 2}}}}
nodes: {{done: {{type: terminal, outcome: success, output: {{said: "{word} {{{{ inputs.who }}}}"}}}}}}
"""


@pytest.fixture
def named(product):
    ours = {"both.yaml": saying("project"), "broken.yaml": "version: 1\nname: [\n", "both.test.yaml": ""}
    write_files(product.repository / ".graphx/workflows", ours)
    own = {"both.yaml": saying("user"), "mine.yml": saying("mine"), "research.yaml": saying("my research")}
    write_files(product.home / "workflows", own)
    return product


def test_list_gives_each_name_once_and_a_broken_one_hides_no_other(named):
    (named.home / "workflows" / os.fsdecode(b"caf\xe9.yaml")).write_text(saying("latin"))
    listed = {each["name"]: each for each in named.json("list", "-C", named.repository, cwd=named.outside)}

    kinds = {name: each["kind"] for name, each in listed.items()}
    assert kinds.items() >= {"both": "project", "mine": "user", "research": "user", "spec": "template"}.items()
    assert "both.test" not in listed
    assert [name for name, each in listed.items() if each["problems"]] == ["broken", "caf\ufffd"]
    assert (listed["both"]["description"], list(listed["both"]["inputs"])) == (
        "Says project.",
        ["who", "times"],
    )


@pytest.mark.parametrize(("settings", "default"), [('test = "make test"', "make test"), ("test = ", [])])
def test_a_template_is_listed_with_the_projects_test_if_that_can_be_read(local, settings, default):
    write_files(local.repository, {".graphx/config.toml": settings})
    listed = {each.name: each for each in read_catalogue(str(local.repository))}
    assert listed["review"].inputs["test_command"]["default"] == default


def test_list_prints_inputs_and_problems_as_plain_text(named):
    write_files(named.home / "workflows", {"red\x1b[31m.yaml": saying("red")})
    shown = " ".join(named.cli("list").stdout.split())

    assert "mine user Says mine. who string required. A name times integer default 2" in shown
    assert "broken project ✗ .graphx/workflows/broken.yaml:" in shown
    assert "\x1b" not in shown


@pytest.mark.slow
def test_the_users_workflow_is_run_tested_and_completed_by_name(named):
    cases = "cases: [{name: greets, inputs: {who: Ann}, expect: {outcome: success}}]"
    write_files(named.home / "workflows", {"mine.test.yaml": cases})
    asking = {"_GRAPHX_COMPLETE": "bash_complete", "COMP_WORDS": "graphx validate mi", "COMP_CWORD": "2"}

    assert named.json("run", "mine", "-i", "who=Ann")["output"] == {"said": "mine Ann"}
    assert named.json("test", "mine")["passed"]
    assert named.cli(env=asking).stdout.split() == ["plain,mine"]


def test_the_library_looks_in_the_home_that_it_is_given(named, local, monkeypatch):
    monkeypatch.setenv("GRAPHX_HOME", str(named.outside / "another"))
    report = graphx.run("mine", {"who": "Ann"}, directory=named.repository, home=named.home)

    assert report.output == {"said": "mine Ann"}
    with pytest.raises(graphx.InvalidWorkflow, match="no file, workflow or template"):
        graphx.load("mine", directory=named.repository)


@pytest.mark.slow
def test_mcp_lists_and_validates_the_users_workflow(named):
    client = Client(named)
    try:
        listed = client.call("list", workspace=str(named.repository))["workflows"]
        checked = client.call("validate", workflow="mine", workspace=str(named.repository))
    finally:
        client.close()

    assert [(each["name"], each.get("kind"), "problem" in each) for each in listed] == [
        ("both", None, False),
        ("broken", None, True),
        ("mine", "user", False),
        ("research", "user", False),
    ]
    assert checked["description"] == "Says mine."
