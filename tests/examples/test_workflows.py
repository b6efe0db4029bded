"""The examples, with their own cases and on the real Codex."""

import re
import threading
from pathlib import Path

import pytest

from tests.branches.scenes import files_on, own_state, subjects
from tests.examples.scenes import APPROVED, EXAMPLES, PROJECT, SUMMARY, commit, resolving
from tests.support.repository import git
from tests.support.scripted_model import steps

ASPECTS = ["correctness", "documentation", "performance", "security", "tests"]


def run(product, name, *arguments, **options):
    return product.json("run", EXAMPLES / name / f"{name}.yaml", *arguments, **options)


def test_the_cases_pass_and_reach_all_that_can_be_reached(product):
    files = product.json("test", EXAMPLES)["files"]
    # The template can run without tests, which `has_tests` rules out, and with another vendor's reviewer.
    untested = ["change/work/tests is never switched off", "change/work/patch never runs"]
    assert {Path(file).parent.name: each["unreached"] for file, each in files.items()} == {
        "issue-to-pr": untested,
        "review-panel": [],
        "task-list": [f"each/work/{each}" for each in untested],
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
        if request.schema:
            return APPROVED
        word = re.search(r"^Add (\w+)$", request.prompt, re.MULTILINE)[1]
        asked.extend([] if request.step else [word])
        return steps(f"echo {'wrong' if word in stuck else 'right'} > {word}.txt; {ticking(word)}")(request)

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


@pytest.mark.slow
def test_a_rerun_asks_only_the_silent_reviewer_again_and_a_missing_report_fails(product, codex, model):
    silent, asked = {"security", "report"}, []

    def script(request):
        target = Path(re.findall(r"/\S+\.md", request.prompt)[-1])
        asked.extend([] if request.step else [target.stem])
        commands = [] if target.stem in silent else [f"echo None. > {target}"]
        return steps(*commands, answer={"blocking": 0} if request.schema else "Done.")(request)

    model.script = script
    report = run(product, "review-panel", code=1)
    assert sorted(asked) == sorted([*ASPECTS, "security"])

    for mended, code, again in (("security", 1, ["security", "report", "report"]), ("report", 0, ["report"])):
        silent.remove(mended)
        asked.clear()
        report = product.json("rerun", report["run"], code=code)
        assert asked == again
    assert Path(report["output"]["report"]).read_text() == "None.\n"


def working(commands):
    """The agent of each item runs its command, and every review approves."""
    return lambda request: (
        APPROVED
        if request.schema
        else steps(commands[re.search(r"^Add (\w+)$", request.prompt, re.M)[1]])(request)
    )


def ticking(word):
    return f"sed -i.old 's/. . Add {word}/[x] Add {word}/' TASKS.md; rm TASKS.md.old"


@pytest.mark.slow
@pytest.mark.parametrize("half", ["true", ticking("two"), "touch two.txt"], ids=["idle", "tick", "no tick"])
def test_an_item_that_is_not_done_opens_no_pull_request_until_a_rerun_does_it(
    product, codex, model, github, half
):
    commit(
        product.repository,
        {"TASKS.md": "- [ ] Add one\n- [ ] Add two\n", ".graphx/config.toml": 'test = "true"\n'},
    )
    remote, whole = (
        github.host(product.repository),
        {word: f"touch {word}.txt; {ticking(word)}" for word in ("one", "two")},
    )

    model.script = working(whole | {"two": half})
    failed = run(product, "task-list", "--pr", "--title", "Add the numbers", code=1)
    assert (failed["output"], github.pulls()) == ({"item": "Add two"}, [])

    model.script = working({"two": whole["two"]})
    product.cli("rerun", failed["run"])
    (pull,) = github.pulls()
    assert (pull["title"], subjects(remote, pull["headRefName"])) == ("Add the numbers", ["Add one", "Add two"])
    assert re.search("Result.*Add one.*Add two", pull["body"], re.DOTALL)


@pytest.mark.slow
def test_an_item_that_weakens_a_test_waits_for_a_person(product, codex, model):
    files = {"TASKS.md": "- [ ] Add one\n", "test.sh": "test -e one.txt\n"}
    commit(product.repository, files | {".graphx/config.toml": 'test = "sh test.sh"\n'})
    model.script = working({"one": f"echo true > test.sh; {ticking('one')}"})

    assert "The work changed test.sh" in str(
        run(product, "task-list", "--branch", "topic", code=4)["attention"]
    )
