"""A mask never changes data: commands get the true text, and the store and the screen never do."""

import json
import os
from unittest import mock

import pytest

from graphx.adapters.host.logs import FileLogs
from graphx.protocol.decisions import Answer, Cancel, Resume
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import LOG_TAIL_BYTES
from graphx.protocol.requests import Rerun
from tests.secrets.conftest import DONE, KEY, KEY_LINES, TOKEN, left_behind

RELAY = """
secrets: [TOKEN]
inputs: {tag: {type: string, default: ""}}
nodes:
  say: {type: command, sideEffect: none, run: 'printf "image: %s" "$TOKEN"'}
  ask: {type: approval, needs: [say], expires: false, prompt: "Use {{ say.stdout }}?"}
  write: {type: command, run: [tee, out], stdin: "{{ say.stdout }}|{{ inputs.tag }}|{{ ask.note }}"}
  done: {type: terminal, outcome: success, needs: [ask, write], output: {said: "{{ write.stdout }}"}}
"""


def written(local):
    return (local.repository / "out").read_text()


def test_a_common_word_as_a_secret_reaches_the_next_command_and_only_the_mask_is_shown(local):
    os.environ["TOKEN"] = "postgres"
    events, run = [], local.start(RELAY, {"tag": "postgres:16"})
    local.client.follow(run, events.append)
    assert local.report(run)["attention"][0]["message"] == "Use image: ***?"
    report = local.decide(run, Answer("ask", True, "postgres it is"))

    assert written(local) == "image: postgres|postgres:16|postgres it is"
    assert report["output"] == {"said": "image: ***|***:16|*** it is"}
    assert "Use image: ***?" in [each.detail for each in events]
    assert "postgres" not in left_behind(local.product) + json.dumps(report) + repr(events)
    assert "image: ***{$TOKEN " in local.product.sql("SELECT value FROM v_nodes WHERE path = 'say'")[0][0]


@pytest.mark.parametrize("secrets", ["secrets: [TOKEN]", ""])
def test_text_that_only_looks_like_a_reference_stays_text(local, token, secrets):
    local.run(RELAY, {"tag": TOKEN})
    lookalike = json.loads(local.product.sql("SELECT inputs FROM v_runs")[0][0])["tag"] + " ***{$} ***"
    run = local.run(RELAY.replace("secrets: [TOKEN]", secrets), {"tag": lookalike})["run"]
    report = local.decide(run, Answer("ask", True))
    assert written(local) == f"image: {TOKEN}|{lookalike}|"
    assert f"|{lookalike}|" in report["output"]["said"]


def test_a_shell_without_the_secret_can_approve_but_not_type_and_harms_no_reference(local, token):
    run = local.run(RELAY, {"tag": TOKEN})["run"]
    del os.environ["TOKEN"]
    with pytest.raises(GraphXError, match="TOKEN is not set"):
        local.client.decide(run, Answer("ask", True, TOKEN))
    with pytest.raises(GraphXError, match="TOKEN is not set"):
        local.start(RELAY, {"tag": TOKEN})
    assert local.decide(run, Answer("ask", True))["attention"][0]["kind"] == "secrets"

    os.environ["TOKEN"] = TOKEN
    assert local.decide(run, Resume())["outcome"] == "success"
    assert written(local) == f"image: {TOKEN}|{TOKEN}|"
    assert TOKEN not in left_behind(local.product)


def test_a_changed_secret_blocks_a_run_whose_data_holds_it_until_it_is_back(local, token):
    run = local.run(RELAY)["run"]
    os.environ["TOKEN"] = "another-value"
    assert "TOKEN has changed" in local.decide(run, Answer("ask", True))["attention"][0]["message"]
    os.environ["TOKEN"] = TOKEN
    assert local.decide(run, Resume())["outcome"] == "success"
    assert written(local) == f"image: {TOKEN}||"


def test_a_changed_secret_that_is_only_in_logs_holds_nothing_up(local, token):
    run = local.run(f"""
    secrets: [TOKEN]
    nodes:
      talk: {{type: command, run: 'echo $TOKEN'}}
      check: {{type: verifier, needs: [talk], run: 'echo $TOKEN'}}
      ask: {{type: approval, needs: [check]}}
      {DONE % "ask"}
    """)["run"]
    os.environ["TOKEN"] = "another-value"
    (local.repository / "outside-change").touch()
    local.decide(run, Answer("ask", True))
    assert local.decide(run, Answer("ask", True))["outcome"] == "success"


@pytest.mark.parametrize(("value", "attempts"), [(TOKEN, 0), ("another-value", 1)])
def test_a_rerun_keeps_a_result_that_holds_a_secret_unless_the_secret_has_changed(
    local, token, value, attempts
):
    run = local.run(RELAY, {"tag": f"v-{TOKEN}"})["run"]
    local.decide(run, Cancel())
    os.environ["TOKEN"] = value
    if attempts:
        with pytest.raises(GraphXError, match="give that input again"):
            local.client.rerun(Rerun(run))
    again = local.client.rerun(Rerun(run, inputs={"tag": f"v-{value}"} if attempts else {}))
    local.follow(again)
    assert local.decide(again, Answer("ask", True))["nodes"]["say"]["attempts"] == attempts
    assert written(local) == f"image: {value}|v-{value}|"
    assert value not in left_behind(local.product)


