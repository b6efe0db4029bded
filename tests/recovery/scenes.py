"""Runs that are caught in the middle of their work. Each piece of work signs a ledger, and waits at a gate."""

import contextlib
import json
import shlex

import psutil

from tests.support.product import kill
from tests.support.waiting import wait_for


def gated(name, before=":", after=":"):
    """A shell script that does `before`, signs, waits for `open_gate`, and does `after`."""
    wait = f"until [ -e $OUTSIDE/{name}.open ]; do sleep 0.02; done"
    return f"{before}; echo {name} >> $OUTSIDE/ledger; {wait}; {after}"


def one_node(script, **keys):
    """A workflow whose node `work` runs a script."""
    node = json.dumps({"type": "command", "run": script, **keys})
    return f"nodes:\n  work: {node}\n  done: {{type: terminal, outcome: success, needs: [work]}}\n"


EDIT = one_node(gated("edit", "echo half >> edit.txt", "echo whole >> edit.txt; printf done"))


def ledger(product):
    path = product.outside / "ledger"
    return path.read_text().split() if path.exists() else []


def wait_for_ledger(product, name, times=1):
    wait_for(lambda: ledger(product).count(name) >= times, f"{name} to begin")


def open_gate(product, *names):
    for name in names:
        (product.outside / f"{name}.open").touch()


def start(product, text, *arguments, **options):
    """Leave `graphx run --json` going, and return the run's id and that process, which is its host."""
    query = "SELECT run FROM v_runs WHERE source = ?"
    workflow = product.workflow(text, f"workflow-{len(product.sql('SELECT 1 FROM v_runs'))}.yaml")
    host = product.spawn("run", workflow, "--json", *arguments, **options)
    rows = wait_for(lambda: product.sql(query, workflow) or host.poll() is not None, "the run")
    assert rows is not True, host.communicate()
    return rows[0][0], host


def finish(process, code=0):
    """The JSON that a process prints by its end."""
    stdout, stderr = process.communicate(timeout=100)
    assert process.returncode == code and "Traceback" not in stderr, (process.returncode, stdout, stderr)
    return json.loads(stdout)


def hostless(product, text=EDIT, name="edit"):
    """A run whose host was killed while the work went on."""
    run, host = start(product, text)
    wait_for_ledger(product, name)
    kill(host.pid)
    host.communicate()
    return run


def ambiguous(product, text=EDIT, name="edit"):
    """A run whose work was killed halfway, and the report with which its host left."""
    run, host = start(product, text)
    wait_for_ledger(product, name)
    kill(*product.attempt_processes())
    return run, finish(host, code=4)


def processes_of(product, run, path):
    query = "SELECT attempt FROM v_attempts WHERE run = ? AND path = ? AND ended_at IS NULL"
    ((attempt,),) = product.sql(query, run, path)
    found = []
    for process in product.attempt_processes():
        with contextlib.suppress(psutil.Error):
            found += [process] if process.environ().get("GRAPHX_ATTEMPT") == attempt else []
    return found


def leases(product):
    return product.sql("SELECT run, path, mode FROM v_leases ORDER BY run, path")


def paste(product, command, **options):
    """Run a command that a report printed."""
    program, *arguments = shlex.split(command)
    assert program == "graphx"
    return product.cli(*arguments, **options)


def one_agent(script):
    """As `one_node`, for the `codex` fixture."""
    node = json.dumps({"type": "agent", "prompt": script, "options": {"writableRoots": ["../outside"]}})
    return f"nodes:\n  work: {node}\n  done: {{type: terminal, outcome: success, needs: [work]}}\n"
