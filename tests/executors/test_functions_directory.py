"""A function in a worktree, while the host's own directory is the user's checkout."""

import asyncio
import ctypes.util
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
import msgspec
import pytest

from graphx.adapters.host.functions import Context, FunctionExecutor
from graphx.protocol.execution import Returned
from graphx.protocol.tasks import FunctionTask
from graphx.protocol.workspace import Place
from tests.executors.jobs import carry_out, make_job
from tests.support.repository import write_files


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    write_files(tmp_path / "checkout", {"old": "the user's"})
    monkeypatch.chdir(tmp_path / "checkout")
    yield Path.cwd()
    assert {path.name: path.read_text() for path in (tmp_path / "checkout").iterdir()} == {"old": "the user's"}


@pytest.fixture
def call(tmp_path, checkout):
    callables = {}
    executor = FunctionExecutor(callables)

    def call(function, worktree="worktree"):
        name, folder = f"<registered>:{len(callables)}", tmp_path / worktree
        callables[name] = function
        write_files(folder, {"old": worktree})
        job = make_job(folder, FunctionTask(name, str(folder)))
        return carry_out(executor, msgspec.structs.replace(job, place=Place(str(folder), str(checkout))))

    yield call
    executor.close()


@contextmanager
def signing_off():
    yield
    Path("closed").touch()


def test_a_sync_function_works_in_its_worktree_with_its_threads_processes_and_resources(call, tmp_path):
    def step(context: Context):
        context.resource(signing_off)
        subprocess.run(["touch", "by-process"], check=True)
        thread = threading.Thread(target=Path("by-thread").touch)
        thread.start()
        thread.join()
        asyncio.run(asyncio.to_thread(Path("by-loop").touch))
        return {"read": Path("old").read_text()}

    assert call(step) == Returned({"read": "worktree"})
    assert {"closed", "by-process", "by-thread", "by-loop"} <= set(os.listdir(tmp_path / "worktree"))
    assert Path.cwd() == tmp_path / "checkout"


def swallowed():
    with suppress(Exception):
        Path("made").touch()


STRAYS = {
    "write": lambda: Path("made").write_text("x"),
    "read": lambda: Path("old").read_text(),
    "list": os.listdir,
    "delete": lambda: os.remove("old"),
    "resolved": lambda: Path("made").resolve().mkdir(),
    "database": lambda: sqlite3.connect("made"),
    "process": lambda: subprocess.run(["touch", "made"]),
    "shell": lambda: os.system("touch made"),
    "caught": swallowed,
}


@pytest.mark.parametrize("stray", STRAYS.values(), ids=STRAYS)
def test_an_async_function_that_would_use_the_checkout_is_refused_with_the_fix(call, stray):
    async def step():
        stray()

    failure = call(step).failure
    assert failure.code == "outside_worktree" and "context.directory" in failure.message


@asynccontextmanager
async def signing_on():
    Path("made").touch()
    yield


@pytest.mark.parametrize(
    "stray",
    [
        lambda context: asyncio.gather(anyio.Path("made").touch()),
        lambda context: asyncio.get_running_loop().run_in_executor(None, Path("made").touch),
        lambda context: asyncio.create_subprocess_exec("touch", "made"),
        lambda context: context.aresource(signing_on),
    ],
)
def test_the_refusal_follows_an_async_function_into_its_tasks_threads_and_resources(call, stray):
    async def step(context: Context):
        await stray(context)

    assert call(step).failure.code == "outside_worktree"


def test_async_functions_that_go_by_their_context_share_a_loop_that_stays_where_it_was(call, checkout):
    async def step(context: Context):
        write_files(context.directory, {"a/b/c": ""})
        shutil.rmtree(context.directory / "a")
        sqlite3.connect(":memory:").close()
        said = await anyio.run_process(["cat", "old"], cwd=context.directory)
        return {"read": said.stdout.decode(), "loop": id(asyncio.get_running_loop()), "at": os.getcwd()}

    first, second = call(step, "one").value, call(step, "two").value
    assert (first["read"], first["at"]) == ("one", str(checkout))
    assert second == first | {"read": "two"}


def test_a_sync_function_is_refused_where_a_thread_cannot_have_its_own_directory(call, monkeypatch):
    def forbidden(flags):
        raise PermissionError

    monkeypatch.setattr(os, "unshare", forbidden, raising=False)
    assert call(lambda: Path("made").touch()).failure.code == "outside_worktree"


def test_a_runs_function_edits_its_worktree_and_an_async_one_sees_the_changes(local, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(local.repository)
    steps = """
from graphx import Context
def write():
    open("made", "w").close()
async def look(context: Context):
    changes = context.changes()
    assert context.env and changes.added == ["made"] and changes.earlier["README.md"]
"""
    write_files(local.outside, {"steps.py": steps})
    report = local.run("""
        nodes:
          work:
            type: worktree
            nodes:
              write: {type: function, call: "steps.py:write"}
              look: {type: function, call: "steps.py:look", needs: [write]}
          done: {type: terminal, outcome: success, needs: [work]}
    """)
    assert report["status"] == "succeeded", report["error"]
    assert not (local.repository / "made").exists()


def test_an_async_function_may_ask_the_standard_library_about_the_machine(call):
    async def step():
        platform.architecture()
        return {"found": bool(ctypes.util.find_library("c"))}

    assert call(step) == Returned({"found": True})


BESIDE_ITSELF = """
import subprocess
from pathlib import Path
from graphx import Context
ROOT = Path(__file__).parent
def write():
    (ROOT / "README.md").write_text("edited")
def check():
    subprocess.run(["touch", "made"], cwd=ROOT)
def log(context: Context):
    (ROOT / "logs").mkdir()
    (ROOT / "logs/run").write_text((ROOT / "README.md").read_text())
    assert context.env["PWD"] == str(context.directory)
"""


@pytest.mark.parametrize("name", ["write", "check", "log"])
def test_a_sync_function_may_write_only_ignored_files_beside_its_module(local, monkeypatch, name):
    monkeypatch.setattr(sys, "path", list(sys.path))
    repo = local.repository
    write_files(repo, {f"beside_{name}.py": BESIDE_ITSELF, ".gitignore": "logs/\n"})
    before = (repo / "README.md").read_text()
    report = local.run(f"""
        nodes:
          work:
            type: worktree
            nodes:
              step: {{type: function, call: "{repo}/beside_{name}.py:{name}"}}
          done: {{type: terminal, outcome: success, needs: [work]}}
    """)
    assert (repo / "README.md").read_text() == before and not (repo / "made").exists()
    if name == "log":
        assert (report["outcome"], (repo / "logs/run").read_text()) == ("success", before)
    else:
        assert report["error"]["code"] == "outside_worktree"
