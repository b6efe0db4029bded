"""What watching functions does to the rest of a program. Each test has a process of its own, as hooks stay."""

import subprocess
import sys
from textwrap import dedent

from tests.support.repository import git, write_files


def python(program, *arguments):
    return subprocess.check_output([sys.executable, "-c", dedent(program), *arguments], text=True).strip()


def test_the_wrapped_functions_behave_as_ever_for_code_that_nobody_watches():
    assert (
        python("""
        import os, pickle, subprocess
        from graphx.adapters.host.functions import watching

        def complaint():
            try:
                subprocess.Popen("true", shel=True)
            except TypeError as error:
                return str(error)

        before = complaint()
        watching.watch_the_rest()
        print(pickle.loads(pickle.dumps(os.path.exists))("/"), complaint() == before)
        """)
        == "True True"
    )


def test_threads_that_begin_to_watch_together_add_one_hook():
    assert (
        python("""
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        from contextlib import suppress
        from graphx.adapters.host.functions import watching

        both, hooks = threading.Barrier(2), []

        def add_with_the_other(hook):
            hooks.append(hook)
            with suppress(threading.BrokenBarrierError):
                both.wait(0.2)

        sys.addaudithook = add_with_the_other
        with ThreadPoolExecutor(2) as pool:
            pool.submit(watching.watch_audit_events), pool.submit(watching.watch_audit_events)
        print(len(hooks))
        """)
        == "1"
    )


PLAIN = """
nodes:
  read: {type: function, call: "steps.py:read"}
  done: {type: terminal, outcome: success, needs: [read]}
"""
IN_WORKTREE = """
nodes:
  work:
    type: worktree
    nodes:
      edit: {type: command, run: echo new > data}
      read: {type: function, call: "steps.py:read", needs: [edit]}
  done: {type: terminal, outcome: success, needs: [work]}
"""
STEPS = (
    "from pathlib import Path\nTEXT = (Path(__file__).parent / 'data').read_text()\ndef read(): assert TEXT\n"
)


def test_only_a_workflow_with_a_function_in_a_worktree_adds_an_audit_hook(local):
    files = {"plain.yaml": PLAIN, "worktree.yaml": IN_WORKTREE, "steps.py": STEPS, "data": "old"}
    head = "version: 1\nname: it"
    write_files(local.repository, {name: head + it if "nodes" in it else it for name, it in files.items()})
    git(local.repository, "add", "--all")
    git(local.repository, "commit", "--quiet", "--message", "Add")
    program = """
        import os, sys, graphx
        hooks = []
        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and hooks.append(1))
        os.chdir(sys.argv[1])
        print(graphx.run(graphx.load("plain.yaml"), home=sys.argv[2]).outcome, len(hooks))
        print(graphx.run(graphx.load("worktree.yaml"), home=sys.argv[2]).error.code, len(hooks))
        """
    printed = python(program, local.repository, local.product.home)
    assert printed.splitlines() == ["success 0", "outside_worktree 1"]
