"""The protocol that commands, Codex and ACP share, and the layout that came before it."""

import fcntl
import os
from pathlib import Path

import pytest

from graphx.adapters.host.commands import CommandExecutor
from graphx.adapters.host.logs import FileLogs
from graphx.adapters.host.processes.stopping import system
from graphx.adapters.host.turns import VERSION, FirstLayout, TurnFolder, find_turn
from graphx.protocol.errors import StoreError
from graphx.protocol.execution import Exited, Stopped
from graphx.protocol.masks import Mask
from graphx.protocol.tasks import CommandTask
from tests.executors.jobs import collecting, is_alive, make_job, opened, pid_in


@pytest.fixture
def job(tmp_path):
    return make_job(tmp_path, CommandTask("echo $$ >pid; exec sleep 60"))


@pytest.fixture
def folder(job):
    folder = TurnFolder(job.files, job.turn)
    folder.make()
    return folder


def test_a_claim_stands_against_hosts_and_other_workers(folder):
    assert folder.claim(b"mine\n")
    assert (folder.revoke(), folder.claim(), folder.lines("claim")) == (False, False, ["mine"])


def test_a_revocation_stands_against_a_worker(folder):
    assert folder.revoke()
    assert (folder.claim(), folder.revoke(), folder.lines("claim")) == (False, True, [])


def test_the_inbox_keeps_whole_messages_in_order(folder):
    folder.post('tell "stop"')
    with open(folder.file("inbox"), "a") as inbox:
        inbox.write("stop")
    assert (folder.lines("inbox"), folder.is_asked_to_stop()) == (['tell "stop"'], False)


def test_a_message_in_the_inbox_is_enough_to_stop_a_command(tmp_path, job, folder):
    execution = opened(CommandExecutor(), job)
    execution.start()
    pid = pid_in(tmp_path / "pid")
    folder.post("of-a-later-release 1")
    folder.ask_to_stop()
    assert execution.collect() == Stopped() and not is_alive(pid)


def test_a_folder_of_a_later_version_is_not_touched(job, folder):
    Path(folder.file("version")).write_text(f"{VERSION + 1}\n")
    with pytest.raises(StoreError, match="upgrade GraphX"):
        opened(CommandExecutor(), job).probe()
    assert os.listdir(folder.path) == ["version"]


@pytest.mark.parametrize(
    ("suffixes", "claim"),
    [(FirstLayout.COMMAND, "claim"), (FirstLayout.CODEX, "codex"), (FirstLayout.ACP, "claim")],
)
def test_a_turn_with_no_files_is_revoked_for_a_late_worker_of_either_layout(job, suffixes, claim):
    assert find_turn(job.files, 1, suffixes).revoke()
    assert not TurnFolder(job.files, 1).claim()
    with pytest.raises(FileExistsError):
        os.open(f"{job.files}.1.{claim}", os.O_CREAT | os.O_EXCL)


def test_a_command_of_the_first_layout_is_found_running_and_collected_and_masked(job):
    Path(f"{job.files}.1.claim").touch()
    # As that release's supervisor, which holds the lock until it has done.
    with open(f"{job.files}.1.status", "a") as status:
        fcntl.flock(status, fcntl.LOCK_EX)
        print("since", *system.now(), 2**22 + 1, file=status, flush=True)
        execution = opened(CommandExecutor(), job)
        assert execution.probe() == "running"
        ending = collecting(execution)
        Path(f"{job.files}.1.value").write_text("hunter2")
        status.write("tail\nended exit 3\nclear\n")
    assert ending.result() == Exited(3, "hunter2")

    FileLogs().scrub(job.files, Mask.of({"TOKEN": "hunter2"}))
    assert Path(f"{job.files}.1.value").read_text() == "***"


@pytest.mark.parametrize(
    ("suffixes", "suffix"), [(FirstLayout.COMMAND, "status"), (FirstLayout.CODEX, "codex")]
)
def test_a_worker_of_the_first_layout_is_asked_to_stop_where_it_looks(job, suffixes, suffix):
    Path(f"{job.files}.1.claim").touch()
    Path(f"{job.files}.1.{suffix}").write_text("first line\n")
    find_turn(job.files, 1, suffixes).ask_to_stop()
    assert Path(f"{job.files}.1.{suffix}").read_text() == "first line\nstopped\n"
