"""A turn's folder, as whole runs use it."""

import os
from unittest import mock

import pytest

from graphx.adapters.host.commands import CommandExecutor
from graphx.adapters.host.logs import FileLogs
from graphx.adapters.host.turns import VERSION, TurnFolder
from graphx.application.dispatcher import Dispatcher
from graphx.core.engine import jobs
from graphx.core.expressions.filters import FILTERS
from graphx.core.expressions.operations import Refusal
from graphx.protocol.decisions import Answer, Cancel, Resolve
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CommandTask
from graphx.protocol.values import Failure
from tests.recovery.scenes import hostless, ledger, one_node, open_gate
from tests.secrets.conftest import TOKEN, left_behind

SIGNS = "echo work >> $OUTSIDE/ledger; cat"


def uncollected(local, text, inputs=None):
    """A run whose host failed once its command had ended, and the folder of that turn."""
    run = local.start(text, inputs)
    gone = mock.patch("graphx.application.dispatcher.Dispatcher._end", side_effect=OSError("gone"))
    with gone, pytest.raises(GraphXError, match="gone"):
        local.follow(run)
    return run, TurnFolder(f"{local.product.home}/runs/{run}/1", 1)


def recovered_tasks(local, run):
    """Finish the run as a release would that evaluates the node differently. Gives what its executor got."""
    with (
        mock.patch.object(jobs, "task_of", lambda *_: CommandTask("another release's")),
        mock.patch.object(CommandExecutor, "open", autospec=True, side_effect=CommandExecutor.open) as opened,
    ):
        assert local.follow(run)["outcome"] == "success"
    assert ledger(local.product) == ["work"]
    return [call.args[1].task for call in opened.call_args_list]


def test_a_recovered_turn_gets_the_job_that_it_started_with(local):
    run, _ = uncollected(local, one_node(SIGNS, stdin="é {{ 1 + 1 }}", env={"A": "b"}))
    [task] = recovered_tasks(local, run)
    assert (task.run, task.stdin, task.env) == (SIGNS, "é 2", {"A": "b"})


def without_upper():
    """As in a release that can no longer evaluate the filter."""
    refusal = mock.Mock(side_effect=Refusal("`upper` is gone"))
    return mock.patch.dict(FILTERS, upper=FILTERS["upper"]._replace(apply=refusal))


LOUD = {"stdin": "{{ inputs.word | upper }}", "protect": ["{{ inputs.word | upper }}"]}
WORD = "inputs: {word: {type: string, default: kept}}\n"


def test_a_recovered_turn_ends_though_its_keys_can_no_longer_be_evaluated(local):
    run, _ = uncollected(local, WORD + one_node(SIGNS, **LOUD))
    with without_upper():
        assert local.follow(run)["nodes"]["work"]["value"] == {"stdout": "KEPT"}
        assert local.run(WORD + one_node(SIGNS, **LOUD))["nodes"]["work"]["error"]["code"] == "expression"
    assert ledger(local.product) == ["work"]


def test_a_recovered_turn_is_judged_by_the_keys_that_it_started_with(local):
    run, _ = uncollected(local, WORD + one_node("touch KEPT", **LOUD))
    with without_upper():
        assert local.follow(run)["nodes"]["work"]["error"]["code"] == "protected_path"


@pytest.mark.parametrize(
    ("script", "decision", "status"),
    [("true", Cancel(), "cancelled"), ("kill -9 $$", Resolve("work", "accept"), "succeeded")],
)
def test_a_decision_about_a_recovered_turn_evaluates_none_of_its_keys(local, script, decision, status):
    run, _ = uncollected(local, WORD + one_node(script, retry={"maxAttempts": 2}, **LOUD))
    with without_upper():
        if isinstance(decision, Resolve):
            assert local.follow(run)["status"] == "ambiguous"
        assert local.decide(run, decision)["status"] == status


