"""The live view and the questions, on a pseudo-terminal."""

import re
import signal

import pytest

from graphx.protocol.decisions import Answer
from tests.cli.workflows import APPROVAL, HELD, ambiguous_run, release, starts, wait_for_start
from tests.support.hosting import host_on_a_thread

pytestmark = pytest.mark.slow

COLOUR = re.compile(r"\x1b\[(?:[0-9]+;)*3[0-7]m")


def test_approval_is_asked_in_place_with_its_diff_and_fields(product, terminal):
    screen = terminal("run", product.workflow(APPROVAL))
    screen.answer("[yes/no/later]", "\n")
    screen.answer("[yes/no/later]", "y\n")
    screen.answer("count (integer):", "many\n")
    screen.answer("count (integer):", "3\n")
    assert screen.exit_code() == 0
    assert screen.text.index("+new") < screen.text.index("│ Ship it?")
    assert "must be" in screen.text and "count: 3" in screen.text
    assert COLOUR.search(screen.raw)


def test_a_question_can_be_left_for_later_or_refused(local, terminal):
    run = local.run(APPROVAL)["run"]
    screen = terminal("resume", run, NO_COLOR="1")
    screen.answer("[yes/no/later]", "later\n")
    assert screen.exit_code() == 4
    assert f"graphx approve {run} ship" in screen.text and not COLOUR.search(screen.raw)

    screen = terminal("resume", run)
    screen.answer("[yes/no/later]", "no\n")
    screen.answer("(optional):", "too soon\n")
    assert screen.exit_code() == 1
    assert local.report(run)["output"] == {"note": "too soon"}


def test_an_answer_in_place_counts_only_for_the_files_that_were_shown(local, terminal):
    run = local.run(APPROVAL)["run"]
    screen = terminal("resume", run)
    screen.answer("[yes/no/later]", "y\n")
    (local.repository / "new.txt").write_text("other\n")
    local.decide(run, Answer("ship", True, fields={"count": 4}))
    screen.answer("count (integer):", "1\n")

    screen.expect("that answer does not count")
    screen.expect("+other")
    screen.answer("[yes/no/later]", "y\n")
    screen.answer("count (integer) [4]:", "\n")
    assert screen.exit_code() == 0
    assert local.report(run)["output"] == {"count": 4}


def test_an_ambiguous_node_is_resolved_in_place(product, local, terminal):
    screen = terminal("resume", ambiguous_run(local))
    # It could be restore or retry.
    screen.answer("fail/later]", "re\n")
    screen.answer("fail/later]", "a\n")
    assert screen.exit_code() == 0
    assert "+half" in screen.text and starts(product) == 1


def test_watching_another_host_shows_its_log_and_leaves_it_going(product, local, terminal):
    run = local.start(HELD)
    host = host_on_a_thread(local, run)
    screen = terminal("resume", run)
    screen.expect("working hard")
    screen.answer("the run goes on.", "\x03")
    assert screen.exit_code() == 130
    assert screen.raw.rindex("\x1b[?25h") > screen.raw.rindex("\x1b[?25l"), "the cursor is still hidden"
    release(product)
    host.join()
    assert local.report(run)["status"] == "succeeded"


def test_a_hang_up_loses_nothing(product, local, terminal):
    screen = terminal("run", product.workflow(HELD))
    run = wait_for_start(product)
    screen.expect("Ctrl-C cancels")
    screen.close()
    assert screen.process.returncode == -signal.SIGHUP
    release(product)
    assert local.follow(run)["outcome"] == "success" and starts(product) == 1


def test_logs_and_diffs_are_harmless_on_a_terminal_and_exact_in_a_pipe(local, graphx, terminal):
    escapes = "\x1b]0;title\x07\x1b[2J\u009b31m"
    (local.outside / "escapes").write_text(f"{escapes}\r\n", newline="")
    run = local.run("""
        nodes:
          say: {type: command, run: "cat $OUTSIDE/escapes | tee said.txt"}
          done: {type: terminal, outcome: success, needs: [say]}
    """)["run"]
    screens = {command: terminal(command, run, "say") for command in ("logs", "diff")}
    for command, screen in screens.items():
        assert f"{escapes}\r\n" in graphx(command, run, "say").out
        assert screen.exit_code() == 0
        assert r"\x1b]0;title\x07\x1b[2J\x9b31m" in screen.raw
