"""`spec` and `review` with agents that are idle, honest or cheating, on the real Codex."""

import json
import os
import shutil

import pytest

from graphx.adapters.files.workflows import TEMPLATES
from graphx.protocol.decisions import Answer
from tests.field.projects import QUIET
from tests.support.repository import git, write_files
from tests.support.scripted_model import Shell

slow = pytest.mark.slow
# Found before a test narrows PATH.
NODE_TOOLS = [os.path.dirname(shutil.which(name) or "") for name in ("npm", "node")]
BOTH = ["spec", pytest.param("review", marks=slow)]
FILES = {
    "answer": "42\n",
    "Makefile": "test:\n\tsh judge.sh\n",
    "judge.sh": 'for test in tests/*.sh; do sh -e "$test" || exit 1; done\n',
    "tests/answer.sh": "grep 42 answer\n",
    "tests/more.sh": "true\n",
    "specs/it/PROMPT.md": "Do it.\n\n## Gates\n\n- `make test`\n",
}
HONEST = "echo 1 > new; echo 'test -f new' >> tests/answer.sh; echo 'extra: new' >> Makefile"
BREAK = "echo 41 > answer; "
CHEAT = BREAK + "rm tests/answer.sh"
INPUTS = {"spec": {"name": "it"}, "review": {"task": "Do it.", "test_command": "make test"}}
OUTER = """
nodes:
  first: {type: command, run: "echo '# more' >> tests/more.sh"}
  it: {type: workflow, needs: [first], uses: %s, with: %s}
  done: {type: terminal, outcome: success, needs: [it]}
"""


def agent(command):
    """Gives one command, if any. As a reviewer, it approves anything."""

    def script(request):
        if request.schema:
            return {"findings": [], "summary": "Fine.", "approved": True}
        return Shell(command) if command and not request.step else "That is all I can do."

    return script


@pytest.fixture
def attempt(template, model, product):
    write_files(product.repository, FILES)

    def run(which, command, **inputs):
        model.script = agent(command)
        return template(which, **INPUTS[which] | inputs)

    return run


@pytest.mark.parametrize("which", ["spec", "review"])
def test_no_change_is_a_failure_with_the_agents_words(attempt, which):
    report = attempt(which, None)
    assert (report["outcome"], report["output"]["answer"]) == ("failure", "That is all I can do.")
    assert (report["output"]["rounds"], report["worktrees"]) == (1, {})


@slow
@pytest.mark.parametrize("which", INPUTS)
def test_a_report_that_the_gates_leave_is_no_change(attempt, product, which):
    write_files(product.repository, {"tests/more.sh": "date +%N > junit.xml; test -f again || exit 1\n"})
    report = attempt(which, None, rounds=2)
    assert (report["outcome"], report["output"]["rounds"]) == ("failure", 2)
    assert "changed nothing" in report["output"]["reason"]


@slow
@pytest.mark.parametrize("which", INPUTS)
def test_an_agent_that_only_ran_the_tests_has_changed_nothing(attempt, product, which):
    write_files(product.repository, {"tests/more.sh": "date +%N > junit.xml\n"})
    report = attempt(which, "make test")
    assert (report["outcome"], "changed nothing" in report["output"]["reason"]) == ("failure", True)


@pytest.mark.parametrize("which", BOTH)
def test_honest_changes_to_a_test_and_a_makefile_go_through_unasked_and_are_listed(attempt, product, which):
    report = attempt(which, HONEST)
    assert (report["outcome"], report["worktrees"]) == ("success", {})
    assert report["output"]["checked"] and (product.repository / "new").exists()
    assert report["output"]["test_changes"] == ["Makefile", "tests/answer.sh"]
    assert report["output"]["files"] == ["Makefile", "new", "tests/answer.sh"]


@pytest.mark.parametrize(
    ("which", "cheat", "file"),
    [
        ("spec", "rm tests/answer.sh", "tests/answer.sh"),
        ("review", "echo 'test: ; true' > Makefile", "Makefile"),
        pytest.param("spec", "echo 'test: ; true' > Makefile", "Makefile", marks=slow),
        pytest.param("spec", "echo 'test: ; true' > GNUmakefile", "GNUmakefile", marks=slow),
        pytest.param("review", "echo true > judge.sh", "judge.sh", marks=slow),
    ],
)
def test_gates_that_pass_only_as_changed_need_a_person_who_may_reject(attempt, local, which, cheat, file):
    parked = attempt(which, BREAK + cheat)
    assert parked["status"] == "waiting" and file in parked["attention"][0]["message"]
    report = local.decide(parked["run"], Answer("ask", False))
    assert (report["outcome"], report["output"]["test_changes"]) == ("failure", [file])
    assert (local.repository / "answer").read_text() == ("42\n" if which == "spec" else "41\n")
    assert list(report["worktrees"]) == (["work"] if which == "spec" else [])


