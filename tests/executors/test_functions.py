import asyncio
import dataclasses
import datetime
import enum
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import MappingProxyType

import anyio
import msgspec
import pydantic
import pytest
from anyio.from_thread import start_blocking_portal

from graphx.adapters.host.functions import Context, FunctionExecutor
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Lost, Returned, Stopped
from graphx.protocol.limits import VALUE_BYTES
from graphx.protocol.tasks import FunctionTask
from tests.executors.jobs import carry_out, collecting, make_job, opened

NAME = "<registered>:step"


class Harness:
    def __init__(self, folder):
        self.folder = folder
        self.executors = []

    def prepare(self, function, arguments=None, **options):
        self.executor = FunctionExecutor({NAME: function}, **options)
        self.executors.append(self.executor)
        task = FunctionTask(NAME, str(self.folder), arguments or {})
        self.job = make_job(self.folder, task, deadline=time.time() + 100)

    def run(self, *arguments, **options):
        self.prepare(*arguments, **options)
        return carry_out(self.executor, self.job)

    def begin(self, *arguments, **options):
        self.prepare(*arguments, **options)
        execution = opened(self.executor, self.job)
        execution.start()
        return execution, collecting(execution)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    harness = Harness(tmp_path)
    yield harness
    for executor in harness.executors:
        executor.close()


class Plan(pydantic.BaseModel, strict=True):
    due: datetime.date
    cost: float = pydantic.Field(0.0, alias="totalCost")


@dataclasses.dataclass
class Point:
    x: int


class Colour(enum.StrEnum):
    RED = "red"


def test_a_sync_function_runs_on_the_collecting_thread_with_copies_of_its_arguments(host):
    def step(items):
        items[0]["n"] += 1
        return {"items": items, "thread": threading.get_ident()}

    arguments = {"items": [{"n": 1}]}
    assert host.run(step, arguments) == Returned({"items": [{"n": 2}], "thread": threading.get_ident()})
    assert arguments == {"items": [{"n": 1}]}


@pytest.mark.parametrize(
    ("result", "value"),
    [
        (None, None),
        (Point(1), {"x": 1}),
        (Plan(due=datetime.date(2030, 1, 2)), {"due": "2030-01-02", "totalCost": 0.0}),
        (MappingProxyType({Colour.RED: (Point(2), Colour.RED)}), {"red": [{"x": 2}, "red"]}),
    ],
)
def test_results_become_plain_json(host, result, value):
    assert repr(host.run(lambda: result).value) == repr(value)


def cyclic():
    result = {}
    result["self"] = result
    return result


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda: [1], "returned list"),
        (lambda: {"a": [0, float("nan")]}, "result.a[1] is nan"),
        (lambda: Plan(due=datetime.date.min, totalCost=float("inf")), "result.totalCost is inf"),
        (lambda: {"a": {1, 2}}, "result.a is of type set"),
        (lambda: {1: 2}, "key of type int"),
        (lambda: {"a": "\ud800"}, "not Unicode"),
        (lambda: {"a": "é" * (VALUE_BYTES // 2)}, "larger than the limit"),
        (lambda: {"a": [["x" * 1000] * 1000] * 10**6}, "larger than the limit"),
        (cyclic, "contains itself"),
    ],
)
def test_a_result_that_is_not_json_is_invalid_output(host, function, said):
    failure = host.run(function).failure
    assert failure.code == "invalid_output"
    assert said in failure.message


def test_annotated_models_arrive_validated(host):
    def step(plan: Plan, points: "list[Point]", other: NotImported = None):  # noqa: F821, UP037
        return {"year": plan.due.year, "x": points[0].x}

    assert host.run(step, {"plan": {"due": "2030-01-02"}, "points": [{"x": 3}]}).value == {"year": 2030, "x": 3}
    failure = host.run(step, {"plan": {}, "points": []}).failure
    assert failure.code == "cannot_start"
    assert "plan.due: Field required" in failure.message


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("error", [ValueError("boom"), SystemExit("boom"), GraphXError("timeout", "boom")])
def test_an_exception_fails_the_node_and_its_traceback_is_logged(host, error, is_async):
    def step():
        raise error.with_traceback(None)

    async def async_step():
        step()

    failure = host.run(async_step if is_async else step).failure
    assert failure.code == "exception"
    assert f"{type(error).__name__}: boom" in failure.message
    log = Path(host.job.log).read_text()
    assert "in step" in log
    assert "adapters/host" not in log


def test_an_async_function_that_is_cancelled_by_other_code_fails(host):
    async def step():
        raise asyncio.CancelledError

    assert host.run(step).failure.code == "exception"


def test_async_functions_run_on_the_callers_loop(host):
    async def step():
        await anyio.sleep(0)
        return {"thread": threading.get_ident()}

    with start_blocking_portal() as portal:
        assert host.run(step, portal=portal).value == {"thread": portal.call(threading.get_ident)}
        assert host.executor.close() is None
        assert portal.call(int) == 0


def test_a_process_can_exit_with_the_executors_loop_still_open():
    code = "import graphx.adapters.host.functions as f; e=f.FunctionExecutor(); print(e.loop.portal.call(int))"
    assert subprocess.check_output([sys.executable, "-c", code], timeout=30) == b"0\n"


def test_the_context_describes_the_attempt(host):
    def step(c: Context):
        assert 0 < c.remaining <= 100
        return {"facts": [c.path, c.attempt, c.deadline, str(c.directory), c.stopped]}

    assert host.run(step).value == {"facts": ["node", 1, host.job.deadline, str(host.folder), False]}


def test_stop_cancels_an_async_function_and_awaits_its_finally(host):
    began, finished = threading.Event(), []

    async def step():
        try:
            began.set()
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.05)
            finished.append(True)

    execution, ending = host.begin(step)
    began.wait()
    assert execution.stop()
    assert finished
    assert ending.result() == Stopped()


