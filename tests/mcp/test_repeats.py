"""A call that is sent twice does not count for what nobody has seen."""

import pytest

from tests.cli.workflows import APPROVAL, EXTERNAL, LONG_LOOP


@pytest.mark.parametrize("effect", ["external", "workspaceMutation"])
def test_a_repeated_retry_runs_nothing_and_names_the_new_attempt(client, start, tmp_path, effect):
    ledger = tmp_path / "ledger"
    run = start(
        EXTERNAL.replace("$OUTSIDE/ledger", str(ledger)).replace(
            "sideEffect: external", f"sideEffect: {effect}"
        )
    )
    retry = {"run": run, "path": "deploy", "action": "retry"}
    client.call("next", run=run)
    client.call("resolve", **retry)
    second = client.call("next", run=run)["attention"][0]["attempt"]

    advice = client.call("resolve", **retry)["next"]

    assert advice.startswith("Nothing was done") and second in advice and "`attempt`" in advice
    assert client.refusal("resolve", **retry, attempt="other")["code"] == "outdated"
    assert client.call("next", run=run)["status"] == "ambiguous" and len(ledger.read_text().split()) == 2
    client.call("resolve", **retry, attempt=second)
    assert client.call("next", run=run)["status"] == "ambiguous" and len(ledger.read_text().split()) == 3


def test_a_repeated_yes_does_not_approve_files_that_changed(client, start, workspace):
    run = start(APPROVAL)
    yes = {"run": run, "path": "ship", "approve": True, "fields": {"count": 2}}
    shown = client.call("next", run=run)["attention"][0]["tree"]
    (workspace / "new.txt").write_text("other\n")

    for _ in range(2):
        view = client.call("answer", **yes)
        assert "asked again" in view["next"] and "approved" not in view and view["status"] == "waiting"

    assert client.refusal("answer", **yes, tree=shown)["code"] == "outdated"
    assert client.call("answer", **yes, tree=view["attention"][0]["tree"])["approved"] is True
    assert client.call("next", run=run)["output"] == {"count": 2}


def test_an_ended_run_names_its_checks_briefly(client, start):
    run = start(LONG_LOOP)
    for result in (client.call("next", run=run), client.call("status", run=run)):
        assert result["checks"].keys() == {"fix[11]/tests", "lint"}
        assert result["checks"]["fix[11]/tests"].endswith("(and 10 more like it)")
