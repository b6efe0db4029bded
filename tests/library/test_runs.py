import asyncio
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

import graphx
from tests.library.flows import asking, is_whole, one_function
from tests.support.repository import make_repository, write_files
from tests.support.waiting import wait_for

GREET = """\
version: 1
name: greet
inputs: {who: string}
nodes:
  say: {type: command, run: [printf, "hello %s", "{{ inputs.who }}"]}
  done: {type: terminal, outcome: success, output: {said: "{{ say.stdout }}"}}
"""


def refusal(call, *arguments, **options):
    with pytest.raises(graphx.GraphXError) as caught:
        call(*arguments, **options)
    return caught.value


def test_importing_graphx_imports_none_of_it_and_every_name_resolves():
    script = (
        "import sys, graphx; print([name for name in sys.modules if 'graphx.' in name or 'pydantic' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert [getattr(graphx, name).__name__ for name in graphx.__all__] == graphx.__all__
    assert not hasattr(graphx, "rnu")


def test_a_file_runs_and_reports_as_the_command_line_does(product, command_line):
    events = []
    report = graphx.run(graphx.load(product.workflow(GREET)), {"who": "you"}, on_event=events.append)

    assert (report.outcome, report.output) == ("success", {"said": "hello you"})
    assert report.nodes["say"].value == {"stdout": "hello you"}
    assert report.to_dict() == command_line("status", report.run)
    assert graphx.status(report.run[:8]) == report
    assert is_whole(events) and events[0].kind == "run.created"


def test_a_name_runs_in_another_directory_and_home_with_a_model_as_inputs(product, tmp_path):
    class Inputs(BaseModel):
        who: str

    project = make_repository(tmp_path / "project", {".graphx/workflows/greet.yaml": GREET})
    home = product.home.rename(tmp_path / "other-home")
    report = graphx.run("greet", Inputs(who="me"), directory=project, home=home)

    assert (report.workspace, report.output) == (str(project), {"said": "hello me"})
    assert graphx.status(report, home=home) == report and not product.home.exists()


def test_a_workflows_text_loads_as_its_file_does(product):
    assert graphx.load(GREET).digest == graphx.load(product.workflow(GREET)).digest


def test_arguments_that_do_not_fit_a_function_are_told_apart_from_its_own_type_error():
    def error(call, **keys):
        return graphx.run(one_function(call, **keys)).error

    async def unannotated(context):
        pass

    def opened(context: graphx.Context):
        context.resource(threading.Lock())

    forgotten, extra = error(unannotated), error(lambda: None, with_={"size": 1})
    assert forgotten.code == extra.code == "cannot_start"
    assert "cannot call unannotated" in forgotten.message and "'context'" in forgotten.message
    assert "'size'" in extra.message
    assert error(lambda: len(1)).code == "exception"
    assert "pass a function that opens it" in error(opened).message


def test_bad_calls_are_refused_before_a_run_is_stored(product):
    greet = graphx.load(product.workflow(GREET))

    async def listen(event):
        pass

    assert "`who` is missing" in refusal(graphx.run, greet).message
    assert "inputs.who is of type object" in refusal(graphx.run, greet, {"who": object()}).message
    assert "pass a mapping" in refusal(graphx.run, greet, ["who"]).message
    assert "no directory" in refusal(graphx.run, greet, {"who": ""}, directory="nowhere").message
    assert "use arun" in refusal(graphx.run, greet, {"who": ""}, on_event=listen).message
    assert refusal(graphx.load, "nothing.yaml").problems[0].code == "unknown_workflow"
    assert refusal(graphx.resume, "abc").code == "unknown_run"
    assert refusal(graphx.resume, "abc", tokens=0).code == "invalid_input"
    assert refusal(graphx.resume, "abc", tokens=10**30).code == "invalid_input"
    assert refusal(graphx.resume, "abc", time=0).code == "invalid_duration"
    assert refusal(graphx.resolve, "abc", "say", "skip").code == "invalid_input"
    with pytest.raises(TypeError, match="on_evnet"):
        graphx.run(greet, {"who": ""}, on_evnet=print)
    with pytest.raises(TypeError, match="pass a function"):
        graphx.run(greet, {"who": ""}, on_event=[])
    with pytest.raises(TypeError, match="a run's id"):
        graphx.status(None)
    with pytest.raises(TypeError, match=r"Builder\.build"):
        graphx.run(graphx.Builder("unbuilt"))
    assert product.sql("SELECT * FROM v_runs") == []


def test_run_works_under_a_running_loop_and_from_many_threads():
    async def nap():
        await asyncio.sleep(0)

    workflow = one_function(nap)

    async def blocking_the_loop():
        return graphx.run(workflow)

    with ThreadPoolExecutor(4) as pool:
        reports = [*pool.map(graphx.run, [workflow] * 4), asyncio.run(blocking_the_loop())]
    assert [each.outcome for each in reports] == ["success"] * 5
    assert len({each.run for each in reports}) == 5


def test_a_run_that_parks_has_its_one_final_event_in_the_call_that_ends_it():
    workflow, events = asking(), []
    parked = graphx.run(workflow, on_event=events.append)
    assert (parked.status, parked.attention[0].path, events[-1].kind) == ("waiting", "ask", "run.waiting")

    assert graphx.resume(parked, workflow, on_event=events.append).status == "waiting"
    report = graphx.approve(
        parked, "ask", note="ok", fields={"size": 3}, workflow=workflow, on_event=events.append
    )
    assert report.output == {"size": 3, "note": "ok"} and is_whole(events)

    replays = {None: [], 0: [], events[-1].seq: []}
    for after, seen in replays.items():
        assert graphx.resume(report, after=after, on_event=seen.append) == report
    assert list(replays.values()) == [events[-1:], events, []]


def test_a_run_built_from_callables_goes_on_only_with_the_same_workflow(command_line):
    def other():
        pass

    run = graphx.run(asking()).run
    assert refusal(graphx.resume, run).code == "missing_callable"
    assert refusal(graphx.resume, run, asking(other)).code == "workflow_changed"
    assert refusal(graphx.approve, run, "ask", workflow=asking(other)).code == "workflow_changed"
    assert graphx.status(run).nodes["ask"].status == "waiting"

    [attention] = command_line("approve", run, "ask")["attention"]
    assert f'graphx.resume("{run}", workflow)' in attention["message"]
    assert graphx.approve(run, "ask").nodes["then"].status == "pending"
    assert graphx.resume(run, asking()).outcome == "success"


def test_a_decision_can_be_recorded_without_going_on():
    workflow = asking()
    recorded = graphx.reject(graphx.run(workflow), "ask", workflow=workflow, wait=False)
    assert (recorded.outcome, recorded.host_alive, recorded.nodes["ask"].passed) == (None, False, False)
    assert graphx.resume(recorded, workflow).outcome == "failure"


def test_cancel_ends_a_parked_run_without_its_workflow():
    events = []
    report = graphx.cancel(graphx.run(asking(), on_event=events.append), on_event=events.append)
    assert report.status == "cancelled" and is_whole(events)


def test_a_callback_runs_on_the_callers_thread_and_may_answer_or_cancel():
    started, threads = threading.Event(), set()

    def work(context: graphx.Context):
        started.set()
        context.wait()

    flow = graphx.Builder("both")
    flow.function("work", work, side_effect="none")
    flow.approval("ask")
    flow.terminal("done", "success", needs=["work", "ask"])

    def steer(event):
        threads.add(threading.current_thread())
        if event.kind == "node.waiting":
            graphx.approve(event.run, event.path, wait=False)
        if event.kind == "decision.approve":
            started.wait()
            assert graphx.cancel(event.run).status == "cancelled"

    report = graphx.run(flow.build(), on_event=steer)
    assert (report.status, report.nodes["ask"].passed) == ("cancelled", True)
    assert threads == {threading.current_thread()}


def test_a_callback_that_raises_stops_nothing_and_is_reported_at_the_end(caplog):
    events = []

    def faulty(event):
        events.append(event)
        raise ValueError(event.kind)

    with pytest.raises(ValueError, match=r"run\.created") as caught:
        graphx.run(one_function(lambda: None), on_event=faulty)
    assert caught.value.__notes__ == [f"GraphX run {events[0].run} is succeeded."] and is_whole(events)
    assert caplog.messages == [f"on_event raised; run {events[0].run} goes on"]


def test_a_lost_mutation_is_resolved_from_the_program(product):
    write_files(product.outside, {"steps.py": "import os\ndef die():\n    os.kill(os.getpid(), 9)\n"})
    text = """
    nodes:
      edit: {type: function, call: "steps.py:die", output: {n: integer}}
      done: {type: terminal, outcome: success, output: {n: "{{ edit.n }}"}}
    """
    product.cli("run", product.workflow(text), code=-signal.SIGKILL)
    [(run,)] = product.sql("SELECT run FROM v_runs")

    assert graphx.resume(run).status == "ambiguous"
    assert graphx.resolve(run, "edit", "accept", output={"n": 7}).output == {"n": 7}


def test_ctrl_c_cancels_the_run_and_then_raises(product):
    script = """if True:
        import graphx
        flow = graphx.Builder("slow")
        flow.command("nap", "touch $OUTSIDE/started; sleep 600")
        flow.terminal("done", "success", needs="nap")
        graphx.run(flow.build(), on_event=lambda event: print(event.kind))
    """
    program = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_for((product.outside / "started").exists)
    program.send_signal(signal.SIGINT)
    stdout, stderr = program.communicate()

    assert stdout.endswith(b"run.cancelled\n") and b"KeyboardInterrupt" in stderr and b"is cancelled." in stderr
    assert product.processes() == []
