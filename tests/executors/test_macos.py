"""What differs on macOS, SIMULATED on Linux: see tests/support/macos.py."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from graphx.adapters.host import durable
from graphx.adapters.host.commands import pool
from graphx.adapters.host.commands.executor import CommandExecutor
from graphx.protocol.execution import Stopped
from graphx.protocol.tasks import CommandTask
from tests.executors.codex_bench import is_alive as runs
from tests.executors.codex_bench import open_bench
from tests.executors.jobs import is_alive, make_job, opened, pid_in
from tests.support import macos
from tests.support.waiting import wait_for

LOOP = "sh -c 'echo $$ >pid; while :; do sleep 0.1; done' >/dev/null 2>&1 </dev/null"
AWAIT = "until [ -s pid ]; do sleep 0.01; done"


@pytest.fixture
def mac(monkeypatch):
    monkeypatch.setattr(pool, "PROGRAM", macos.SUPERVISOR)
    return macos.MacOS(monkeypatch.setattr)


def run(folder, script):
    """The execution once its command has ended, its job, and the pid of the loop that it started."""
    job = make_job(folder, CommandTask(f"{script} & {AWAIT}"), issued_at=time.time() - 0.05)
    execution = opened(CommandExecutor(), job)
    execution.start()
    assert execution.collect().code == 0
    return execution, job, pid_in(Path(job.directory, "pid"))


@pytest.mark.slow
def test_a_detached_system_shell_ends_with_its_command_though_its_environment_is_hidden(mac, tmp_path):
    execution, _, loop = run(tmp_path, f"setsid {LOOP}")
    try:
        assert execution.stop() and not is_alive(loop)
    finally:
        if is_alive(loop):
            os.kill(loop, signal.SIGKILL)


@pytest.mark.slow
def test_a_detached_shell_with_no_proof_is_spared_and_named_and_its_attempt_is_not_over(mac, tmp_path):
    detach = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"
    execution, job, loop = run(tmp_path, f"{sys.executable} -c '{detach}' {LOOP}; true")
    try:
        assert not execution.stop() and is_alive(loop)
        assert f"kill {loop}" in Path(job.log).read_text()
    finally:
        os.killpg(loop, signal.SIGKILL)
    wait_for(execution.stop, "the end of the loop")


@pytest.mark.slow
def test_a_turn_is_stopped_after_the_clock_is_set_beside_a_process_that_cannot_be_read(tmp_path, monkeypatch):
    with open_bench(tmp_path) as bench, monkeypatch.context() as patches:
        mac = macos.MacOS(patches.setattr)
        bench.held()
        execution, job = bench.begin(bench.job())
        bench.await_requests(1)
        server = bench.server()
        claim = execution._claim()
        mac.clock_step, mac.unreadable = 3600, {os.getppid()}

        assert not claim.server.is_dead
        assert (execution.stop(), bench.recover(job).collect()) == (True, Stopped())
        assert bench.executor.close() is None and not runs(server)


@pytest.mark.parametrize("number", [errno.ENOTSUP, errno.ENOTTY, errno.EINVAL, errno.EIO])
def test_a_drive_that_cannot_be_flushed_gets_a_plain_sync_and_a_broken_one_is_an_error(
    tmp_path, monkeypatch, number
):
    def refuse(_descriptor, _command):
        raise OSError(number, os.strerror(number))

    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))

    with pytest.raises(OSError) if number == errno.EIO else nullcontext():
        durable.sync(os.fsencode(tmp_path), device=True)

    assert synced == ([] if number == errno.EIO else [tmp_path.stat().st_ino])


@pytest.mark.slow
@pytest.mark.parametrize("names", [("repo", "REPO"), ("caf\u00e9", "cafe\u0301")], ids=["case", "accents"])
def test_two_spellings_of_a_folder_are_one_workspace(product, names):
    """A bind mount stands in for APFS: it gives a folder a second name that is no symbolic link."""
    one, other = (product.folder / name for name in names)
    product.repository.rename(one)
    other.mkdir()
    flow = product.workflow(
        """
        nodes:
          edit: {type: command, run: "true", sideEffect: workspaceMutation}
          done: {type: terminal, outcome: success, needs: [edit]}
        """
    )
    script = 'mount --bind "$1" "$2" && for each in "$1" "$2"; do cd "$each" && graphx run "$0" || exit; done'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, flow, one, other]
    done = subprocess.run(command, env=product.environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    workspaces = product.sql("SELECT workspace FROM attempts")
    assert len(workspaces) == 2 and len(set(workspaces)) == 1