def test_a_stored_job_never_holds_a_secret_and_gives_it_back(local):
    os.environ["TOKEN"] = TOKEN
    text = "secrets: [TOKEN]\ninputs: {key: string}\n" + one_node(SIGNS, stdin="key={{ inputs.key }}")
    run, folder = uncollected(local, text, {"key": TOKEN})
    assert b"key=***{$TOKEN" in folder.read("job") and TOKEN.encode() in folder.read("result")
    assert [task.stdin for task in recovered_tasks(local, run)] == [f"key={TOKEN}"]
    assert TOKEN not in left_behind(local.product)


def test_a_turn_whose_job_was_cut_short_by_a_restart_is_still_collected(local):
    run, folder = uncollected(local, one_node(SIGNS))
    os.truncate(folder.file("job"), 20)
    assert [task.run for task in recovered_tasks(local, run)] == ["another release's"]


def test_a_turn_whose_job_cannot_be_stored_does_not_start(local):
    with mock.patch.object(FileLogs, "keep_job", side_effect=OSError("No space left on device")):
        error = local.run(one_node(SIGNS))["nodes"]["work"]["error"]
    assert error["code"] == "cannot_start" and "No space left" in error["message"]
    assert ledger(local.product) == []


def test_a_folder_of_a_later_version_asks_for_an_upgrade_and_leaves_the_run_as_it_is(product):
    run = hostless(product)
    [version] = product.home.glob(f"runs/{run}/*/version")
    version.write_text(f"{VERSION + 1}\n")
    before = product.sql("SELECT * FROM v_events"), sorted(version.parent.iterdir())

    assert "upgrade GraphX" in product.cli("resume", run, code=3).stderr
    assert (product.sql("SELECT * FROM v_events"), sorted(version.parent.iterdir())) == before

    version.write_text(f"{VERSION}\n")
    open_gate(product, "edit")
    assert product.json("resume", run)["outcome"] == "success" and ledger(product) == ["edit"]


def test_a_failure_to_close_after_the_run_has_ended_is_in_the_hosts_log_and_on_stderr(local, capsys):
    # The success has its stale verifier run again, after the executors were closed for the first time.
    text = """
    nodes:
      check: {type: verifier, run: "true"}
      edit: {type: command, needs: [check], run: touch new}
      done: {type: terminal, outcome: success, needs: [edit]}
    """

    def close(executor, close=CommandExecutor.close):
        close(executor)
        ended = local.product.sql("SELECT 1 FROM v_runs WHERE ended_at IS NOT NULL")
        return Failure("provider", "a server survived") if ended else None

    with mock.patch.object(CommandExecutor, "close", close):
        report = local.run(text)

    line = f"graphx: warning: run {report['run']} has ended, but could not clean up: a server survived\n"
    assert report["outcome"] == "success" and capsys.readouterr().err == line
    assert (local.product.home / "runs" / report["run"] / "host.log").read_text() == line


def test_a_reader_whose_job_is_lost_while_it_looks_again_waits_for_the_router_behind_its_keys(local):
    (local.outside / "routes.py").write_text("def router(state): return 'end'\n")
    run = local.run("""
    nodes:
      m:
        type: machine
        start: scan
        maxSteps: 2
        state: {seen: {type: string, default: ""}}
        nodes:
          scan:
            type: command
            sideEffect: none
            run: echo fine
            patch: {seen: "{{ scan.stdout }}"}
            next: {router: "routes.py:router", to: [scan, end]}
      judge: {type: command, sideEffect: none, run: cat, stdin: "{{ m.state.seen }}"}
      good: {type: gate, condition: "judge.stdout == m.state.seen"}
      ask: {type: approval, needs: [good], expires: false}
      done: {type: terminal, outcome: success, needs: [ask]}
    """)["run"]
    (local.repository / "new").write_text("an outside change")
    end = Dispatcher._end

    def gone_at_judge(dispatcher, order, *rest):
        if order.job.path == "judge":
            os.unlink(TurnFolder(order.job.files, 1).file("job"))
            raise OSError("gone")
        return end(dispatcher, order, *rest)

    with mock.patch.object(Dispatcher, "_end", gone_at_judge), pytest.raises(GraphXError, match="gone"):
        local.decide(run, Answer("ask", True))
    assert local.follow(run)["outcome"] == "success"
