import os
import signal
import subprocess
import sys
import uuid

import pytest

from graphx.adapters.host.processes import portable, stop_attempt, stopping
from graphx.adapters.host.processes.table import Session
from tests.executors.jobs import is_alive, pid_in


@pytest.fixture(autouse=True, params=dict.fromkeys([stopping.system, portable]), ids=lambda m: m.__name__[-8:])
def system(request, monkeypatch):
    monkeypatch.setattr(stopping, "system", request.param)
    return request.param


@pytest.fixture
def attempt():
    return uuid.uuid4().hex


@pytest.fixture
def shell(tmp_path):
    started = []

    def start(script, attempt=None, session=True):
        env = {"PATH": os.defpath} | ({"GRAPHX_ATTEMPT": attempt} if attempt else {})
        started.append(subprocess.Popen(["sh", "-c", script], env=env, cwd=tmp_path, start_new_session=session))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_marked_processes_end_and_those_of_a_similar_attempt_do_not(shell, attempt):
    ours, other = shell("exec sleep 60", attempt), shell("exec sleep 60", attempt + "0")
    unmarked = shell(f"X=GRAPHX_ATTEMPT={attempt} exec sleep 60")
    assert stop_attempt(attempt)
    assert ours.wait() == -signal.SIGTERM
    assert (other.poll(), unmarked.poll()) == (None, None)


def test_a_marked_process_in_a_strangers_session_ends_alone(shell, attempt, tmp_path):
    daemon = shell(f"GRAPHX_ATTEMPT={attempt} sh -c 'echo $$ >pid; exec sleep 60' & exec sleep 60")
    pid = pid_in(tmp_path / "pid")
    assert stop_attempt(attempt)
    assert not is_alive(pid)
    assert daemon.poll() is None


def test_an_unmarked_child_that_ignores_term_is_killed_after_its_parent_has_gone(shell, attempt, tmp_path):
    shell("""env -i sh -c 'trap "" TERM; echo $$ >pid; exec sleep 60' & wait""", attempt, session=False)
    pid = pid_in(tmp_path / "pid")
    assert stop_attempt(attempt, grace=0.05)
    assert not is_alive(pid)


def test_a_suspended_process_gets_to_clean_up(shell, attempt, tmp_path):
    process = shell("trap 'sleep 0.05 && touch cleaned; exit' TERM; sleep 60 & echo $$ >pid; wait", attempt)
    os.kill(pid_in(tmp_path / "pid"), signal.SIGSTOP)
    assert stop_attempt(attempt, grace=30)
    assert process.wait() >= 0
    assert (tmp_path / "cleaned").exists()


def test_a_zombie_counts_as_gone(shell, attempt):
    process = shell("exit 7", attempt)
    assert stop_attempt(attempt, linger=30)
    assert process.wait() == 7


def test_a_stranger_with_the_recorded_session_number_is_spared(shell, attempt, system):
    since = system.now()
    stranger = shell("exec sleep 60")
    assert stop_attempt(attempt, Session(stranger.pid, since))
    assert stranger.poll() is None


@pytest.mark.parametrize("change", [{"boot": "earlier"}, {"pid_space": "another"}, {"forks": -(10**9)}])
def test_a_leaderless_session_is_spared_if_its_number_may_have_been_reused(
    shell, attempt, system, tmp_path, change
):
    since = system.now()
    leader = shell("sleep 60 & echo $! >pid")
    leader.wait()
    orphan = pid_in(tmp_path / "pid")
    assert stop_attempt(attempt, Session(leader.pid, since._replace(**change)))
    assert is_alive(orphan)
    assert stop_attempt(attempt, Session(leader.pid, since, certain=True))
    assert not is_alive(orphan)


def test_the_caller_is_spared_even_with_the_mark(attempt):
    code = f"from graphx.adapters.host.processes import stop_attempt; print(stop_attempt({attempt!r}))"
    result = subprocess.run(
        [sys.executable, "-c", code],
        env={"GRAPHX_ATTEMPT": attempt},
        capture_output=True,
        start_new_session=True,
    )
    assert result.stdout == b"True\n"
