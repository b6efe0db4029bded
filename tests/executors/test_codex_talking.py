"""`ask_user` and steering, on the real Codex."""

import pytest

from graphx.protocol.execution import Answered
from graphx.protocol.talk import Question
from tests.executors.codex_bench import next_turn, open_bench
from tests.support.scripted_model import ask_user, steps


@pytest.fixture(params=["calls", "code mode"])
def bench(request, tmp_path):
    with open_bench(tmp_path, code_mode=request.param == "code mode") as bench:
        yield bench


def finish(execution):
    ending = execution.collect()
    assert execution.stop()
    return ending


def test_each_turn_of_a_reader_may_ask_one_question_and_stays_sandboxed(bench):
    calls = ask_user(" "), ask_user("x" * 5000), ask_user("Which é?", "a", "b", "a"), ask_user("And?")
    bench.model.script = steps(*calls)
    execution, job = bench.begin(bench.job(read_only=True, may_ask=True))
    assert finish(execution) == Answered("done", sandboxed=True)
    assert execution.question == Question("Which é?", ("a", "b"))
    refused = ["not asked" in result for result in bench.model.requests[-1].results]
    assert refused == [True, True, False, True]

    bench.model.script = steps()
    execution, job = bench.begin(next_turn(job))
    assert (finish(execution).text, execution.question) == ("done", None)

    bench.kill_server()
    bench.model.script = steps(ask_user("And now?"))
    execution, job = bench.begin(next_turn(job))
    later = bench.recover(job)
    assert (finish(later), later.question) == (Answered("done", sandboxed=True), Question("And now?"))
