"""`research`, `sequential` and `review`, on the real Codex."""

import threading

import pytest

from graphx.adapters.files.workflows import list_workflows, load_workflow
from graphx.protocol.decisions import Answer
from graphx.protocol.errors import GraphXError
from tests.support.repository import write_files
from tests.support.scripted_model import HttpError, Shell, steps


def test_every_template_describes_itself_and_its_inputs(tmp_path):
    listed = list_workflows(str(tmp_path))
    assert [entry.name for entry in listed] == ["research", "review", "sequential", "spec"]
    for entry in listed:
        workflow = load_workflow(entry.name, str(tmp_path)).workflow
        assert workflow.description and all(field.schema["description"] for field in workflow.graph.fields)


def test_research_explores_at_once_read_only_and_then_combines(template, model, product):
    together = threading.Barrier(3, timeout=60)

    def script(request):
        if "<findings>" in request.prompt:
            return "REPORT"
        if request.step:
            return f"found by {request.thread}"
        together.wait()
        return Shell("touch notes")

    model.script = script
    report = template("research", topic="Caching")
    assert report["output"] == {"report": "REPORT"}
    explorers = [report["nodes"][f"explore[{n}]/explorer"]["threadId"] for n in range(3)]
    assert all(f"found by {thread}" in model.requests[-1].prompt for thread in explorers)
    assert not (product.repository / "notes").exists()


def test_research_writes_no_report_when_an_explorer_fails(template, model):
    model.script = lambda request: HttpError(400) if "Costs" in request.prompt else "fine"
    report = template("research", topic="Caching", angles=["Costs", "Risks"])
    assert (report["status"], report["error"]["code"]) == ("failed", "provider")
    assert report["nodes"]["explore[1]/explorer"]["passed"] and len(model.requests) == 2


def test_sequential_shows_each_agent_only_the_answer_before_it(template, model):
    model.script = lambda request: f"<{request.prompt.split()[0].upper()}>"
    assert template("sequential", prompts=["one", "two", "three"])["output"] == {"answer": "<THREE>"}
    seen = [[said for said in ("<ONE>", "<TWO>") if said in request.prompt] for request in model.requests]
    assert seen == [[], ["<ONE>"], ["<TWO>"]]


def test_sequential_stops_at_the_first_failure(template, model):
    model.script = lambda _: HttpError(400)
    assert template("sequential", prompts=["one", "two"])["error"]["code"] == "provider"
    assert len(model.requests) == 1


def verdict(*findings):
    return {"findings": [*findings], "summary": "Looked.", "approved": not findings}


def test_review_feeds_back_failed_tests_and_then_findings_until_approved(template, model, product):
    def script(request):
        if request.schema:
            assert len(request.prompts) == 1
            return verdict() if (product.repository / "docs").exists() else verdict("Write the docs")
        name = "docs" if "Write the docs" in request.prompt else "code" if "NO CODE" in request.prompt else "a"
        return "Done." if request.step else Shell(f"touch {name}")

    model.script = script
    tests = ["sh", "-c", "test -e code || { echo no code | tr a-z A-Z; exit 1; }"]
    report = template("review", task="Add it", test_command=tests)
    work = {"files": ["a", "code", "docs"], "test_changes": [], "checked": True}
    assert report["output"] == {"rounds": 3, "review": "Looked.", **work}
    assert report["nodes"]["work[1]/review"]["status"] == "skipped"


def test_review_without_tests_fails_with_the_findings_when_out_of_rounds(template, model):
    model.script = lambda request: verdict("Wrong") if request.schema else steps("touch a")(request)
    report = template("review", task="Add it", rounds=2)
    assert (report["outcome"], report["output"]["findings"], len(model.requests)) == ("failure", ["Wrong"], 6)


@pytest.mark.slow
def test_a_rerun_of_review_keeps_its_rounds_and_reviews_a_file_added_since(product, codex, model):
    def script(request):
        if not request.schema:
            return steps("echo line >> a")(request)
        if "- stray" in request.prompt:
            return verdict("Remove stray")
        return verdict() if "Write more" in request.prompt else verdict("Write more")

    model.script = script
    first = product.json("run", "review", "-i", "task=Add it", "-i", "rounds=2")
    assert (first["output"]["rounds"], first["output"]["checked"]) == (2, False)
    (product.repository / "stray").touch()
    asked = len(model.requests)
    assert product.json("rerun", first["run"], code=1)["output"]["findings"] == ["Remove stray"]
    assert (len(model.requests), (product.repository / "a").read_text()) == (asked + 1, "line\nline\n")


@pytest.mark.slow
def test_a_file_that_changes_under_the_reviewer_is_reviewed_before_success(template, model, product):
    stray = product.repository / "stray"

    def script(request):
        if not request.schema:
            return steps("touch a")(request)
        answer = verdict("Remove stray") if stray.exists() else verdict()
        stray.touch()
        return answer

    model.script = script
    report = template("review", task="Add it", rounds=1)
    assert report["outcome"] != "success" and sum(bool(request.schema) for request in model.requests) == 2


@pytest.mark.slow
@pytest.mark.usefixtures("template")
def test_a_file_that_changes_after_the_reviewer_looked_is_reviewed_before_success(local, model):
    stray = local.repository / "stray"

    def script(request):
        if not request.schema:
            return steps("touch a")(request)
        return verdict("Remove stray") if stray.exists() else verdict()

    model.script = script
    run = local.run("""
    nodes:
      it: {type: workflow, uses: review, with: {task: Add it}}
      pause: {type: approval, needs: [it], expires: false}
      done: {type: terminal, outcome: success, needs: [pause]}
    """)["run"]
    stray.touch()
    report = local.decide(run, Answer("pause", True))
    assert (report["outcome"], report["error"]["code"]) == (None, "stale_evidence")
    assert sum(bool(request.schema) for request in model.requests) == 2


@pytest.mark.slow
def test_review_passes_though_pytest_leaves_a_report(template, model, product):
    write_files(product.repository, {"test_it.py": "def test_it():\n    open('a').close()\n"})
    model.script = lambda request: verdict() if request.schema else steps("touch a")(request)
    report = template("review", task="Add it", test_command="pytest --junitxml=junit.xml")
    assert (report["outcome"], report["output"]["files"], report["output"]["checked"]) == (
        "success",
        ["a"],
        True,
    )
    assert 'tests="1"' in (product.repository / "junit.xml").read_text()


def test_review_fails_unreviewed_if_the_tests_never_pass(template, model):
    report = template("review", task="Add it", test_command=["false"], rounds=1)
    assert (report["outcome"], len(model.requests)) == ("failure", 1)
    assert "The tests still fail" in report["output"]["reason"]


def test_review_takes_a_shell_command_but_not_a_list_with_a_slip(template, model):
    report = template("review", task="Add it", test_command="echo one && exit 3", rounds=1)
    assert report["nodes"]["work[1]/tests"]["value"]["exitCode"] == 3
    with pytest.raises(GraphXError, match="test_command"):
        template("review", task="Add it", test_command="[pytest, -q]")
    assert len(model.requests) == 1


@pytest.mark.slow
def test_review_gives_up_when_nothing_is_changing_and_says_so(template, model):
    model.script = steps("touch a")
    output = template("review", task="Add it", test_command=["false"])["output"]
    assert output["rounds"] == 3 and "still fail. Nothing was changing" in output["reason"]
