"""Retries, budgets and secrets."""

import os
import sqlite3
from datetime import datetime

import pytest

from graphx.protocol.decisions import Resolve, Resume

FLAKY = """
nodes:
  flaky:
    type: command
    run: 'echo try >> tries; echo try >> $OUTSIDE/ledger; [ $(wc -l < $OUTSIDE/ledger) -ge 3 ]'
    retry: %s
  done: {type: terminal, outcome: success, needs: [flaky]}
"""


@pytest.mark.parametrize(
    ("retry", "status", "attempts", "lines"),
    [
        ("{maxAttempts: 3}", "succeeded", 3, 3),
        ("{maxAttempts: 2}", "failed", 2, 2),
        ("{maxAttempts: 3, on: [timeout]}", "failed", 1, 1),
        ("{maxAttempts: 3, restore: true}", "succeeded", 3, 1),
    ],
)
def test_retry_follows_its_policy(local, retry, status, attempts, lines):
    report = local.run(FLAKY % retry)
    assert (report["status"], report["nodes"]["flaky"]["attempts"]) == (status, attempts)
    assert (local.repository / "tries").read_text() == "try\n" * lines


def test_the_delay_grows_by_its_factor_up_to_the_longest(local, product):
    local.run(FLAKY % "{maxAttempts: 3, delay: 0.05, factor: 10, maxDelay: 0.2}")
    said = product.sql("SELECT detail FROM v_events WHERE kind = 'node.sleeping'")
    assert [detail.split(":")[0] for (detail,) in said] == ["attempt 2 in 0.05s", "attempt 3 in 0.2s"]
    _, second, third = product.sql("SELECT started_at, ended_at FROM v_attempts")
    assert (datetime.fromisoformat(third[0]) - datetime.fromisoformat(second[1])).total_seconds() >= 0.199


def test_an_external_node_that_times_out_is_ambiguous(local):
    report = local.run("""
    nodes:
      ship: {type: command, sideEffect: external, timeout: 0.05, run: sleep 60}
      done: {type: terminal, outcome: success, needs: [ship]}
    """)
    assert report["status"] == "ambiguous"
    assert local.decide(report["run"], Resolve("ship", "accept"))["outcome"] == "success"


def test_a_spent_budget_blocks_new_work_until_resume_raises_it(local):
    report = local.run("""
    budget: {time: 0.01}
    nodes:
      one: {type: command, run: sleep 0.02}
      two: {type: command, needs: [one], run: ['true']}
      done: {type: terminal, outcome: success, needs: [two]}
    """)
    assert (report["status"], report["nodes"]["two"]["attempts"]) == ("blocked", 0)
    assert "--time" in report["attention"][0]["commands"][0]
    assert local.decide(report["run"], Resume())["status"] == "blocked"
    assert local.decide(report["run"], Resume(seconds=60))["outcome"] == "success"


def test_a_missing_secret_blocks_and_a_present_one_is_stored_and_shown_nowhere(local):
    report = local.run("""
    secrets: [TOKEN]
    nodes:
      leak: {type: command, run: 'echo "out $TOKEN"; echo "err $TOKEN" >&2; echo "$TOKEN" > leaked'}
      check: {type: verifier, needs: [leak], run: 'echo "$TOKEN"'}
      done: {type: terminal, outcome: success, needs: [check], output: {said: "{{ leak.stdout }}"}}
    """)
    assert (report["status"], report["nodes"]["leak"]["attempts"]) == ("blocked", 0)
    secret = os.environ["TOKEN"] = "s3cr3t-value"
    report = local.decide(report["run"], Resume())
    assert report["output"] == {"said": "out ***\n"}
    assert "+***" in local.diff(report["run"])
    del os.environ["TOKEN"]
    assert "err ***" in local.client.log(report["run"], "leak", 0, 1000).text
    left = [path.read_text() for path in (local.product.home / "runs").rglob("*") if path.is_file()]
    assert secret not in "".join(left)
    assert secret not in "".join(sqlite3.connect(local.product.home / "graphx.db").iterdump())
