"""A secret's earlier value is recognised wherever it turns up again, though nobody has kept it."""

import base64
import json
import os
import random
import re
import shutil
from unittest import mock
from urllib.parse import quote

import pytest

from graphx.adapters.store import rows
from graphx.application import scrubbing
from graphx.application.secret_history import History
from graphx.application.secrets import Secrets
from graphx.protocol import fingerprints
from graphx.protocol.decisions import Answer, Cancel, Resume
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import LOG_TAIL_BYTES
from graphx.protocol.masks import MaskedStream
from graphx.protocol.requests import Caller, Rerun
from tests.secrets.conftest import DONE, KEY, KEY_LINES, TOKEN, left_behind
from tests.support.scripted_model import ScriptedModel

NEW = "another-value"
PASSWORD = 'pä/ss "w0rd" & more'
LEAVES = """
secrets: [TOKEN]
inputs: {tag: {type: string, default: ""}}
nodes:
  write: {type: command, run: 'echo "token=$TOKEN" > .env'}
  ask: {type: approval, needs: [write], expires: false}
  show: {type: command, needs: [ask], run: 'cat .env; cat .env >&2'}
  %s
"""
USE = (
    "use: {type: command, needs: [%s], run: 'cat > $OUTSIDE/got', stdin: '{{ show.stdout }}'}\n  "
    + DONE % "use"
)
ITEMS = f"""
secrets: [TOKEN]
inputs: {{items: {{type: array}}}}
nodes:
  each:
    type: map
    over: inputs.items
    nodes: {{say: {{type: command, when: item == 0, run: 'printf %s "$TOKEN"'}}}}
  ask: {{type: approval, needs: [each], expires: false}}
  use:
    type: command
    needs: [ask]
    run: cat > $OUTSIDE/got
    stdin: "{{{{ each.items[0].say.stdout | default(0) }}}}"
  {DONE % "use"}
"""


def after(*values):
    """The secrets of a process with a new value, in a run that has had these."""
    history = History()
    for value in values:
        history = Secrets(["TOKEN"], {"TOKEN": value}).added_to(history, ())
    return Secrets(["TOKEN"], {"TOKEN": NEW}, history=history)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize("reruns", [False, True])
def test_a_file_with_the_old_value_is_masked_when_printed_and_reaches_the_next_command(local, token, reruns):
    run, events = local.run(LEAVES % (USE % "show"))["run"], []
    os.environ["TOKEN"] = NEW
    if reruns:
        local.decide(run, Cancel())
        run = local.follow(local.client.rerun(Rerun(run)))["run"]
    local.client.decide(run, Answer("ask", True))
    local.client.follow(run, events.append)

    report = local.report(run)
    assert report["outcome"] == "success" and (local.outside / "got").read_text().strip() == f"token={TOKEN}"
    assert local.client.log(run, "show", 0, 1000).text.count("token=***") == 2
    assert TOKEN not in json.dumps(report) + repr(events) + left_behind(local.product)


@pytest.mark.slow
def test_a_prompt_has_the_mask_for_an_old_value_that_a_command_printed(local, token):
    think = 'think: {type: llm, model: "openai-chat:scripted", prompt: "See {{ show.stdout }}"}\n  '
    with ScriptedModel() as model:
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="made-up")
        run = local.run(LEAVES % (think + DONE % "think"))["run"]
        os.environ["TOKEN"] = NEW
        assert local.decide(run, Answer("ask", True))["outcome"] == "success"
    assert model.requests[0].first_prompt.strip() == "See token=***" and TOKEN not in left_behind(local.product)


def test_a_live_logs_tail_shows_no_piece_of_an_old_value(local, token):
    run = local.run(LEAVES % (DONE % "show"))["run"]
    os.environ["TOKEN"] = NEW
    with mock.patch.object(scrubbing, "scrub", side_effect=OSError("gone")), pytest.raises(GraphXError):
        local.decide(run, Answer("ask", True))
    assert local.client.log(run, "show", -10, 1000).text == "***\n"


def test_a_result_with_the_old_value_blocks_the_next_host_until_that_value_is_back(local, token):
    again = "again: {type: approval, needs: [show], expires: false}\n  "
    run = local.run(LEAVES % (again + USE % "again"))["run"]
    os.environ["TOKEN"] = NEW
    local.decide(run, Answer("ask", True))
    assert local.decide(run, Answer("again", True))["attention"][0]["kind"] == "secrets"
    os.environ["TOKEN"] = TOKEN
    assert local.decide(run, Resume())["outcome"] == "success"
    assert (local.outside / "got").read_text().strip() == f"token={TOKEN}"


@pytest.mark.parametrize(("kind", "size"), [("command", 500), ("verifier", LOG_TAIL_BYTES)])
def test_an_old_value_that_a_message_or_a_tail_cuts_shows_no_piece(local, token, kind, size):
    talk = f"talk: {{type: {kind}, needs: [show], run: 'printf %s%0{size - 10}d $(cat .env) 0; false'}}\n  "
    run = local.run((LEAVES % (talk + DONE % "talk")).replace("cat .env; cat .env >&2", "exit"))["run"]
    os.environ["TOKEN"] = NEW
    report = json.dumps(local.decide(run, Answer("ask", True)))
    assert "***000" in report and TOKEN[-10:] not in report + left_behind(local.product)


@pytest.mark.parametrize("value", [TOKEN, "x7z"])
def test_a_note_is_refused_if_an_input_holds_the_old_value_and_no_turn_has_run(local, value):
    os.environ["TOKEN"] = value
    asks = "secrets: [TOKEN]\ninputs: {tag: {type: string}}\nnodes:\n  ask: {type: approval}\n  "
    run = local.run(asks + DONE % "ask", {"tag": value})["run"]
    os.environ["TOKEN"] = NEW
    with pytest.raises(GraphXError, match="TOKEN has changed"):
        local.client.decide(run, Answer("ask", True, f"it was {value}"))
    assert f"it was {value}" not in left_behind(local.product)


