import json
import os
import random
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import psutil
import pytest

from graphx.adapters.host.commands import CommandExecutor, pool
from graphx.protocol.execution import Exited, Failed, Lost, Stopped
from graphx.protocol.limits import LOG_TAIL_BYTES, MB, VALUE_BYTES
from graphx.protocol.tasks import CommandTask
from tests.executors.jobs import ESCAPE, ESCAPES, carry_out, collecting, is_alive, make_job, opened, pid_in
from tests.support.waiting import wait_for


@pytest.fixture(params=["this system", "no subreaper"])
def each_system(request, monkeypatch):
    """The second supervisor takes the paths that it takes on macOS."""
    if request.param == "no subreaper":
        site = os.path.dirname(psutil.__path__[0])
        disguise = f"import sys; sys.path.append({site!r}); import psutil; sys.platform = 'other'; "
        monkeypatch.setattr(pool, "PROGRAM", disguise + pool.PROGRAM)


@pytest.fixture
def run(tmp_path):
    executor = CommandExecutor()

    def run(command, **keys):
        run.job = make_job(tmp_path, CommandTask(command, **keys))
        return carry_out(executor, run.job)

    yield run
    executor.close()


def log_of(job):
    return Path(job.log).read_text() if os.path.exists(job.log) else ""


def program(path, text="#!/bin/sh\necho ran\n", mode=0o755):
    path.write_text(text)
    path.chmod(mode)


def test_a_script_gives_its_code_its_stdout_and_a_log_of_both_streams(run, each_system):
    ending = run("echo out; echo err >&2; exit 3")
    assert ending == Exited(3, "out\n", "out\nerr\n")
    assert sorted(Path(run.job.log).read_text().split()) == ["err", "out"]


def test_a_commands_log_is_live_and_joins_its_streams_by_whole_lines(tmp_path):
    wait = "until [ -e go ]; do sleep 0.01; done"
    job = make_job(tmp_path, CommandTask(f"printf '1\\nsec'; echo 2 >&2; {wait}; printf 'ret\\n3'"))
    execution = opened(CommandExecutor(), job)
    execution.start()
    wait_for(lambda: log_of(job) == "1\n2\n")
    (tmp_path / "go").touch()
    assert execution.collect() == Exited(0, "1\nsecret\n3", "1\nsecret\n32\n")
    assert log_of(job) == "1\n2\nsecret\n3"


def test_a_verifiers_log_is_live_and_in_order(tmp_path):
    job = make_job(tmp_path, CommandTask("echo 1; echo 2 >&2; echo 3; sleep 60", wants_stdout=False))
    execution = opened(CommandExecutor(), job)
    execution.start()
    ending = collecting(execution)
    wait_for(lambda: log_of(job) == "1\n2\n3\n")
    assert execution.stop()
    assert ending.result() == Stopped("1\n2\n3\n")


@pytest.mark.parametrize("wants_stdout", [True, False])
def test_writing_to_dev_stdout_and_stderr_loses_nothing(run, tmp_path, wants_stdout):
    program(tmp_path / "quiet", "sleep 60 & echo a; echo b >/dev/stdout; echo c >&2; echo d >/dev/stderr")
    ending = run(("./quiet",), wants_stdout=wants_stdout)
    assert ending == Exited(0, "a\nb\n" if wants_stdout else "", "a\nb\nc\nd\n")


def test_a_command_has_its_own_session_directory_and_environment(run, tmp_path, monkeypatch):
    monkeypatch.setenv("AMBIENT", "kept")
    (tmp_path / "sub").mkdir()
    code = "import json, os; print(json.dumps([os.getsid(0), os.getcwd(), open(0).read(), dict(os.environ)]))"
    ending = run((sys.executable, "-c", code), cwd="sub", env={"GIVEN": "1", "GRAPHX_ATTEMPT": "forged"})
    session, directory, stdin, env = json.loads(ending.stdout)
    assert session != os.getsid(0)
    assert (directory, stdin) == (str(tmp_path / "sub"), "")
    assert (env["AMBIENT"], env["GIVEN"], env["GRAPHX_ATTEMPT"]) == ("kept", "1", run.job.attempt)


def test_hostile_text_arrives_unchanged_by_argv_env_and_stdin(run):
    chance = random.Random(28)
    pieces = [
        "'",
        '"',
        "$(touch x)",
        "`x`",
        "\n",
        "\r\n",
        "{{ a }}",
        "\\",
        " ",
        "*",
        "-n",
        "é",
        "a=b",
        "$0",
        "",
    ]
    words = ["".join(chance.choices(pieces, k=chance.randrange(5))) for _ in range(200)]
    text = "|".join(words)
    assert run(("printf", "%s|", *words)).stdout == text + "|"
    assert run('printf %s "$TEXT"', env={"TEXT": text}).stdout == text
    assert run(("cat",), stdin=text * 500 + "\0").stdout == text * 500 + "\0"