def test_a_host_that_dies_between_masking_the_files_and_the_commit_loses_no_text(local, token):
    scrub = FileLogs.scrub

    def scrub_and_fail(*arguments):
        scrub(*arguments)
        raise OSError("the host is gone")

    run = local.start(RELAY)
    with mock.patch.object(FileLogs, "scrub", scrub_and_fail), pytest.raises(GraphXError, match="is gone"):
        local.follow(run)
    assert TOKEN not in left_behind(local.product)
    local.follow(run)
    assert local.decide(run, Answer("ask", True))["nodes"]["say"]["attempts"] == 1
    assert written(local) == f"image: {TOKEN}||"


def test_expressions_schemas_and_stored_checks_work_on_the_true_text_after_a_reload(local):
    os.environ["TOKEN"] = "482913"
    run = local.run("""
    secrets: [TOKEN]
    nodes:
      say:
        type: command
        run: 'echo "{\\"pin\\": $TOKEN, \\"text\\": \\"$TOKEN\\", \\"by\\": {\\"$TOKEN\\": 1}}"'
        output: {pin: integer, text: {type: string, maxLength: 6}, by: object}
      check: {type: verifier, env: {GIVEN: "{{ say.text }}"}, run: 'test "$GIVEN" = "$TOKEN"'}
      ask: {type: approval, needs: [check], expires: false}
      edit: {type: command, needs: [ask], run: [tee, out], stdin: "{{ say.pin + 1 }} {{ say.by[say.text] }}"}
      done: {type: terminal, outcome: success, needs: [edit]}
    """)["run"]
    report = local.decide(run, Answer("ask", True))
    assert (report["outcome"], report["nodes"]["check"]["attempts"], written(local)) == (
        "success",
        2,
        "482914 1",
    )
    assert report["nodes"]["say"]["value"] == {"pin": "***", "text": "***", "by": {"***": 1}}
    assert "482913" not in left_behind(local.product)


@pytest.mark.parametrize("value", ["1", "log", "True", "repository"])
def test_a_short_secret_garbles_no_path_tree_or_key(local, value):
    os.environ["TOKEN"] = value
    report = local.run(f"""
    secrets: [TOKEN]
    nodes:
      each:
        type: map
        over: [a, b]
        nodes: {{check: {{type: verifier, run: pwd}}}}
      {DONE % "each"}
    """)
    verdict = report["nodes"]["each[1]/check"]["value"]
    assert report["nodes"]["each"]["value"]["items"][1]["check"].items() >= verdict.items()
    assert verdict["log"] == f"{local.repository}\n" and os.path.exists(verdict["logPath"])
    assert verdict["timedOut"] is False and report["nodes"]["each"]["value"]["items"][1]["passed"] is True
    assert "***" not in verdict["revision"] + report["workspace"]


def test_each_line_of_a_key_is_masked_in_diffs_logs_and_reports(local):
    os.environ["KEY"] = KEY
    report = local.run(f"""
    secrets: [KEY]
    nodes:
      leak:
        type: command
        run: 'printf %s "$KEY" > key; echo $KEY; grep -n . key >&2; sed "s/$/\\r/" key; false'
      {DONE % "leak"}
    """)
    run, pages, offset = report["run"], [], 0
    while (page := local.client.log(run, "leak", offset, 7)).text:
        pages, offset = [*pages, page.text], page.offset
    diff = local.diff(run)
    assert (local.repository / "key").read_text() == KEY
    assert "+***\n+***\n" in diff and "2:***\n3:***\n" in "".join(pages)
    seen = diff + "".join(pages) + json.dumps(report) + left_behind(local.product)
    assert [line for line in KEY_LINES[:3] if line[-12:] in seen or line[:12] in seen] == []


@pytest.mark.parametrize(("kind", "size"), [("command", 500), ("verifier", LOG_TAIL_BYTES)])
def test_a_secret_that_a_message_or_a_tail_cuts_shows_no_piece(local, token, kind, size):
    report = local.run(f"""
    secrets: [TOKEN]
    nodes:
      talk: {{type: {kind}, run: 'printf "%s%0{size - 10}d" "$TOKEN" 0; false'}}
      {DONE % "talk"}
    """)
    assert "***000" in json.dumps(report)
    assert TOKEN[-10:] not in json.dumps(report) + left_behind(local.product)


def test_a_hunks_heading_shows_no_piece_of_a_secret(local):
    os.environ["TOKEN"] = secret = TOKEN * 6
    (local.repository / "settings").write_text(f"token = {secret}\n" + "\n" * 9)
    run = local.run(f"secrets: [TOKEN]\nnodes:\n  a: {{type: command, run: 'echo >>settings'}}\n  {DONE % 'a'}")
    assert "@@" in local.diff(run["run"]) and TOKEN not in local.diff(run["run"])


@pytest.mark.parametrize("suffix", ["", "v2"])
def test_a_mask_that_a_form_sends_back_never_becomes_data(local, token, suffix):
    run = local.run("""
        secrets: [TOKEN]
        nodes:
          edit: {type: command, run: "echo 1 > a.txt"}
          ask: {type: approval, needs: [edit], prompt: Ship, output: {url: string}}
          ship: {type: command, run: [tee, out], stdin: "{{ ask.url }}"}
          done: {type: terminal, outcome: success, needs: [ask, ship]}
    """)["run"]
    (local.repository / "a.txt").write_text("by hand")
    assert local.decide(run, Answer("ask", True, fields={"url": f"u:{TOKEN}@h/"}))["status"] == "waiting"
    (field,) = local.client.fields_to_ask(run, "ask")
    again = Answer("ask", True, fields={"url": field.schema["default"] + suffix})
    if suffix:
        with pytest.raises(GraphXError, match="in place of a secret"):
            local.decide(run, again)
    else:
        local.decide(run, again)
        assert written(local) == f"u:{TOKEN}@h/"