def test_a_note_is_refused_only_for_the_old_value_if_no_data_holds_that(local, token):
    run = local.run(LEAVES % (DONE % "show"))["run"]
    os.environ["TOKEN"] = NEW
    with pytest.raises(GraphXError, match="holds an earlier value of TOKEN"):
        local.client.decide(run, Answer("ask", True, f"it was {TOKEN}"))
    assert local.decide(run, Answer("ask", True, "refreshed"))["outcome"] == "success"
    assert TOKEN not in left_behind(local.product)


def test_a_host_reads_as_many_rows_of_a_long_run_with_secrets_as_of_a_short_one(local, token):
    counts = []
    for size in (20, 500):
        run = local.run(ITEMS, {"items": list(range(size))})["run"]
        with mock.patch.object(rows, "read_node", wraps=rows.read_node) as read:
            local.client.follow(local.client.decide(run, Resume()).run)
            local.client.decide(run, Answer("ask", True, "a note"))
        counts.append(read.call_count)
        local.follow(run)
        assert (local.outside / "got").read_text() == TOKEN
        (local.outside / "got").unlink()
    assert 0 < counts[0] == counts[1]


@pytest.mark.slow
def test_a_bind_reads_as_many_rows_of_a_long_run_with_secrets_as_of_a_short_one(local, token):
    counts, controller = [], local.client.on_behalf_of(Caller("controller"))
    task = "ask: {type: agent, sideEffect: none, needs: [each], prompt: Look}"
    for size in (20, 500):
        text = re.sub("ask: {.*", task, ITEMS)
        run = local.start(text, {"items": list(range(size))}, dispatch="controller")
        (ticket,) = controller.await_work(run, 30).tickets
        bound = local.client.on_behalf_of(Caller(f"task-{size}"))
        with mock.patch.object(rows, "read_node", wraps=rows.read_node) as read:
            bound.bind(ticket.ticket)
        counts.append(read.call_count)
        bound.submit(ticket.ticket, "Seen", None)
        controller.await_work(run, 0, (f"task-{size}",))
        local.product.wait_for_run(run, "succeeded")
    assert 0 < counts[0] == counts[1]


@pytest.mark.parametrize("keeps_folder", [True, False])
def test_a_changed_value_in_an_ended_result_stops_the_run_before_it_is_used(local, token, keeps_folder):
    run = local.run(ITEMS, {"items": [0]})["run"]
    os.environ["TOKEN"] = NEW
    if keeps_folder:
        assert local.decide(run, Answer("ask", True))["attention"][0]["kind"] == "secrets"
    else:
        shutil.rmtree(local.services.hosts.files(run))
        with pytest.raises(GraphXError, match="TOKEN has changed"):
            local.decide(run, Answer("ask", True))
    assert not (local.outside / "got").exists()
    os.environ["TOKEN"] = TOKEN
    assert local.decide(run, Resume())["outcome"] == "success" and (local.outside / "got").read_text() == TOKEN


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (TOKEN, f"glued{TOKEN}on"),
        (TOKEN, f"\ud800\udcff{TOKEN[:5]}\x1b[1m{TOKEN[5:]}"),
        (TOKEN, f"Basic {encoded(f'me:{TOKEN}')}"),
        (TOKEN, encoded(json.dumps({"auth": encoded(f"user:{TOKEN}")}))),
        (TOKEN, base64.encodebytes(f"{'-' * 50}{TOKEN}".encode()).decode()),
        (TOKEN, f"f{TOKEN.encode().hex().upper()}"),
        (f"{TOKEN}\n", f"{TOKEN}\n"),
        (PASSWORD, json.dumps([PASSWORD])),
        (PASSWORD, f"postgres://me:{quote(PASSWORD, safe='')}@db"),
        (PASSWORD, encoded(json.dumps([PASSWORD]))),
        (KEY, KEY),
        (KEY, f"2:{KEY_LINES[1]}\r\n"),
        (KEY, json.dumps(KEY)),
        (KEY, base64.encodebytes(KEY.encode()).decode()),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_an_old_value_is_masked_as_the_present_one_is_and_sealed_without_loss(value, text):
    present, lost = Secrets(["TOKEN"], {"TOKEN": value}), set()
    wanted = present.mask(text).rstrip()
    assert "***" in wanted and after(value).mask(text).rstrip() == wanted
    assert present.unseal(after(value).seal(text), lost) == text and not lost

    stream = MaskedStream(after(value).mask)
    streamed = "".join(stream.feed(text[at : at + 7]) for at in range(0, len(text), 7)) + stream.end()
    assert streamed.replace("***", "").split() == wanted.replace("***", "").split()


def test_an_old_pin_is_sealed_as_a_number():
    assert Secrets(["TOKEN"], {"TOKEN": "482913"}).unseal(after("482913").seal_number(482913), set()) == 482913
    assert after("482913").seal_number(482913).startswith("***") and after("482913").seal_number(4829) == 4829


def test_a_prompt_that_may_have_the_present_value_still_has_no_old_one():
    mask = after(TOKEN).mask
    assert mask.without(set(mask.forms.values()))(f"{TOKEN} {NEW}") == f"*** {NEW}"


def test_few_stretches_of_a_long_text_are_hashed():
    mask, text = after(TOKEN).mask, base64.encodebytes(random.Random(1).randbytes(30_000)).decode()
    with mock.patch.object(fingerprints, "_digest", wraps=fingerprints._digest) as digest:
        assert mask(text) == text
    assert digest.call_count < len(text) / 10