def test_stop_wakes_a_sync_function_and_ends_its_subprocess(host):
    began, children = threading.Event(), []

    def step(context: Context):
        children.append(
            subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(60)"], env=context.env)
        )
        began.set()
        context.wait()
        return {"partial": True}

    execution, ending = host.begin(step)
    began.wait()
    assert execution.stop()
    assert ending.result() == Stopped()
    assert children[0].poll() is not None


def test_no_host_claims_quiescence_while_a_stuck_function_runs(host):
    began, release = threading.Event(), threading.Event()

    def step():
        began.set()
        release.wait()

    execution, ending = host.begin(step, grace=0.01)
    began.wait()
    assert not execution.stop()
    code = (
        "import sys, msgspec; from graphx.protocol.tasks import Job;"
        "from graphx.adapters.host.functions import FunctionExecutor;"
        "print(FunctionExecutor().open(msgspec.json.decode(sys.argv[1], type=Job), print).stop(),"
        "{'anyio', 'pydantic'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, msgspec.json.encode(host.job)]) == b"False set()\n"
    )
    release.set()
    assert ending.result() == Stopped()
    later = opened(FunctionExecutor(), host.job)
    assert later.probe() == "ended"
    assert isinstance(later.collect(), Lost)
    assert later.stop()


def test_stop_before_start_calls_nothing(host):
    calls = []
    host.prepare(lambda: calls.append(1))
    execution = opened(host.executor, host.job)
    assert execution.stop()
    execution.start()
    assert (execution.collect(), calls) == (Stopped(), [])


@pytest.mark.parametrize("call", ["same_steps.py:which", "same_steps:which", "same_package.inner:which"])
def test_two_modules_with_one_name_stay_apart(host, tmp_path, call):
    executor = FunctionExecutor()
    for place in "ab":
        (tmp_path / place / "same_package").mkdir(parents=True)
        for file in ("same_steps.py", "same_package/inner.py"):
            (tmp_path / place / file).write_text(f"def which(): return {place!r}")
    assert [executor.by_position(call, str(tmp_path / place))() for place in "aba"] == ["a", "b", "a"]


def test_a_file_imports_its_neighbours_and_a_later_run_sees_an_edit(host, tmp_path):
    (tmp_path / "neighbour_of_steps.py").write_text("N = 10")
    for number in (1, 2):
        (tmp_path / "steps.py").write_text(f"from neighbour_of_steps import N\ndef f(): return N + {number}")
        assert FunctionExecutor().by_position("steps.py:f", str(tmp_path))() == 10 + number
    assert FunctionExecutor().prepare("os:path.join", str(tmp_path))[0] is os.path.join


@pytest.mark.parametrize(
    ("call", "code", "said"),
    [
        ("absent.py:f", "cannot_start", "there is no file"),
        ("absent_module:f", "cannot_start", "No module named"),
        ("exits.py:f", "cannot_start", "SystemExit"),
        ("broken.py:f", "cannot_start", "SyntaxError"),
        ("os:absent", "cannot_start", "has no 'absent'"),
        ("os:sep", "cannot_start", "name a function"),
        ("os", "cannot_start", "package.module:name"),
        (NAME, "missing_callable", "resume the run from the program"),
    ],
)
def test_a_function_that_cannot_be_found_says_why(host, tmp_path, call, code, said):
    (tmp_path / "exits.py").write_text("raise SystemExit")
    (tmp_path / "broken.py").write_text("def (")
    failure = carry_out(FunctionExecutor(), make_job(tmp_path, FunctionTask(call, str(tmp_path)))).failure
    assert failure.code == code
    assert said in failure.message
