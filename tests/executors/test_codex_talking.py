"""`ask_user` and steering, on the real Codex."""

import pytest

from graphx.adapters.host.asking import question_of
from graphx.protocol.execution import Answered
from graphx.protocol.talk import Guidance, Question
from tests.executors.codex_bench import log_of, next_turn, open_bench
from tests.support.scripted_model import Call, ask_user, steps, usage_limit
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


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


def test_the_model_sees_the_tool_only_if_it_may_ask_and_a_fork_asks_for_itself(bench):
    _, _, job = bench.run(bench.job(may_ask=True))
    offered = [name for name in bench.model.requests[-1].tools if "ask_user" in name or "user_input" in name]
    assert offered == ["mcp__graphx_ask__ask_user"]
    bench.run(bench.job())
    assert not [name for name in bench.model.requests[-1].tools if "ask_user" in name]
    bench.model.script = steps(ask_user("Mine?"))
    # In code mode a fork's history still names the tool.
    bench.run(bench.job(fork_of=job.handle))
    assert "will be asked" not in bench.model.requests[-1].results[0]
    _, _, fork = bench.run(bench.job(fork_of=job.handle, may_ask=True))
    assert (question_of(job), question_of(fork)) == (None, Question("Mine?"))


def test_a_sub_agent_is_sent_to_its_parent_with_a_question(tmp_path):
    spawn = Call("spawn_agent", {"task_name": "child", "message": "work"}, namespace="collaboration")
    replies = []

    def script(request):
        if request.thread == bench.model.requests[0].thread:
            return wait_for(lambda: replies, "the sub-agent's call") and "done" if request.step else spawn
        replies.extend(result for result in request.results if "asked" in result)
        return "asked" if replies else ask_user("Which?")

    with open_bench(tmp_path, code_mode=True) as bench:
        bench.model.script = script
        _, _, job = bench.run(bench.job(may_ask=True))
    assert "agent that started you" in replies[0]
    assert question_of(job) is None


@pytest.mark.parametrize("moment", ["noted", "sent", "accepted"])
def test_guidance_arrives_at_most_once_and_is_heard_only_then_wherever_its_host_dies(bench, moment):
    bench.held()
    job = bench.killed_host(bench.job(), f"guidance {moment}")
    bench.await_requests(1)
    later = bench.recover(job)
    ending = bench.pool.submit(finish, later)
    later.steer((Guidance(1, "first"), Guidance(2, "second")))
    bench.release.set()
    assert ending.result(60) == Answered("done")
    said = bench.model.requests[-1].prompts[1:]
    assert sorted(said) == [("first", "second")[number - 1] for number in later.heard]
    assert later.heard in {"noted": [(2,)], "sent": [(2,), (1, 2)], "accepted": [(1, 2)]}[moment]
    assert not later.owes_reply and log_of(job).count("[guidance] second") == 1

    last = bench.recover(job)
    assert (finish(last), last.heard, last.owes_reply) == (Answered("done"), later.heard, False)


@pytest.mark.parametrize("end", ["limit", "stop", "answer"])
def test_guidance_that_comes_as_a_turn_ends_is_heard_only_if_the_thread_keeps_it(bench, end):
    bench.held(answer=usage_limit(1) if end == "limit" else "done")
    execution, job = bench.begin(bench.job())
    ending = bench.pool.submit(execution.collect)
    bench.await_requests(1)
    if end == "answer":
        bench.release.set()
        ending.result(60)
    sending = bench.pool.submit(execution.steer, (Guidance(1, "late"),))
    if end != "answer":
        sending.result(60)
    execution.stop() if end == "stop" else bench.release.set()
    ending.result(60)
    assert execution.stop() and sending.result(60) is None
    bench.model.script = steps()
    bench.run(next_turn(job))
    assert bench.model.requests[-1].prompts.count("late") == len(execution.heard)
    assert (execution.heard, execution.owes_reply) == (((1,), True) if end == "limit" else ((), False))
