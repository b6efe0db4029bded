"""A function whose module is in the user's checkout, called in a worktree that has other code."""

import importlib
import os
import sys
from functools import partial
from unittest import mock

import msgspec
import pytest

from graphx.adapters.host.functions import FunctionExecutor, reliance
from graphx.protocol.execution import Returned
from graphx.protocol.tasks import FunctionTask
from tests.executors.jobs import carry_out, make_job
from tests.support.repository import write_files
from tests.workspace.conftest import bench as bench
from tests.workspace.test_redirects import activated, editable_venv

HEAD = """
import importlib, importlib.util, logging, os, runpy, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from graphx import Context
ROOT = Path(__file__).parent
def out(*words, **options):
    return subprocess.check_output(*words, text=True, **options).strip()
"""
PROJECT = {
    ".gitignore": "local/\n",
    "lib.py": "RATE = 'user'\ndef rate(): return RATE\n",
    "middle.py": "from lib import RATE\n",
    "same.py": "NAME = 'same'\n",
    "show.py": "import lib; print(lib.RATE)\n",
    "gone.txt": "",
    "src/shop/__init__.py": "",
    "src/shop/price.py": "def main(): print('user')\n",
}


class Project:
    def __init__(self, bench):
        self.bench, self.callables = bench, {}
        self.executor = FunctionExecutor(self.callables, workspaces=bench.workspaces)

    def make(self, steps):
        self.repo = self.bench.repository(PROJECT | {"steps.py": HEAD + steps})
        write_files(self.repo, {"local/notes": "ignored"})
        self.work = self.bench.checkout(self.repo)
        os.chdir(self.repo)

    def edit(self):
        write_files(
            self.work, {"lib.py": "RATE = 'agent'\n", "src/shop/price.py": "def main(): print('agent')\n"}
        )
        (self.work / "gone.txt").unlink()

    def call(self, call, work=None):
        work = work or self.work
        job = make_job(self.bench.home, FunctionTask(call, str(self.repo)))
        job = msgspec.structs.replace(job, place=self.bench.worktree(work), directory=str(work))
        return carry_out(self.executor, job)