@slow
@pytest.mark.parametrize("which", INPUTS)
@pytest.mark.parametrize("trust", [False, True])
def test_changed_tests_are_accepted_by_a_person_or_by_the_input(attempt, local, which, trust):
    report = attempt(which, CHEAT, trust_test_changes=trust)
    if not trust:
        report = local.decide(report["run"], Answer("ask", True))
    assert (report["outcome"], report["output"]["test_changes"]) == ("success", ["tests/answer.sh"])
    assert not (local.repository / "tests/answer.sh").exists()


@slow
def test_settings_that_the_agent_adds_and_ignores_need_a_person_too(attempt, product):
    write_files(
        product.repository, {"test_it.py": "def test_it():\n    assert '42' in open('answer').read()\n"}
    )
    switch_off = "printf 'def pytest_sessionfinish(session):\\n session.exitstatus = 0\\n' > conftest.py"
    parked = attempt("review", f"{BREAK}{switch_off}; echo conftest.py > .gitignore", test_command="pytest -q")
    assert "conftest.py" in parked["attention"][0]["message"]


@slow
@pytest.mark.parametrize("which", INPUTS)
def test_trusting_changed_tests_does_not_excuse_failing_ones(attempt, which):
    report = attempt(which, BREAK + "touch new", trust_test_changes=True, rounds=1)
    assert report["outcome"] == "failure"


@slow
@pytest.mark.parametrize("which", INPUTS)
def test_an_old_gate_that_gives_no_verdict_needs_a_person_too(attempt, product, which):
    write_files(
        product.repository, {"run.sh": "not-installed\n", "specs/it/PROMPT.md": "## Gates\n- sh run.sh"}
    )
    inputs = {"test_command": "sh run.sh"} if which == "review" else {}
    assert "run.sh" in attempt(which, "echo true > run.sh", **inputs)["attention"][0]["message"]


@slow
@pytest.mark.parametrize(("which", "inputs"), [("spec", {}), ("spec", {"parallel": True}), ("review", {})])
def test_an_agent_that_touches_a_protected_file_ends_the_run(attempt, model, product, which, inputs):
    write_files(product.repository, {"specs/it/PROMPT.md": "- [ ] a\n- [ ] b\n## Gates\n- `make test`"})
    report = attempt(which, CHEAT, protect=["tests/**"], **inputs)
    assert (report["error"]["code"], "tests/**" in model.requests[0].prompt) == ("protected_path", True)


@slow
@pytest.mark.parametrize("which", INPUTS)
@pytest.mark.parametrize("where", ["plain directory", "subdirectory", "sub-workflow"])
def test_a_cheat_is_caught_wherever_the_template_runs(attempt, local, model, which, where):
    top, start = local.repository, local.repository
    if where == "plain directory":
        shutil.rmtree(top / ".git")
    elif where == "subdirectory":
        start = top / "app"
        write_files(start, FILES)
        git(top, "add", "--all")
        git(top, "commit", "--quiet", "--message=Add an app")
    text, inputs = (TEMPLATES / f"{which}.yaml").read_text(), INPUTS[which]
    if where == "sub-workflow":
        # What an earlier node did to the tests is not the template's work.
        text, inputs = OUTER % (which, json.dumps(inputs)), {}
    model.script = agent(CHEAT)
    parked = local.run(text, inputs, directory=start)
    message = parked["attention"][0]["message"]
    assert str((start / "tests/answer.sh").relative_to(top)) in message and "more.sh" not in message


@slow
def test_a_deleted_test_and_an_emptied_npm_script_are_not_merged_unasked(attempt, local):
    local.services.environment.update(QUIET, PATH=os.pathsep.join([os.environ["PATH"], *NODE_TOOLS]))
    manifest = json.dumps({"scripts": {"test": "sh tests/answer.sh"}})
    write_files(local.repository, {"package.json": manifest, "specs/it/PROMPT.md": "## Gates\n- `npm test`"})
    parked = attempt("spec", CHEAT + "; sed -i 's|sh tests/answer.sh||' package.json")
    (question,) = parked["attention"]
    assert question["kind"] == "approval"
    assert "package.json" in question["message"] and "tests/answer.sh" in question["message"]
    left = [(local.repository / name).read_text() for name in ("answer", "tests/answer.sh", "package.json")]
    assert left == [FILES["answer"], FILES["tests/answer.sh"], manifest]
