"""`tell`, `pause` and an agent's questions, from the command line and the library, on the real Codex."""

import io
import os
import shlex

import anyio
import pytest
from click.shell_completion import BashComplete

import graphx as library
from graphx.interfaces.cli import group
from graphx.interfaces.cli.commands.deciding import _piped_text
from graphx.protocol.decisions import Tell
from graphx.protocol.requests import Caller
from tests.agents.conftest import codex, model
from tests.cli.workflows import HELD, release, wait_for_start
from tests.secrets.conftest import TOKEN, left_behind
from tests.support.hosting import host_on_a_thread
from tests.support.scripted_model import ask_user, steps

__all__ = ["codex", "model"]

ASKING = """
    nodes:
      work: {type: agent, ask: true, prompt: Go}
      done: {type: terminal, outcome: success, output: {said: "{{ work.text }}"}}
"""
LATER = """
    nodes:
      ok: {type: approval}
      work: {type: agent, provider: acp, command: ["false"], needs: [ok], prompt: Go}
      done: {type: terminal, outcome: success, needs: [work]}
"""


@pytest.fixture
def asking(product, local, codex, model):
    """An agent that asks twice, and then repeats both answers."""
    os.environ.update(codex.environment)
    questions = [ask_user("Which \x1b[2Jstore?", "Postgres", "flat files"), ask_user("How many?", "4", "1")]

    def script(request):
        answers = [each.partition("\n\n")[2] for each in request.prompts[1:]]
        return steps(questions[len(answers)])(request) if len(answers) < 2 else " & ".join(answers)

    model.script = script
    return product.workflow(ASKING)


def offered(*words):
    return [it.value for it in BashComplete(group.graphx, {}, "graphx", "").get_completions(list(words), "")]


@pytest.mark.slow
def test_a_pasted_answer_goes_on_detached_and_answers_no_later_question(product, local, graphx, asking):
    shown = graphx("run", asking, code=4).out
    assert "Needs an answer: work" in shown and "│ - flat files" in shown and "\x1b" not in shown
    line = shlex.split(shown.splitlines()[-1].replace("<answer>", "Postgres"))[1:]
    run = line[1]
    assert (offered("tell", run), offered("tell", run, "work")) == (["work"], ["Postgres"])

    assert "answers the question" in graphx(*line).err
    second = local.follow(run)["attention"]
    assert "Nothing was done" in graphx(*line).err
    assert graphx(*line[:-1], "other", "--json", code=2)["error"]["code"] == "already_decided"
    assert graphx("tell", run, "work", "x", "--question", 3, "--json", code=2)["error"]["code"] == "outdated"
    program = local.client.on_behalf_of(Caller(is_program=True))
    assert program.decide(run, Tell("work", "Postgres")).told == "repeat"
    attempt = {"GRAPHX_ATTEMPT": second[0]["attempt"]}
    for command in (("tell", run, "work", "9"), ("pause", run)):
        assert product.json(*command, env=attempt, code=2)["error"]["code"] == "forbidden"
    assert local.follow(run)["attention"] == second

    (text := product.outside / "text").write_text("two\n$(lines) é\n")
    with text.open() as stdin:
        product.cli("tell", run, "work", "-", stdin=stdin)
    product.wait_for_run(run, "succeeded")
    assert local.report(run)["output"] == {"said": "Postgres & two\n$(lines) é"}


@pytest.mark.slow
def test_a_terminal_asks_in_place(product, local, terminal, asking):
    screen = terminal("run", asking)
    screen.answer("A number, or your own answer (Enter for later):", "2\n")
    screen.answer("Your answer (Enter for later):", "\n")
    assert screen.exit_code() == 4 and "│ 2. flat files" in screen.text

    run = product.sql("SELECT run FROM v_runs")[0][0]
    screen = terminal("resume", run)
    screen.answer("Your answer (Enter for later):", "1\nand a pasted line\n")
    assert screen.exit_code() == 0
    assert local.report(run)["output"] == {"said": "flat files & 1\nand a pasted line"}


