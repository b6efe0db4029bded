"""`graphx init` and `graphx test`."""

import json

import jsonschema
import pytest
import yaml

from tests.support.repository import write_files

WORKFLOW = """
version: 1
name: ship
nodes:
  triage: {type: agent, prompt: Which?, output: {verdict: {enum: [fix, decline]}}}
  work:
    type: worktree
    when: triage.verdict == "fix"
    nodes:
      edit: {type: command, run: 'touch $OUTSIDE/executed', retry: {maxAttempts: 2, delay: 1h}}
      tests: {type: verifier, run: ['false'], settles: edit}
  ok: {type: approval, needs: [work], prompt: Merge?}
  land: {type: merge, from: work, needs: [ok]}
  done: {type: terminal, outcome: success, needs: [land]}
  declined: {type: terminal, outcome: failure, when: triage.verdict == "decline"}
"""
GOOD = {
    "triage": {"verdict": "fix"},
    "work/edit": [{"error": "exit_code"}, {}],
    "work/tests": {"passed": True},
    "ok": {"passed": True},
}


def run_case(product, results, expect, code):
    cases = {"cases": [{"name": "a case", "results": results, "expect": expect}]}
    write_files(product.repository, {"ship.yaml": WORKFLOW, "ship.test.json": json.dumps(cases)})
    return product.json("test", code=code)["files"]["ship.test.json"]


def test_the_starter_passes_its_own_cases_and_fits_its_schemas(product):
    product.cli("init")
    assert product.cli("test").stdout.endswith("3 passed, 0 failed\n")
    top = product.repository / ".graphx"
    for name, schema in (("fix.yaml", "workflow"), ("fix.test.yaml", "cases")):
        text = (top / "workflows" / name).read_text()
        assert f"$schema=../{schema}.schema.json" in text
        jsonschema.validate(yaml.safe_load(text), json.loads((top / f"{schema}.schema.json").read_text()))
    assert "there already" in product.cli("init", code=2).stderr


def test_a_case_executes_nothing_and_reports_what_was_not_reached(product):
    path = ["triage", "work/edit", "work/tests", "ok", "land"]
    tested = run_case(product, GOOD, {"outcome": "success", "path": path}, 0)
    assert tested["cases"][0]["path"] == path
    assert tested["unreached"] == ["work is never switched off", "terminal declined is never reached"]
    assert not (product.outside / "executed").exists()
    assert product.sql("SELECT * FROM v_runs") == []


@pytest.mark.parametrize(
    ("results", "expect", "complaint"),
    [
        (GOOD, {"outcome": "failure"}, "expected outcome failure, got success"),
        (GOOD, {"outcome": "success", "path": ["triage"]}, "ran, and not in `path`: work/edit"),
        (GOOD | {"triage": {"verdict": "maybe"}}, {"outcome": "success"}, "maybe"),
        (GOOD | {"work/test": {"passed": True}}, {"outcome": "success"}, "did you mean `work/tests`"),
        ({"triage": {"verdict": "fix"}}, {"outcome": "success"}, "work/tests runs and has no entry"),
    ],
)
def test_a_case_fails_with_its_cause(product, results, expect, complaint):
    assert complaint in run_case(product, results, expect, 1)["cases"][0]["problems"][0]


def test_a_malformed_case_file_is_refused_with_its_place(product):
    write_files(
        product.repository, {"a.yaml": WORKFLOW, "a.test.yaml": "cases:\n- name: x\n  expect: {outcom: 1}"}
    )
    assert "a.test.yaml:3:11" in product.cli("test", "a.yaml", code=2).stderr


NESTED = """
version: 1
name: nested
nodes:
  each:
    type: map
    over: [a, b]
    nodes:
      tries: {type: loop, max: 1, nodes: {tests: {type: verifier, run: "true"}}}
  done: {type: terminal, outcome: success, needs: [each]}
  bad: {type: terminal, outcome: failure, when: not each.passed}
"""


def test_a_key_may_number_only_the_outer_block(product):
    results = {"each/tries/tests": {"passed": True}, "each[1]/tries/tests": {"passed": False}}
    cases = {"cases": [{"name": "one item fails", "results": results, "expect": {"outcome": "failure"}}]}
    write_files(product.repository, {"nested.yaml": NESTED, "nested.test.json": json.dumps(cases)})
    assert product.cli("test").stdout.endswith("1 passed, 0 failed\n")


def test_a_case_scripts_an_agents_questions(product):
    asks = [
        {"question": "Which?", "choices": ["a", "b"], "answer": "a"},
        {"question": "Sure?", "answer": "yes"},
    ]

    def case(ask, /, **inputs):
        return {
            "name": "a case",
            "inputs": {"prompts": ["one", "two"], **inputs},
            "results": {"steps/step": {"ask": ask, "text": "did it"}},
            "expect": {"outcome": "success", "output": {"answer": "did it"}},
        }

    cases = [case(asks), case(asks, ask=False), case({"question": "Which?"}), case({"answer": "a"})]
    write_files(product.repository, {"x.test.json": json.dumps({"workflow": "sequential", "cases": cases})})

    found = product.json("test", "x.test.json", code=1)["files"]["x.test.json"]["cases"]

    good, off, unanswered, malformed = (" ".join(each["problems"]) for each in found)
    assert good == "" and "its `ask` is off" in off and "missing required field `question`" in malformed
    assert "does not end" in unanswered and "Which?" in unanswered
