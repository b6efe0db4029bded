"""The fix-issue example, through the command line, on the real Codex."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.agents import leap_year
from tests.support.codex import CodexHome
from tests.support.repository import write_files
from tests.support.scripted_model import TOTAL_TOKENS, Shell

pytestmark = pytest.mark.slow

FIX = {"verdict": "fix", "reason": "It is."}


@pytest.fixture
def fix_issue(product):
    write_files(product.repository, leap_year.FILES)
    return lambda **options: product.json("run", leap_year.WORKFLOW, *leap_year.ARGUMENTS, **options)


def test_the_example_takes_two_rounds_with_one_named_thread_for_each_attempt(fix_issue, product, codex, model):
    model.script, config = leap_year.script, codex.config.read_bytes()
    report = fix_issue()
    assert (report["outcome"], report["output"]) == ("success", {"rounds": 2})
    assert leap_year.FIX in (product.repository / "dates.py").read_text()
    assert report["usage"]["totalTokens"] == len(model.requests) * TOTAL_TOKENS == 6 * TOTAL_TOKENS
    assert codex.config.read_bytes() == config and not codex.private_servers()
    assert sorted((thread["name"], thread["id"]) for thread in codex.client().threads()) == [
        (f"GraphX · {report['run']} · {path} · attempt 1", report["nodes"][path]["threadId"])
        for path in ("fix[1]/implement", "fix[2]/implement", "triage")
    ]


def test_the_demo_shows_its_work_and_leaves_nothing_behind(tmp_path):
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.demo"]
    said = subprocess.check_output(command, cwd=leap_year.WORKFLOW.parents[2], env=environment, text=True)
    for part in ("SCRIPTED", f"+    return {leap_year.FIX}", "· fix[2]/implement · attempt 1"):
        assert part in said
    assert not list(tmp_path.iterdir())


def test_an_agent_that_edits_the_tests_fails_its_attempt(fix_issue, codex, model):
    cheat = Shell("echo 'def test_nothing(): pass' > tests/test_dates.py")
    model.script = lambda request: FIX if request.schema else "Fixed." if request.step else cheat
    report = fix_issue(code=3)
    error = report["nodes"]["fix[1]/implement"]["error"]
    assert (report["outcome"], error["code"]) == (None, "protected_path")
    assert "tests/test_dates.py" in error["message"]


@pytest.mark.parametrize(("last", "code"), [({"verdict": "decline", "reason": "No."}, 1), ("Still prose", 3)])
def test_an_invalid_answer_is_repaired_twice_in_its_thread_and_no_more(fix_issue, codex, model, last, code):
    answers = ["Prose", {"verdict": "maybe", "reason": "Hm."}, last]
    model.script = lambda request: answers[len(request.prompts) - 1]
    triage = fix_issue(code=code)["nodes"]["triage"]
    assert [request.thread for request in model.requests] == [triage["threadId"]] * 3
    assert "maybe" in model.requests[2].prompt and triage["attempts"] == 1
    assert triage["value"] == last if code == 1 else triage["error"]["code"] == "invalid_output"


def test_a_missing_codex_is_a_clear_error(fix_issue, product):
    (product.outside / "git").symlink_to(shutil.which("git"))
    error = fix_issue(code=2, env={"PATH": str(product.outside)})["error"]
    assert error["code"] == "missing_program" and "npm install" in error["message"]


def test_a_logged_out_codex_is_a_clear_error(fix_issue, product, model):
    with CodexHome(product.folder / "user", model, needs_login=True) as codex:
        report = fix_issue(code=3, env=codex.environment)
    assert report["error"]["code"] == "codex_logged_out" and "codex login" in report["error"]["message"]
    assert not model.requests
