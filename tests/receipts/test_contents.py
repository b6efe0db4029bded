"""A receipt names agents and tokens, and can be shown to anyone."""

import json
import re

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

import graphx
from graphx.application.publicity import PublicText
from graphx.application.secrets import Secrets
from graphx.core.engine.records import Run, RunState
from graphx.core.engine.site import Site
from graphx.protocol.decisions import Answer
from graphx.protocol.receipts import Check
from graphx.protocol.workspace import Place
from tests.branches.scenes import on_branch
from tests.receipts.scenes import CHECKED, EDIT, said, verifier, verify, workflow


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/srv/my project/bin/test -x /srv/my project", "./bin/test -x ."),
        ("cat {home}/worktrees/3f9a/work-1-.merged/src/a.py", "cat ./src/a.py"),
        ("cat {home}/artifacts/3f9a/files/notes.md", "cat …/notes.md"),
        (
            "PATH=/home/ann/bin:/opt/ann/x/bin ~/venv/bin/python -I/Users/ann/inc",
            "PATH=…/bin:…/bin …/python -I…/inc",
        ),
        ("cd /home/ann; cat '/home/ann/Tax Papers/a.txt' >/tmp/x/out", "cd …; cat '…/a.txt' >…/out"),
        ("sh -c '/home/ann/bin/lint --all src/a.py'", "sh -c '…/lint --all src/a.py'"),
        ("open file:///home/ann/docs/a.html ${{X:-/home/ann/x}}", "open file://…/a.html ${{X:-…/x}}"),
        ("curl https://ann:pw@example.com/home/page", "curl https://***@example.com/home/page"),
        ("psql postgres://ann:p@ss@db/app", "psql postgres://***@db/app"),
        ("/usr/bin/env grep '/api/v1' src/home/a ./tmp/b $X/tmp/c 2>/dev/null | sed s/tmp/b/", None),
    ],
)
def test_a_local_path_is_shortened_and_other_text_stays(local, text, shown):
    place = Place("/srv/my project", "/srv/my project")
    run = Run("3f9a", "", "", None, {}, "host", RunState(Site(place), "", ""), "")
    public = PublicText(local.services, run, Secrets((), {}))
    assert public(text.format(home=local.services.home)) == (shown or text).format()


def test_no_secret_input_log_or_path_is_told_even_by_a_process_without_the_secret(local, monkeypatch):
    monkeypatch.setenv("TOKEN", secret := "s3cr3t-value-of-token")
    check = verifier(["sh", "-c", "echo LOG$0", "{{ edit.stdout }}", str(local.outside / "tool")])
    text = workflow(
        head="secrets: [TOKEN]\ninputs: {task: string}",
        edit={**EDIT, "run": "touch new.txt; printf $TOKEN"},
        check=check,
        ask={"type": "approval", "needs": ["check"], "prompt": "PROMPT {{ inputs.task }}"},
    )
    run = on_branch(local, text, inputs={"task": "TASK to do"})["run"]
    report = local.decide(run, Answer("ask", True, f"saw {secret} in {local.repository}/new.txt"))
    with_secret = graphx.receipt(run)
    monkeypatch.delenv("TOKEN")
    assert graphx.receipt(run) == with_secret and verify(local)
    assert said(report)["approvals"][0]["note"] == "saw *** in ./new.txt"
    assert said(report)["checks"][0]["command"] == "sh -c 'echo LOG$0' *** …/tool"
    told = json.dumps(with_secret.to_dict()) + with_secret.markdown()
    assert not re.search(f"{secret}|TASK|PROMPT|{local.product.folder.name}", told)


def test_the_markdown_keeps_text_as_text_and_a_wide_map_short(local):
    receipt = graphx.receipt(on_branch(local, CHECKED)["run"])
    hostile = "`` ` <img src=x> [a](b) @all\n\n# closes #1 \x1b[0m `"
    items = [Check(f"each[{n}]/check", "verifier", "passed", True, True, f"test {n}") for n in range(1000)]
    others = [
        Check(f"n{n}", "verifier", "passed", True, True, hostile * 99, hostile, hostile) for n in range(99)
    ]
    no = Check("each[1000]/check", "verifier", "failed", True, True, "false")
    text = replace(receipt, predicate=replace(receipt.predicate, checks=(*items, *others, no))).markdown()
    outside_code = re.sub("<code>.*?</code>", "", MarkdownIt().render(text))
    assert not re.search("img|@all|closes|href", outside_code) and "\x1b" not in text
    assert "`each[*]/check` (verifier) passed on these files, 1,000 times" in text and len(text) < 10_000
    assert "Not verified" in text and "`each[1000]/check` (verifier) **said no**" in text
    assert "does not prove" in text


def test_an_llm_node_is_listed_with_the_model_that_answered(local):
    from pydantic_ai.models.test import TestModel

    text = "version: 1\nname: ask" + workflow(say={"type": "llm", "model": "fast", "prompt": "Hello"})
    report = graphx.run(text, directory=local.repository, models={"fast": TestModel(model_name="real-1")})
    (agent,) = graphx.receipt(report).predicate.agents
    assert (agent.node, agent.provider, agent.model, agent.model_reported) == ("say", "llm", "real-1", True)
    assert agent.usage == report.usage and agent.usage.total_tokens