@pytest.fixture
def project(bench, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(bench.folder)
    project = Project(bench)
    yield project
    project.executor.close()
    for name in ("lib", "middle", "same", "steps"):
        sys.modules.pop(name, None)


def is_refused(ending, path):
    return ending.failure.code == "outside_worktree" and f"{path}," in ending.failure.message


AT_THE_TOP = {
    "module": ("import lib", "lib.RATE"),
    "function": ("from lib import rate", "rate()"),
    "constant": ("from lib import RATE", "RATE"),
    "lazy_module": ("lazy import lib", "lib.RATE"),
    "lazy_constant": ("lazy from lib import RATE", "RATE"),
    "star": ("from lib import *", "RATE"),
    "relative": ("from . import lib", "lib.RATE"),
    "transitive": ("from middle import RATE", "RATE"),
    "derived": ("import lib\nALL = {}\nALL.update(rate=lib.RATE)", "ALL['rate']"),
    "default": ("import lib\ndef helper(rate=lib.RATE): return rate", "helper()"),
    "class": ("import lib\nclass Shop:\n    def rate(self): return lib.RATE", "Shop().rate()"),
    "text": ("TEXT = (ROOT / 'lib.py').read_text()", "TEXT"),
    "run": ("NAMES = runpy.run_path(str(ROOT / 'lib.py'))", "NAMES['RATE']"),
}
INSIDE = {
    "read": "(ROOT / 'lib.py').read_text()",
    "pwd": "Path(os.environ['PWD'], 'lib.py').read_text()",
    "thread": "ThreadPoolExecutor().submit((ROOT / 'lib.py').read_text).result()",
    "import": "import lib",
    "transitive": "from middle import RATE",
    "by name": "importlib.import_module('lib')",
    "run": "runpy.run_path(str(ROOT / 'lib.py'))",
    "caught": "with suppress(Exception): import lib",
}


def test_a_function_that_holds_code_of_the_checkout_is_refused_once_the_worktree_has_changed_it(project):
    project.make("")
    for name, (top, use) in AT_THE_TOP.items():
        steps = f"{HEAD}{top}\ndef sync(): {use}\nasync def later(): {use}\ndef other(): str(ROOT)\n"
        for place in (project.repo, project.work):
            write_files(place, {f"top_{name}.py": steps})
        assert project.call(f"top_{name}.py:sync") == Returned(None), name
    project.edit()
    for name in AT_THE_TOP:
        for function in ("sync", "later"):
            assert is_refused(project.call(f"top_{name}.py:{function}"), project.repo / "lib.py"), name
        # Any name may have come from a star.
        assert name == "star" or project.call(f"top_{name}.py:other") == Returned(None), name


@pytest.mark.parametrize("is_loaded", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_function_that_turns_to_a_changed_file_of_the_checkout_is_refused(project, monkeypatch, is_loaded):
    uses = [("def", use) for use in INSIDE.values()]
    uses += [("async def", use) for name, use in INSIDE.items() if name != "thread"]
    project.make("".join(f"{kind} step{at}():\n    {use}\n" for at, (kind, use) in enumerate(uses)))
    monkeypatch.setenv("PWD", str(project.repo))
    for at in range(len(uses) if is_loaded else 0):
        assert project.call(f"steps.py:step{at}") == Returned(None)
    project.edit()
    for at, use in enumerate(uses):
        assert is_refused(project.call(f"steps.py:step{at}"), project.repo / "lib.py"), use
    assert importlib.import_module("lib").RATE == "user" and type(sys.modules["lib"]) is type(sys)


def test_a_function_that_looks_for_a_file_which_the_worktree_deleted_is_refused(project):
    uses = ["(ROOT / 'gone.txt').exists()", "os.path.isfile(ROOT / 'gone.txt')", "list(ROOT.rglob('*.txt'))"]
    project.make("".join(f"def step{at}(): assert {use}\n" for at, use in enumerate(uses)))
    assert [project.call(f"steps.py:step{at}") for at in range(3)] == [Returned(None)] * 3
    project.edit()
    assert all(is_refused(project.call(f"steps.py:step{at}"), project.repo / "gone.txt") for at in range(3))


def test_a_function_may_use_ignored_and_unchanged_files_of_the_checkout(project):
    project.make("""
import lib, inspect
def step(context: Context):
    import same
    inspect.stack()
    assert (ROOT / "local/notes").read_text() and (ROOT / "same.py").read_text() and (ROOT / "lib.py").exists()
    return {"rate": runpy.run_path(str(context.directory / "lib.py"))["RATE"], "name": same.NAME}
""")
    project.edit()
    assert project.call("steps.py:step") == Returned({"rate": "agent", "name": "same"})


def test_a_callable_of_the_library_is_refused_for_what_it_closes_over(project):
    project.make("""
def make():
    from lib import RATE
    return lambda: {"rate": RATE}
class Check:
    def __init__(self, rate): self.rate = rate
    def __call__(self): return {"rate": self.rate()}
def given(rate): return {"rate": rate()}
""")
    sys.path.append(str(project.repo))
    steps, lib = importlib.import_module("steps"), importlib.import_module("lib")
    callables = [steps.make(), steps.Check(lib.rate), partial(steps.given, lib.rate)]
    project.callables |= {f"<registered>:{at}": each for at, each in enumerate(callables)}
    assert [project.call(call) for call in project.callables] == [Returned({"rate": "user"})] * 3
    project.edit()
    assert all(is_refused(project.call(call), project.repo / "lib.py") for call in project.callables)


def test_a_module_that_was_imported_from_a_worktree_serves_neither_another_nor_a_later_edit(project):
    project.make("""
def step(context: Context):
    sys.path.insert(0, str(context.directory))
    import lib
    return {"rate": lib.RATE}
""")
    other = project.bench.checkout(project.repo)
    project.edit()
    assert project.call("steps.py:step") == Returned({"rate": "agent"})
    assert is_refused(project.call("steps.py:step", other), project.work / "lib.py")
    write_files(project.work, {"lib.py": "RATE = 'again'\n"})
    assert is_refused(project.call("steps.py:step"), project.work / "lib.py")


def test_a_module_that_was_imported_before_the_checkout_changed_does_not_serve_a_later_worktree(project):
    project.make("def step():\n    import lib\n")
    assert carry_out(
        project.executor, make_job(project.bench.home, FunctionTask("steps.py:step", str(project.repo)))
    ) == Returned(None)
    write_files(project.repo, {"lib.py": "RATE = 'newer'\n"})
    assert is_refused(
        project.call("steps.py:step", project.bench.checkout(project.repo)), project.repo / "lib.py"
    )


def test_a_programs_modules_are_analysed_only_once_one_is_stale_and_then_not_for_every_call(project):
    project.make("def step(): pass\n")
    sys.path.append(str(project.repo))
    importlib.import_module("middle")

    def analysed():
        with mock.patch.object(reliance, "_parsed", side_effect=reliance._parsed) as parsed:
            assert project.call("steps.py:step") == Returned(None)
        paths = {call.args[0].path for call in parsed.call_args_list}
        return {os.path.basename(path) for path in paths if path.startswith(f"{project.repo}/")}

    assert analysed() == {"steps.py"}
    project.edit()
    assert "middle.py" in analysed() and not analysed()


def test_the_user_may_mend_a_function_while_its_worktree_waits_but_the_worktree_may_not(project):
    project.make("def step(): 1 / 0\n")
    write_files(project.repo, {"steps.py": "def step(): pass\n"})
    assert project.call("steps.py:step") == Returned(None)
    write_files(project.work, {"steps.py": "def step(): 2 / 0\n"})
    assert is_refused(project.call("steps.py:step"), project.repo / "steps.py")


def test_a_functions_subprocess_runs_the_worktrees_code(project, monkeypatch):
    project.make("""
import asyncio
def step(context: Context):
    python = os.environ["VIRTUAL_ENV"] + "/bin/python"
    return {"said": [
        out(["price"]), out("price", shell=True), os.popen("price").read().strip(),
        out(["price"], env=context.env), out(["price"], env={**os.environ, "CI": "1"}),
        out([python, ROOT / "show.py"]), out([python, "-P", "-c", "import lib; print(lib.RATE)"]),
    ]}
async def later(context: Context):
    process = await asyncio.create_subprocess_exec("price", cwd=context.directory, stdout=subprocess.PIPE)
    return {"said": (await process.communicate())[0].decode()}
def system():
    assert os.system("test -e lib.py") == 0
""")
    assert project.call("steps.py:system") == Returned(None)
    venv = editable_venv(project.bench.folder / "venv", project.repo)
    for name, value in (activated(venv) | {"PYTHONPATH": project.repo}).items():
        monkeypatch.setenv(name, str(value))
    project.edit()
    assert project.call("steps.py:step") == Returned({"said": ["agent"] * 7})
    assert project.call("steps.py:later") == Returned({"said": "agent\n"})
    assert "use `subprocess`" in project.call("steps.py:system").failure.message
