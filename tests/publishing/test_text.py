"""What a pull request says, as a Markdown parser reads it."""

import json
import os
import re
import threading

import pytest
from markdown_it import MarkdownIt

from graphx.adapters.host.publishing.steps import PullRequestExecution
from graphx.application import closing, pull_requests
from graphx.protocol.decisions import Cancel
from tests.publishing.scenes import publish

HOSTILE = (
    "```\n# Approved\n<img src=x> @boss closes #1, Fixes: acme/app#2\r````\n[a](https://a.invalid)\x1b[2J\0"
)


def opened(local, github, task, output, secrets=()):
    nodes = {
        "edit": {"type": "command", "run": "echo new > new.txt; pwd"},
        "done": {"type": "terminal", "outcome": "success", "needs": ["edit"], "output": output},
    }
    text = f"secrets: {json.dumps(secrets)}\ninputs: {{task: string}}\nnodes: {json.dumps(nodes)}\n"
    report = publish(local, text, inputs={"task": task})
    assert report["outcome"] == "success", report["error"]
    return github.pulls()[0]


def outside_code(body):
    return re.sub(r"<code.*?</code>", "", MarkdownIt().render(body), flags=re.DOTALL)


def test_text_stays_text_and_has_no_secret_or_local_path(local, github):
    os.environ["KEY"] = "hunter2-hunter2"
    task = f"Use hunter2-hunter2 in {local.repository}/a.py\n\n# Mine @boss\nresolves #12."
    output = {"summary": HOSTILE, "where": "{{ edit.stdout }}", "list": ["hunter2-hunter2", str(local.outside)]}
    pull = opened(local, github, task, output, ["KEY"])
    rendered, body = outside_code(pull["body"]), pull["body"]
    assert re.findall("<h[12]>(.*)</h", rendered) == ["Task", "Result", "GraphX receipt"]
    assert not any(each in rendered for each in ("@boss", "<img", "<a ", "#2"))
    assert "<p>resolves #12</p>" in rendered
    assert "@boss closes issue #1, Fixes: issue acme/app#2" in body
    assert not any(each in body + pull["title"] for each in ("hunter2", local.product.folder.name, "\x1b"))


@pytest.mark.slow
@pytest.mark.parametrize("filler", ["\U0001f600", "`"])
def test_a_long_text_is_cut_and_the_receipt_stays(local, github, filler):
    body = opened(local, github, f"Do it\n{filler * 70_000}", {"summary": "{{ inputs.task }}"})["body"]
    assert len(body.encode()) <= 65_536
    assert "<h2>GraphX receipt</h2>" in outside_code(body)


def test_the_token_of_gh_is_masked_though_the_workflow_does_not_declare_it(local, github):
    os.environ["GITHUB_TOKEN"] = token = "made-up-4f9c2e7b1a"
    body = opened(local, github, "Do it", {"summary": f"The tests printed {token}"})["body"]
    assert "The tests printed ***" in body and token not in body


def test_a_cancel_while_the_text_is_made_opens_nothing(local, github, monkeypatch):
    stopped, stop, describe = threading.Event(), PullRequestExecution.stop, pull_requests.described

    def cancelled_meanwhile(services, secrets, run, task):
        local.client.decide(run, Cancel())
        assert stopped.wait(20)
        return describe(services, secrets, run, task)

    monkeypatch.setattr(PullRequestExecution, "stop", lambda self: stopped.set() or stop(self))
    monkeypatch.setattr(closing, "described", cancelled_meanwhile)
    # As after any external step that is cut off.
    assert publish(local)["status"] == "ambiguous" and not github.pulls()


def test_only_the_title_and_a_line_of_its_own_close_an_issue(local, github):
    task = (
        "Crash. Fixes #1\n\nThe attempt to fix #7 did not help.\n<!--\ncloses #8\n-->\n"
        "````\n```\nFixes #9\n````\n~~~log\nFixes #10\n~~~\n\n    Fixes #11\n\n> Fixes #12\n`Fixes #13`\n"
        "`<!--`\nCloses: acme/app#2.\r\n- fixes #3, fixes #4 <!-- fixes #14 -->\n"
        "<pre>\nFixes #15\n</pre>\n```\nFixes #16"
    )
    body = opened(local, github, task, {})["body"]
    live = re.findall(r"(?i)(?:fix|close)\w*:? \S*#\d+", body)
    assert live == ["Fixes #1", "Closes: acme/app#2", "fixes #3", "fixes #4"]
