"""A whole home as a release left it: the store, run folders, snapshots, worktrees, workspaces and threads.

`python -m tests.released.home CHECKOUT` records one with the `graphx` in CHECKOUT/.venv, real Codex and the
scripted model. `home-0.1.0.tar.gz` is from commit 83ee890. A recording is never changed afterwards.

Each run has a workspace of its own, named as its workflow. The archive has placeholders for its folders and
for the boot, so wherever it is unpacked it is a home whose machine has restarted.
"""

import fcntl
import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from tests.released.recording import AMBIGUOUS, HERE, PLACEHOLDER, WAITING
from tests.support.codex import CodexHome
from tests.support.product import Product, kill
from tests.support.repository import make_repository
from tests.support.scripted_model import ScriptedModel, Shell
from tests.support.waiting import wait_for

CODEX_PLACEHOLDER = "@CODEX_HOME@"
EARLIER_BOOT = "00000000-0000-0000-0000-000000000000"
VIEWS = ("v_runs", "v_nodes", "v_attempts", "v_leases", "v_events")

# The ledger is outside the workspace, so it also shows an edit that was undone and made again.
_EDIT = "{type: command, run: 'echo edit >> notes.txt; echo NAME >> $OUTSIDE/edits; echo edited'}"
_WORKTREE = f"""
  work:
    type: worktree
    nodes:
      edit: {_EDIT}
      tests: {{type: verifier, run: 'grep edit notes.txt', needs: [edit]}}"""
_DONE = "done: {type: terminal, outcome: success, needs: "
WORKFLOWS = {
    "merged": f"""
nodes:{_WORKTREE}
  land: {{type: merge, from: work, commit: Add notes}}
  {_DONE}[land], output: {{files: "{{{{ land.files }}}}"}}}}
""",
    "failed": f"""
nodes:
  edit: {_EDIT}
  tests: {{type: verifier, run: 'echo looking; [ -e $OUTSIDE/mended ]', needs: [edit]}}
  ask: {{type: approval, needs: [tests]}}
  {_DONE}[ask]}}
""",
    "waiting": WAITING,
    "ambiguous": AMBIGUOUS,
    "unmerged": f"""
nodes:{_WORKTREE}
  ask: {{type: approval, needs: [work]}}
  land: {{type: merge, from: work, commit: Add notes, needs: [ask]}}
  {_DONE}[land]}}
""",
    "kept": f"""
nodes:{_WORKTREE}
  ready: {{type: command, sideEffect: none, run: '[ -e $OUTSIDE/ready ]', needs: [work]}}
  land: {{type: merge, from: work, commit: Add notes, needs: [ready]}}
  {_DONE}[land]}}
""",
    "answered": f"""
nodes:
  edit: {_EDIT}
  ask: {{type: approval, needs: [edit], output: {{word: string}}}}
  ship: {{type: command, run: 'echo $WORD >> notes.txt', env: {{WORD: "{{{{ ask.word }}}}"}}}}
  {_DONE}[ship]}}
""",
    "resolved": f"""
nodes:
  edit: {_EDIT}
  tests: {{type: verifier, run: [no-such-checker], settles: edit}}
  {_DONE}[tests]}}
""",
    "thread": f"""
nodes:
  plan: {{type: agent, prompt: Plan the notes., sideEffect: none}}
  ask: {{type: approval, needs: [plan]}}
  write: {{type: agent, prompt: Write the notes., continueFrom: plan, needs: [ask]}}
  {_DONE}[write], output: {{said: "{{{{ write.text }}}}"}}}}
""",
    # These two end in time, but their timeouts have passed before any test collects them.
    "uncollected-command": f"""
nodes:
  edit:
    type: command
    timeout: 30s
    run: 'echo edit >> notes.txt; until [ -e $OUTSIDE/hostless ]; do sleep 0.05; done; printf edited'
  {_DONE}[edit], output: {{said: "{{{{ edit.stdout }}}}"}}}}
""",
    "uncollected-agent": f"""
nodes:
  edit: {{type: agent, prompt: Write the notes., timeout: 30s}}
  {_DONE}[edit], output: {{said: "{{{{ edit.text }}}}"}}}}
""",
}
# What `logs` and `diff` printed is recorded for these: the command, the run and the node.
SHOWN = (
    ("logs", "merged", "work/edit"),
    ("logs", "failed", "tests"),
    ("logs", "thread", "plan"),
    ("logs", "uncollected-command", "edit"),
    ("diff", "merged", "land"),
    ("diff", "kept", "work"),
    ("diff", "ambiguous", "edit"),
)


def script(request):
    if request.prompt.startswith("Plan"):
        return "One line will do."
    return "edited" if request.step else Shell("echo edit >> notes.txt")


def read_view(product, view, columns):
    rows = product.sql(f"SELECT {', '.join(columns)} FROM {view}")
    return sorted((list(row) for row in rows), key=repr)


def workspace(product, name):
    return product.folder / "workspaces" / name


