"""Work that a run must not lose, repeat or let through."""

import threading

import pytest

from graphx.protocol.decisions import Resolve
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Caller
from tests.support.repository import write_files
from tests.support.waiting import wait_for


def one_node(node, top=""):
    return f"{top}nodes:\n  it: {node}\n  done: {{type: terminal, outcome: success, needs: [it]}}"


@pytest.mark.parametrize("script", ["echo stolen > .env", "rm .env"])
def test_protect_covers_an_ignored_file_and_no_retry_starts_from_its_change(local, script):
    write_files(local.repository, {".gitignore": ".env\n", ".env": "KEY=1\n"})
    node = f"{{type: command, protect: [.env], retry: {{maxAttempts: 2, restore: true}}, run: '{script}'}}"
    it = local.run(one_node(node))["nodes"]["it"]
    assert (it["error"]["code"], ".env" in it["error"]["message"], it["attempts"]) == (
        "protected_path",
        True,
        1,
    )


def test_a_restore_keeps_what_was_edited_during_its_delay_and_names_what_it_undid(local, product):
    script = "[ -e $OUTSIDE/tried ] || { touch $OUTSIDE/tried half; exit 1; }"
    retry = "{maxAttempts: 2, restore: true, delay: 1s}"
    run = local.start(one_node(f"{{type: command, retry: {retry}, run: '{script}'}}"))
    host = threading.Thread(target=local.follow, args=[run])
    host.start()
    wait_for(lambda: product.sql("SELECT 1 FROM v_events WHERE kind = 'node.sleeping'"))
    write_files(local.repository, {"README.md": "mine\n", "notes": "mine\n"})
    host.join()
    assert {each.name for each in local.repository.iterdir()} == {".git", "README.md", "notes"}
    assert (local.repository / "README.md").read_text() == "mine\n"
    assert [each["files"] for each in local.report(run)["putAside"]] == [("half",)]
    local.client.recover(run, "it")
    assert (local.repository / "half").exists()


def test_output_that_nothing_reads_is_only_a_log(local):
    node = """{type: command, retry: {maxAttempts: 3}, run: 'echo x >> applied; printf "caf\\351"'}"""
    assert (local.run(one_node(node))["outcome"], (local.repository / "applied").read_text()) == (
        "success",
        "x\n",
    )


def test_a_retry_policy_of_the_wrong_shape_names_its_field_before_anything_runs(local, product):
    text = one_node(
        "{type: command, retry: '{{ inputs.r }}', run: 'touch new; false'}", "inputs: {r: object}\n"
    )
    report = local.run(text, {"r": {"maxAttempts": 2, "factor": "double"}})
    assert (report["status"], "retry.factor" in report["error"]["message"]) == ("failed", True)
    assert (product.sql("SELECT * FROM v_leases"), (local.repository / "new").exists()) == ([], False)


@pytest.mark.parametrize(
    ("effect", "caller"), [("external", Caller()), ("workspaceMutation", Caller(is_program=True))]
)
def test_a_decision_is_about_one_attempt(local, ledger, effect, caller):
    first = local.run(
        one_node(f"{{type: command, sideEffect: {effect}, run: 'echo x >> $OUTSIDE/ledger; kill -9 $$'}}")
    )
    run, old = first["run"], first["attention"][0]["attempt"]

    def resolve(action, attempt=None):
        return local.follow(
            local.client.on_behalf_of(caller).decide(run, Resolve("it", action, attempt=attempt)).run
        )

    new = resolve("retry")["attention"][0]["attempt"]
    for attempt in (None, old):
        assert (resolve("retry", attempt)["status"], len(ledger())) == ("ambiguous", 2)
    with pytest.raises(GraphXError, match="already been resolved"):
        resolve("accept", old)
    assert (resolve("retry", new)["status"], len(ledger())) == ("ambiguous", 3)
