"""The examples, with their own cases and on the real Codex."""

import re
import threading
from pathlib import Path

import pytest

from tests.branches.scenes import files_on, own_state, subjects
from tests.examples.scenes import EXAMPLES, PROJECT, SUMMARY, commit, resolving
from tests.support.repository import git
from tests.support.scripted_model import steps

ASPECTS = ["correctness", "documentation", "performance", "security", "tests"]


def run(product, name, *arguments, **options):
    return product.json("run", EXAMPLES / name / f"{name}.yaml", *arguments, **options)


def test_the_cases_pass_and_leave_nothing_unreached(product):
    files = product.json("test", EXAMPLES)["files"]
    assert {Path(file).parent.name: each["unreached"] for file, each in files.items()} == {
        "issue-to-pr": [],
        "review-panel": [],
        "task-list": [],
    }


@pytest.mark.slow
def test_an_issue_becomes_a_pull_request_with_its_summary(product, codex, model, github):
    commit(product.repository, PROJECT)
    remote, model.script = github.host(product.repository), resolving
    before = own_state(product.repository)

    report = run(product, "issue-to-pr", "-i", "issue=Spell the greeting\n\nIt says helo.", "--pr")

    (pull,) = github.pulls()
    assert (pull["url"], pull["title"]) == (report["branch"]["url"], "Spell the greeting")
    assert SUMMARY in pull["body"]
    assert subjects(remote, pull["headRefName"]) == ["Spell the greeting"]
    assert files_on(remote, pull["headRefName"])["greeting.txt"] == "hello\n"
    assert own_state(product.repository) == before


@pytest.mark.slow
def test_five_reviewers_write_at_once_and_a_sixth_combines_their_files(product, codex, model):
    together, before = threading.Barrier(5, timeout=90), own_state(product.repository)

    def script(request):
        assert "Give each finding a heading" in request.prompt
        *sources, target = re.findall(r"/\S+\.md", request.prompt)
        if sources:
            return steps(f"cat {' '.join(sources)} > {target}", answer={"blocking": 1})(request)
        if not request.step:
            together.wait()
        return steps(f"echo {Path(target).stem} > {target}")(request)

    model.script = script
    output = run(product, "review-panel")["output"]

    assert (sorted(Path(output["report"]).read_text().split()), output["blocking"]) == (ASPECTS, 1)
    assert own_state(product.repository) == before


@pytest.mark.slow
def test_a_task_list_gets_one_commit_an_item_and_a_rerun_goes_on_from_the_one_that_stuck(product, codex, model):
    tasks = "# Tasks\n\n- [x] Add one\n- [ ] Add two\n- [ ] Add three\n"
    commit(product.repository, {"TASKS.md": tasks, ".graphx/config.toml": 'test = "! grep -q wrong *.txt"\n'})
    stuck, asked = {"three"}, []

    def script(request):
        word = re.search(r"^Add (\w+)$", request.prompt, re.MULTILINE)[1]
        asked.extend([] if request.step else [word])
        tick = f"sed -i.old 's/. . Add {word}/[x] Add {word}/' TASKS.md; rm TASKS.md.old"
        return steps(f"echo {'wrong' if word in stuck else 'right'} > {word}.txt; {tick}")(request)

    model.script = script
    failed = run(product, "task-list", "--branch", "topic", code=1)
    stuck.clear()
    product.cli("rerun", failed["run"])

    assert asked == ["two", *["three"] * 4]
    assert subjects(product.repository) == ["Add two", "Add three"]
    for revision, file in (("topic^", "two.txt"), ("topic", "three.txt")):
        assert git(product.repository, "show", "--format=", "--name-only", revision).split() == [
            "TASKS.md",
            file,
        ]
    assert files_on(product.repository)["TASKS.md"] == tasks.replace("[ ]", "[x]")