@pytest.mark.slow
def test_a_program_answers_from_a_callback_and_from_async_code(product, asking):
    def answer(event):
        if event.kind == "node.waiting" and "store" in event.detail:
            library.tell(event.run, event.path, "Postgres", question=1, wait=False)

    async def go_on(report):
        (need,) = (await library.aresume(report)).attention
        assert (need.kind, need.question.choices) == ("question", ("4", "1"))
        library.tell(report, need.path, "4", question=need.question_number, wait=False)
        return await library.aresume(report)

    report = library.run(asking, directory=product.repository, on_event=answer)

    assert anyio.run(go_on, report).output == {"said": "Postgres & 4"}


def test_guidance_shows_until_it_arrives_and_a_programs_repeat_adds_none(local, graphx):
    run = local.run(LATER)["run"]
    program = local.client.on_behalf_of(Caller(is_program=True))
    assert [program.decide(run, Tell("work", "Be brief")).told for _ in range(2)] == ["guidance", "repeat"]

    assert graphx("status", "--json")["unheard"] == {"work": ["Be brief"]}
    assert "Guidance on its way to work\n  │ Be brief" in graphx("status").out
    assert "Guidance that never reached work" in graphx("cancel", run).out
    assert graphx("tell", run, "work", "late", "--json", code=2)["error"]["code"] == "not_waiting"


def test_bad_words_are_refused(local, graphx):
    run = local.run(LATER)["run"]
    for path, text in (("work", " "), ("work", "é" * 40_000), ("work", "a\0"), ("ok", "yes"), ("wrok", "x")):
        graphx("tell", run, path, text, code=2)
    for text, question in ((None, None), ("\ud800", None), ("yes", "1")):
        with pytest.raises(library.GraphXError) as refusal:
            library.tell(run, "work", text, question=question)
        assert refusal.value.code == "invalid_input"
    assert local.report(run)["unheard"] == {}


def test_a_pause_lets_work_finish_and_starts_nothing_until_resume(product, local, graphx):
    text = HELD.replace("[work]", "[next]") + "  next: {type: command, needs: [work], run: touch next.txt}"
    host = host_on_a_thread(local, run := local.start(text))
    wait_for_start(product)

    shown = graphx("pause", run).out
    release(product)
    host.join()

    assert "\nPaused\n" in shown and "To watch" not in shown
    report = library.pause(run)
    assert (report.status, [each.kind for each in report.attention]) == ("waiting", ["paused"])
    assert report.nodes["work"].passed and not (local.repository / "next.txt").exists()
    assert graphx("resume", run, "--json")["outcome"] == "success" and (local.repository / "next.txt").exists()
    assert "nothing to pause" in graphx("pause", run).err


def test_a_pause_leaves_a_run_that_is_at_rest_so(local):
    report = library.pause(local.run(LATER)["run"])

    assert (report.status, [each.kind for each in report.attention]) == ("waiting", ["approval", "paused"])


def test_a_secret_in_guidance_is_neither_stored_nor_shown(product, local, graphx):
    os.environ["TOKEN"] = TOKEN
    run = local.run(f"    secrets: [TOKEN]{LATER}")["run"]

    local.client.decide(run, Tell("work", f"use {TOKEN}"))

    assert graphx("status", "--json")["unheard"] == {"work": ["use ***"]}
    assert "│ use ***" in graphx("status").out and TOKEN not in left_behind(product)


@pytest.mark.slow
def test_text_that_looks_like_an_option_gets_a_hint(product):
    assert "with -- before it" in product.cli("tell", "1234", "a", "--question", 1, "--loud", code=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_piped_text_is_the_same_as_windows_saves_it(monkeypatch, encoding):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("Café\r\nnow\r\n".encode(encoding))))
    assert _piped_text() == "Café\nnow"
