"""After a secret's variable gets another value, the earlier one is neither shown nor stored."""

import json
import os
from unittest import mock

import psutil
import pytest

from graphx.adapters.host.logs import FileLogs
from graphx.application import scrubbing
from graphx.application.secrets import Secrets
from graphx.protocol.decisions import Answer, Cancel, Resume
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Rerun
from tests.secrets.conftest import DONE, TOKEN, left_behind
from tests.support.product import kill
from tests.support.waiting import wait_for

NEW = "another-value"
WRITES = f"""
secrets: [TOKEN]
nodes:
  write: {{type: command, run: 'echo "token=$TOKEN" > settings'}}
  ask: {{type: approval, needs: [write], expires: false}}
  more: {{type: command, needs: [ask], run: 'echo "token=$TOKEN" > more'}}
  {DONE % "more"}
"""
PRINTS = f"""
secrets: [TOKEN]
nodes:
  say: {{type: command, sideEffect: EFFECT, run: 'printf %s "$TOKEN"; echo "$TOKEN" >&2'}}
  write: {{type: command, run: 'cat > $OUTSIDE/got', stdin: "{{{{ say.stdout }}}}"}}
  {DONE % "write"}
"""


def log(local, run):
    return local.client.log(run, "say", 0, 1000).text


def uncollected(local, effect="none"):
    """A run whose host died after the command had ended, and whose secret has changed since."""
    run = local.start(PRINTS.replace("EFFECT", effect))
    with mock.patch.object(scrubbing, "scrub", side_effect=OSError("gone")), pytest.raises(GraphXError):
        local.follow(run)
    os.environ["TOKEN"] = NEW
    return run


def test_a_diff_hides_contents_under_another_value_and_shows_them_under_the_runs_own(local, token):
    run = local.run(WRITES)["run"]
    os.environ["TOKEN"] = NEW
    for path in (None, "write", "ask"):
        diff = local.diff(run, path)
        assert TOKEN not in diff and "settings changed" in diff and "set that value" in diff
    os.environ["TOKEN"] = TOKEN
    assert "+token=***" in local.diff(run)


def test_a_run_goes_on_with_a_new_value_and_its_diff_shows_neither(local, token):
    run = local.run(WRITES)["run"]
    os.environ["TOKEN"] = NEW
    assert local.decide(run, Answer("ask", True))["outcome"] == "success"
    for os.environ["TOKEN"] in (NEW, TOKEN):
        assert "token=" not in local.diff(run) and "To see them, use `git diff`" in local.diff(run)


def test_a_reruns_diff_does_not_show_the_value_that_the_old_run_wrote(local, token):
    run = local.run(WRITES)["run"]
    local.decide(run, Cancel())
    os.environ["TOKEN"] = NEW
    again = local.client.rerun(Rerun(run))
    local.follow(again)
    assert "settings changed" in local.diff(again, "ask") and TOKEN not in local.diff(again)


def test_uncollected_output_blocks_the_run_and_its_log_until_the_value_is_back(local, token):
    run = uncollected(local)
    report = local.follow(run)
    assert "set that value again and resume, or cancel" in report["attention"][0]["message"]
    with pytest.raises(GraphXError, match="TOKEN had another value"):
        log(local, run)

    os.environ["TOKEN"] = TOKEN
    assert local.decide(run, Resume())["nodes"]["say"]["attempts"] == 1
    assert (local.outside / "got").read_text() == TOKEN and TOKEN not in left_behind(local.product)
    os.environ["TOKEN"] = NEW
    assert log(local, run).count("***") == 2


@pytest.mark.parametrize("effect", ["none", "external"])
@pytest.mark.parametrize("crashes", [False, True])
def test_a_cancel_discards_uncollected_output_and_a_rerun_needs_no_old_value(local, token, effect, crashes):
    run, set_exposure = uncollected(local, effect), FileLogs.set_exposure

    def set_and_fail(*arguments):
        set_exposure(*arguments)
        raise OSError("gone")

    if crashes:
        with mock.patch.object(FileLogs, "set_exposure", set_and_fail), pytest.raises(GraphXError):
            local.decide(run, Cancel())
    report = local.follow(run) if crashes else local.decide(run, Cancel())
    assert report["status"] == "cancelled" and "discarded" in log(local, run)
    assert TOKEN not in json.dumps(report) + left_behind(local.product)

    again = local.client.rerun(Rerun(run, repeat_external=True))
    assert local.follow(again)["outcome"] == "success" and (local.outside / "got").read_text() == NEW


@pytest.mark.slow
def test_a_command_that_outlives_its_host_is_cancelled_under_a_new_value_and_leaves_no_old_one(local, token):
    waits = PRINTS.replace("EFFECT", "none").replace(">&2", ">&2; touch $OUTSIDE/said; sleep 600")
    run = local.start(waits)
    local.services.hosts.launch(run, str(local.repository))
    wait_for((local.outside / "said").exists)
    kill(psutil.Process(local.services.hosts.pid(run)))
    os.environ["TOKEN"] = NEW

    with pytest.raises(GraphXError, match="TOKEN had another value"):
        log(local, run)
    assert local.follow(run)["status"] == "blocked"
    assert local.decide(run, Cancel())["status"] == "cancelled"
    assert TOKEN not in left_behind(local.product) and not local.product.attempt_processes()


def test_a_log_that_a_host_without_the_secret_left_is_read_only_with_its_own_value(local, token):
    run = uncollected(local)
    del os.environ["TOKEN"]
    local.decide(run, Cancel())
    os.environ["TOKEN"] = NEW
    with pytest.raises(GraphXError, match="set that value"):
        log(local, run)
    os.environ["TOKEN"] = TOKEN
    assert log(local, run).count("***") == 2


def test_the_store_has_no_check_of_a_secret_that_no_row_holds(local, token):
    local.run(WRITES)
    check = Secrets(["TOKEN"], os.environ).checks["TOKEN"].encode()
    assert [
        path for path in local.product.home.glob("*") if path.is_file() and check in path.read_bytes()
    ] == []
