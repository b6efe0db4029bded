"""`run`, `resume` and `cancel` as real processes, with pipes."""

import json
import os
import signal
import subprocess
import sys

import pytest

from graphx.interfaces.cli.exits import code_of_run
from graphx.protocol.decisions import Cancel
from tests.cli.workflows import APPROVAL, HELD, release, starts, wait_for_start


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_json_is_one_document_whatever_a_function_prints(product, graphx):
    (product.outside / "noisy.py").write_text(
        "import os\n"
        "def work(n):\n"
        "    print('from python'); os.write(1, b'from a descriptor\\n'); os.system('echo from a child')\n"
        "    return {'twice': 2 * n, 'cwd': os.getcwd()}\n"
    )
    product.workflow("""
        inputs: {n: integer}
        nodes:
          work:
            type: function
            sideEffect: none
            call: noisy.py:work
            with: {n: "{{ inputs.n }}"}
            output: {twice: integer, cwd: string}
          done: {type: terminal, outcome: success, output: {twice: "{{ work.twice }}", cwd: "{{ work.cwd }}"}}
    """)
    result = product.cli(
        "run", "workflow.yaml", "-i", "n=21", "-C", product.repository, "--json", cwd=product.outside
    )
    assert json.loads(result.stdout)["output"] == {"twice": 42, "cwd": str(product.repository)}
    assert "succeeded" in graphx("status").out
    assert "from a child" in result.stderr
    assert "work  started" in result.stderr and "work  done" in result.stderr


def test_piped_run_has_no_escapes_and_loads_no_rich(product):
    path = product.workflow(r"""
        nodes:
          say: {type: command, run: "printf '\\033]0;title\\007\\033[2J' >&2; exit 7"}
          done: {type: terminal, outcome: success, needs: [say]}
    """)
    result = product.cli("run", path, code=3, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "\x1b" not in result.stdout + result.stderr
    assert "Failed: say (exit_code)" in result.stdout
    assert "sqlalchemy" in imported(result) and "rich" not in imported(result)


def test_validate_loads_no_store_and_creates_no_home(product):
    home = product.folder / "unused"
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "GRAPHX_HOME": str(home)}
    result = product.cli("validate", product.workflow(APPROVAL), env=environment)
    assert "yaml" in imported(result) and not imported(result) & {"sqlalchemy", "rich", "mcp", "anyio"}
    assert not home.exists()


def test_problems_come_back_from_the_process_that_compiles(product):
    problems = product.run("nodes: {done: {type: terminal, outcome: sucess}}", code=2)["problems"]
    assert [each["line"] for each in problems] == [3]
    assert product.sql("SELECT * FROM v_runs") == []


def test_each_end_has_its_exit_code(local):
    def code(nodes, decision=None):
        run = local.run(f"nodes: {{{nodes}}}")["run"]
        if decision:
            local.decide(run, decision)
        return code_of_run(local.client.report(run))

    done = "done: {type: terminal, outcome: success, needs: [a]}"
    assert code("end: {type: terminal, outcome: success}") == 0
    assert code("end: {type: terminal, outcome: failure}") == 1
    assert code(f"a: {{type: command, run: 'exit 1'}}, {done}") == 3
    assert code(f"a: {{type: approval, prompt: x}}, {done}") == 4
    assert code(f"a: {{type: approval, prompt: x}}, {done}", Cancel()) == 5


def test_closed_pipes_change_neither_the_run_nor_its_exit_code(product):
    reading, writing = os.pipe()
    os.close(reading)
    process = product.spawn("run", product.workflow(APPROVAL), stdout=writing, stderr=writing)
    os.close(writing)
    assert process.wait(60) == 4
    assert product.sql("SELECT status FROM v_runs") == [("waiting",)]


def test_a_reader_that_stalls_does_not_hold_up_the_run(product):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writing, b"." * 4096)
    release(product)
    process = product.spawn("run", product.workflow(HELD), stdout=subprocess.DEVNULL, stderr=writing)
    os.close(writing)
    product.wait_for_run(wait_for_start(product), "succeeded")
    with open(reading, "rb") as stderr:
        assert b"work  done" in stderr.read()
    assert process.wait(60) == 0


def test_ctrl_c_cancels_and_stops_the_work(product):
    process = product.spawn("run", product.workflow(HELD), "--json")
    wait_for_start(product)
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, json.loads(stdout)["status"]) == (5, "cancelled")
    assert "Cancelling" in stderr and not product.attempt_processes()


def test_sigterm_loses_nothing(product, graphx):
    process = product.spawn("run", product.workflow(HELD))
    run = wait_for_start(product)
    process.terminate()
    assert f"graphx resume {run}" in process.communicate(timeout=60)[1]
    assert process.returncode == -signal.SIGTERM
    release(product)
    assert graphx("resume", run[:5], "--json")["outcome"] == "success"
    assert starts(product) == 1


def test_cancel_returns_only_when_the_work_has_stopped(product, graphx):
    started = graphx("run", product.workflow(HELD), "--detach", "--json")
    wait_for_start(product)
    assert started["hostPid"]
    assert graphx("cancel", started["run"], "--json")["status"] == "cancelled"
    assert not product.attempt_processes()


def test_resume_raises_a_spent_budget(local, graphx):
    blocked = local.run("""
        budget: {time: 1ms}
        nodes:
          a: {type: command, run: "sleep 0.02"}
          b: {type: command, run: "true", needs: [a]}
          done: {type: terminal, outcome: success, needs: [b]}
    """)
    assert blocked["attention"][0]["kind"] == "budget"
    assert graphx("resume", blocked["run"], "--time", "10m", "--json")["outcome"] == "success"


def test_output_that_cannot_be_written_is_an_error(product):
    # A limit on file size fails a write as a full disk does, on any system.
    limit = "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); "
    start = "os.execvp('graphx', ['graphx', 'completion', 'bash'])"
    with (product.outside / "out").open("w") as out:
        result = subprocess.run(
            [sys.executable, "-c", limit + start],
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=product.environment | {"PYTHONDONTWRITEBYTECODE": "1"},
        )
    assert result.returncode == 3
    assert result.stderr.startswith("graphx: ") and "Traceback" not in result.stderr