def test_names_that_a_shell_would_drop_or_obey_survive(run):
    env = {"a.b": "1 2", "-i": "$x", "IFS": "x", "OPTIND": "text", "SHELLOPTS": "noexec", "9": "'"}
    lines = run(("env",), env=env).stdout.splitlines()
    assert {f"{name}={value}" for name, value in env.items()} <= set(lines)


@pytest.mark.parametrize("name", ["echo", "exit", "-l", "a=b", "two words"])
def test_argv_names_a_program_whatever_it_looks_like(run, tmp_path, name):
    program(tmp_path / name)
    assert run((name, "x"), env={"PATH": "."}) == Exited(0, "ran\n", "ran\n")


@pytest.mark.parametrize(
    ("command", "keys", "said"),
    [
        (("no-such-program",), {}, "install it"),
        (("cd", "/"), {"env": {"PATH": "."}}, "no program 'cd'"),
        (("pytest -q",), {}, "its own item"),
        (("./plain",), {}, "chmod +x"),
        ((), {}, "names no program"),
        ("true", {"cwd": "absent"}, "correct `cwd`"),
        (("echo", "a\0b"), {}, "item 2 of `run` holds a NUL"),
        (("echo", "\ud800"), {}, "cannot be encoded"),
        ("true", {"env": {"a=b": "c"}}, "cannot name"),
        (
            "true",
            {"env": {"BIG": "x" * 3_000_000}},
            "`env.BIG`, 3,000,000 bytes); pass large values through `stdin`",
        ),
    ],
)
def test_a_command_that_cannot_start_says_how_to_fix_it(run, tmp_path, command, keys, said):
    program(tmp_path / "plain", mode=0o644)
    ending = run(command, **keys)
    assert isinstance(ending, Failed)
    assert ending.failure.code == "cannot_start"
    assert said in ending.failure.message


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("no-such-program", 127),
        ("exit 137", 137),
        ("exit 143", 143),
        ("trap '' TERM; kill 0", 0),
        ("kill -USR1 $$", None),
    ],
)
def test_a_scripts_own_ending_is_reported_as_it_is(run, script, code):
    ending = run(script)
    assert isinstance(ending, Exited)
    assert ending.code > 128 if code is None else ending.code == code


@pytest.mark.parametrize("name", ["KILL", "TERM", "HUP"])
def test_a_killed_command_is_lost(run, name):
    assert run(f"kill -{name} $$") == Lost(f"the command was killed by SIG{name}")


@pytest.mark.parametrize("text", ["#!/no/such/interpreter\n", "\x7fELF\0\0"])
def test_a_program_that_the_system_refuses_gives_no_verdict(run, tmp_path, text):
    program(tmp_path / "orphan", text)
    assert "#!" in run(("./orphan",)).failure.message


@pytest.mark.parametrize(
    "script", ["umask", "ls /dev/fd/", "trap", "ulimit -n", "(yes; echo $? >&3) 3>&1 >&- 2>&-"]
)
def test_a_command_inherits_what_a_shell_would_give_it(run, script):
    run("umask 077", stdin="used")
    assert run(script).stdout == subprocess.run(script, shell=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["PIPE", "XFSZ", "INT", "QUIT", "ALRM"])
def test_a_command_gets_signals_unblocked_and_not_ignored(run, name):
    number = signal.Signals[f"SIG{name}"]
    handler, mask = signal.signal(number, lambda *_: None), signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    try:
        assert run(f"ulimit -c 0; kill -{name} $$").code == 128 + number
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(number, handler)


def test_a_supervisor_is_reused_replaced_if_it_dies_and_gone_once_closed(tmp_path, each_system):
    executor = CommandExecutor()
    jobs = [make_job(tmp_path, CommandTask("sleep 60 & echo $PPID")) for _ in range(3)]
    first, second = (int(carry_out(executor, job).stdout) for job in jobs[:2])
    assert first == second
    assert opened(CommandExecutor(), jobs[0]).stop()
    assert is_alive(first)
    os.kill(first, signal.SIGKILL)
    # It looks dead a moment before its last thread has ended, and only then can its parent tell.
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    third = int(carry_out(executor, jobs[2]).stdout)
    executor.close()
    assert not psutil.pid_exists(first) and not psutil.pid_exists(third)


def test_a_supervisor_that_cannot_start_fails_the_command_with_the_reason(run, monkeypatch):
    monkeypatch.setattr(pool, "PROGRAM", "import missing_part")
    failure = run("true").failure
    assert failure.code == "cannot_start"
    assert "missing_part" in failure.message