def _record_runs(product, model, codex):
    runs = {}

    def start(name, *options, code):
        path = product.workflow(WORKFLOWS[name].replace("NAME", name), f"{name}.yaml")
        report = product.json("run", path, *options, cwd=make_repository(workspace(product, name)), code=code)
        runs[name] = report["run"]
        return report

    for name, code in {"merged": 0, "failed": 3, "kept": 3}.items():
        start(name, code=code)
    for name in ("waiting", "ambiguous", "unmerged", "answered", "resolved", "thread"):
        start(name, code=4)
    (product.outside / "mended").touch()
    runs["rerun"] = product.json("rerun", runs["failed"], code=4)["run"]

    host = start("uncollected-command", "--detach", code=0)["hostPid"]
    wait_for((workspace(product, "uncollected-command") / "notes.txt").exists, "the command's edit")
    kill(host)
    (product.outside / "hostless").touch()
    wait_for(lambda: not product.processes(), "the command and its supervisor to end")

    hostless = threading.Event()
    model.script = lambda request: hostless.wait() and script(request)
    asked = len(model.requests)
    host = start("uncollected-agent", "--detach", code=0)["hostPid"]
    wait_for(lambda: len(model.requests) > asked, "the agent's prompt")
    kill(host)
    hostless.set()
    (rollout,) = codex.codex_home.glob(f"sessions/**/*{model.requests[-1].thread}.jsonl")
    wait_for(lambda: "task_complete" in rollout.read_text(), "the turn to end")
    kill(*product.processes())

    with _no_host_starts(product, runs["answered"]):
        product.cli("approve", runs["answered"], "ask", "-i", "word=shipped")
    with _no_host_starts(product, runs["resolved"]):
        product.cli("resolve", runs["resolved"], "tests", "accept")
    return runs


@contextmanager
def _no_host_starts(product, run):
    """Hold the host's lock, so that a decision is stored and nothing carries it out."""
    with open(product.home / "runs" / run / "host.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def _record(product, model, codex, archive):
    runs = _record_runs(product, model, codex)
    columns = {view: [row[1] for row in product.sql(f"PRAGMA table_info({view})")] for view in VIEWS}
    seen = {
        "runs": runs,
        "views": {view: [names, read_view(product, view, names)] for view, names in columns.items()},
        "shown": [
            [verb, runs[name], path, product.cli(verb, runs[name], path).stdout] for verb, name, path in SHOWN
        ],
    }
    (product.folder / "seen.json").write_text(json.dumps(seen))
    with closing(sqlite3.connect(product.home / "graphx.db")) as database:
        (product.folder / "store.sql").write_text("\n".join(database.iterdump()))
    # Codex builds its databases again from these files.
    shutil.copytree(codex.codex_home / "sessions", product.folder / "sessions")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    _move(
        product,
        str(product.folder),
        PLACEHOLDER,
        {str(codex.codex_home): CODEX_PLACEHOLDER, boot: EARLIER_BOOT},
    )
    with tarfile.open(archive, "x:gz") as tar:
        for name in _PARTS:
            tar.add(product.folder / name, name, filter=_portable)


_PARTS = ("seen.json", "store.sql", "sessions", "outside", "workspaces", "graphx-home")


def _portable(member):
    is_left_out = any(part in member.name for part in ("/scans/", "/hooks/", "/graphx.db"))
    if is_left_out or not (member.isfile() or member.isdir()):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _move(product, old, new, others):
    """Rewrite what names the folder `old`: the text of files, and the names that are hashes of paths."""
    for part in _PARTS:
        for path in (product.folder / part, *(product.folder / part).rglob("*")):
            if path.is_file() and not path.name.startswith("graphx.db"):
                content = changed = path.read_bytes()
                for before, after in {old: new, **others}.items():
                    changed = changed.replace(before.encode(), after.encode())
                if changed != content:
                    path.write_bytes(changed)
    for root in (*product.folder.glob("workspaces/*"), *product.home.glob("worktrees/*/*")):
        inner = root.relative_to(product.folder)
        before, after = (hashlib.sha1(os.fsencode(f"{top}/{inner}")).hexdigest()[:20] for top in (old, new))
        for path in list((product.home / "snapshots").rglob(f"{before}*")):
            path.rename(path.with_name(path.name.replace(before, after)))


def unpack(product, codex, archive):
    """Returns the runs' ids by name, and what the release showed of them."""
    with tarfile.open(archive) as tar:
        # Permissions are part of a revision, so they must come back exactly.
        tar.extractall(product.folder, filter=lambda member, _: member.replace(uid=None, gid=None, deep=False))
    _move(product, PLACEHOLDER, str(product.folder), {CODEX_PLACEHOLDER: str(codex.codex_home)})
    shutil.move(product.folder / "sessions", codex.codex_home)
    with closing(sqlite3.connect(product.home / "graphx.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.executescript((product.folder / "store.sql").read_text())
    return json.loads((product.folder / "seen.json").read_text())


@contextmanager
def product_with_codex(folder):
    with ScriptedModel(script) as model, closing(Product(folder)) as product:  # noqa: SIM117
        with CodexHome(product.folder / "user", model) as codex:
            product.environment |= codex.environment
            yield product, model, codex


def main(checkout):
    programs = checkout / ".venv" / "bin"
    question = "import graphx, importlib.metadata as m; print(m.version('graphx-executor'), graphx.__file__)"
    version, source = subprocess.check_output([programs / "python", "-I", "-c", question], text=True).split()
    assert Path(source).is_relative_to(checkout), f"{programs} runs {source}; run `make setup` in {checkout}"
    with (
        mock.patch("tests.support.product.BIN", programs),
        tempfile.TemporaryDirectory() as folder,
        product_with_codex(folder) as parts,
    ):
        _record(*parts, HERE / f"home-{version}.tar.gz")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
