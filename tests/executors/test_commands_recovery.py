import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
import pytest

from graphx.adapters.host.commands import CommandExecutor
from graphx.adapters.host.processes.stopping import system
from graphx.protocol.execution import Exited, Lost, NeverStarted, Stopped
from graphx.protocol.tasks import CommandTask
from tests.executors.jobs import carry_out, collecting, is_alive, make_job, opened, pid_in
from tests.support.waiting import wait_for

HOST = """
import os, sys, time, msgspec
from graphx.adapters.host.commands import CommandExecutor
from graphx.protocol.tasks import Job
job = msgspec.json.decode(sys.argv[1], type=Job)
CommandExecutor().open(job, print).start()
while not os.path.exists(job.directory + "/pid"):
    time.sleep(0.005)
os.killpg(0, 9)
"""
WAIT = "echo $$ >pid; until [ -e go ]; do sleep 0.01; done"


def orphaned(folder, script, **keys):
    """A job whose host was killed, with its whole process group, while the script ran."""
    job = make_job(folder, CommandTask(script, **keys))
    host = subprocess.run([sys.executable, "-c", HOST, msgspec.json.encode(job)], start_new_session=True)
    assert host.returncode == -signal.SIGKILL
    return job


def recovered(job):
    return opened(CommandExecutor(), job)


@pytest.mark.parametrize("redirect", ["", ">/dev/stdout"])
def test_a_command_outlives_its_host_and_every_later_host_finds_the_same_result(tmp_path, redirect):
    job = orphaned(tmp_path, f"echo err >&2; {WAIT}; echo once >>ledger; cat {redirect}; exit 4", stdin="in\n")
    execution = recovered(job)
    assert execution.probe() == "running"
    ending = collecting(execution)
    (tmp_path / "go").touch()
    assert ending.result() == Exited(4, "in\n", "in\nerr\n")
    again = recovered(job)
    assert (again.probe(), again.collect(), again.stop()) == ("ended", ending.result(), True)
    assert (tmp_path / "ledger").read_text() == "once\n"
    assert Path(job.log).read_text() == "err\nin\n"


def test_leftovers_of_a_command_that_ended_without_a_host_are_stopped(tmp_path):
    job = orphaned(tmp_path, f"sleep 60 & echo $! >left; {WAIT}")
    (tmp_path / "go").touch()
    wait_for(lambda: recovered(job).probe() == "ended")
    assert recovered(job).stop()
    assert not is_alive(pid_in(tmp_path / "left"))
    assert recovered(job).collect() == Exited(0)


def test_a_command_killed_with_its_host_is_lost(tmp_path):
    job = orphaned(tmp_path, WAIT)
    os.killpg(os.getpgid(pid_in(tmp_path / "pid")), signal.SIGKILL)
    assert isinstance(recovered(job).collect(), Lost)


def test_a_stop_by_one_host_is_known_to_the_next(tmp_path):
    job = orphaned(tmp_path, f"trap 'exit 0' TERM; {WAIT}")
    assert recovered(job).stop()
    assert not is_alive(pid_in(tmp_path / "pid"))
    assert isinstance(recovered(job).collect(), Stopped)


def test_a_revoked_turn_stays_never_started_even_if_a_late_supervisor_appears(tmp_path):
    job = make_job(tmp_path, CommandTask("touch ran"))
    assert recovered(job).probe() == "never_started"
    assert carry_out(CommandExecutor(), job) == NeverStarted()
    assert recovered(job).probe() == "never_started"
    assert not (tmp_path / "ran").exists()


def test_a_start_that_races_recovery_runs_exactly_when_recovery_says_so(tmp_path):
    executor = CommandExecutor()
    for number in range(40):
        job = make_job(tmp_path, CommandTask(("touch", str(number))))
        host = threading.Timer(0, carry_out, [executor, job])
        host.start()
        host.join(number * 0.00005)
        presence = recovered(job).probe()
        host.join()
        assert (tmp_path / str(number)).exists() == (presence != "never_started")


def test_after_a_restart_an_absent_claim_proves_nothing(tmp_path):
    job = make_job(tmp_path, CommandTask("true"), issued_at=system.booted_at() - 60)
    for _ in range(2):
        execution = recovered(job)
        assert execution.probe() == "ended"
        assert "restarted" in execution.collect().reason
        assert execution.stop()


def test_after_a_restart_an_unsynced_result_is_not_believed(tmp_path, monkeypatch):
    job = make_job(tmp_path, CommandTask("echo done"))
    carry_out(CommandExecutor(), job)
    later = system.now()._replace(boot="the-next-boot")
    monkeypatch.setattr(system, "now", lambda: later)
    assert "restarted" in recovered(job).collect().reason


def test_a_result_that_no_host_collected_outlasts_a_restart_and_its_supervisor_leaves(tmp_path, monkeypatch):
    job = orphaned(tmp_path, f"echo $PPID >supervisor; {WAIT}; echo done")
    (tmp_path / "go").touch()
    wait_for(lambda: not is_alive(pid_in(tmp_path / "supervisor")))
    later = system.now()._replace(boot="the-next-boot")
    monkeypatch.setattr(system, "now", lambda: later)
    execution = recovered(job)
    assert (execution.probe(), execution.collect()) == ("ended", Exited(0, "done\n", "done\n"))


def test_each_turn_has_its_own_claim_and_result(tmp_path):
    first = make_job(tmp_path, CommandTask("echo x >>ledger; cat ledger"))
    second = msgspec.structs.replace(first, turn=2)
    assert [carry_out(CommandExecutor(), job).stdout for job in (first, second)] == ["x\n", "x\nx\n"]