def test_a_command_whose_output_cannot_be_kept_is_stopped_and_lost(tmp_path, monkeypatch):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)); "
    monkeypatch.setattr(pool, "PROGRAM", full + pool.PROGRAM)
    assert "could not be kept" in carry_out(CommandExecutor(), make_job(tmp_path, CommandTask(("yes",)))).reason


def test_a_command_past_its_deadline_is_stopped_without_the_hosts_help(tmp_path):
    job = make_job(tmp_path, CommandTask(("sleep", "60")), deadline=time.time() - 1)
    assert carry_out(CommandExecutor(), job) == Stopped()


def test_a_command_whose_supervisor_is_killed_is_stopped_before_it_is_reported(tmp_path):
    execution = opened(
        CommandExecutor(), make_job(tmp_path, CommandTask("echo $$ >pid; kill -9 $PPID; sleep 60"))
    )
    execution.start()
    assert isinstance(execution.collect(), Lost)
    assert not is_alive(pid_in(tmp_path / "pid"))


@pytest.mark.parametrize(
    ("each_system", "escape"),
    # Without a subreaper or /proc, nothing ties the last of them to its attempt.
    [*(("this system", each) for each in ESCAPES), *(("no subreaper", each) for each in list(ESCAPES)[:3])],
    indirect=["each_system"],
)
def test_an_orphan_neither_delays_the_result_nor_survives_it(run, tmp_path, each_system, escape):
    ending = run(f"({ESCAPES[escape]} &); until [ -s pid ]; do sleep 0.01; done; echo done")
    assert ending.stdout == "done\n"
    assert not is_alive(pid_in(tmp_path / "pid"))


@pytest.mark.parametrize("escape", ESCAPES)
def test_an_orphan_does_not_survive_a_killed_supervisor(run, tmp_path, escape):
    assert isinstance(run(f"({ESCAPES[escape]} &); until [ -s pid ]; do sleep 0.01; done; kill -9 $PPID"), Lost)
    assert not is_alive(pid_in(tmp_path / "pid"))


def test_a_command_may_print_much_as_it_is_stopped_even_if_it_had_suspended_its_group(tmp_path):
    goodbye = f"head -c {MB} /dev/zero; echo bye; exit"
    job = make_job(tmp_path, CommandTask(f"trap '{goodbye}' TERM; echo $$ >pid; kill -STOP 0; sleep 60 & wait"))
    execution = opened(CommandExecutor(), job)
    execution.start()
    command = psutil.Process(pid_in(tmp_path / "pid"))
    wait_for(lambda: command.status() == psutil.STATUS_STOPPED)
    assert execution.stop()
    assert execution.collect().log.endswith("\0bye\n")


def test_stop_ends_grandchildren_and_a_clean_exit_on_term_is_no_result(tmp_path, each_system):
    job = make_job(tmp_path, CommandTask(f"trap 'echo bye; exit 0' TERM; ({ESCAPE} &); sleep 60 & wait"))
    execution = opened(CommandExecutor(), job)
    execution.start()
    ending = collecting(execution)
    pid = pid_in(tmp_path / "pid")
    assert execution.stop()
    assert not is_alive(pid)
    assert ending.result() == Stopped("bye\n")


def test_stop_before_start_runs_nothing(tmp_path):
    execution = opened(CommandExecutor(), make_job(tmp_path, CommandTask("touch ran")))
    assert execution.stop()
    execution.start()
    assert execution.collect() == Stopped()
    assert not (tmp_path / "ran").exists()


def test_stdout_is_whole_up_to_the_limit(run):
    assert run(("head", "-c", str(VALUE_BYTES), "/dev/zero")).stdout == "\0" * VALUE_BYTES


def test_a_flood_is_no_value_but_is_logged_in_flat_memory(run):
    tracemalloc.start()
    ending = run(f"echo why >&2; head -c {40 * MB} /dev/zero")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * MB
    assert "larger than the limit" in ending.stdout.message
    assert (len(ending.log), ending.log[-4:]) == (LOG_TAIL_BYTES, "why\n")
    assert os.path.getsize(run.job.log) == 40 * MB + 4


def test_stdout_that_is_not_text_is_no_value(run):
    ending = run(r"printf 'ab\377'")
    assert "not UTF-8 text (see byte 2)" in ending.stdout.message
    assert ending.log == "ab\ufffd"


def test_a_command_that_prints_past_the_cap_is_stopped(tmp_path):
    job = make_job(tmp_path, CommandTask(f"head -c {2 * MB} /dev/zero; sleep 60"))
    assert carry_out(CommandExecutor(log_bytes=MB), job).failure.code == "output_limit"
