"""A person who runs one drawn workflow, using only what the released GraphX offers too."""

import contextlib
import functools
import json
import os
import random
import re
import shlex
import sysconfig
import tempfile
import venv
from pathlib import Path
from unittest import mock

import graphx
from graphx.interfaces.cli.main import execute
from tests.promise import actor
from tests.promise.workflows import Author, draw_outside_edit, save
from tests.support.repository import GIT_IDENTITY, git, make_repository, write_files

PROJECT = {
    ".gitignore": "dist/\n.venv/\n",
    f"{actor.PACKAGE}/__init__.py": "pass\n",
    **{f"{actor.PACKAGE}/{name}.txt": f"{name}_as_committed\n" for name in ("user", "shared", "old")},
}
MOST_RUNS, MOST_TURNS, MOST_OUTSIDE_EDITS = 3, 30, 3


class Person:
    def __init__(self, seed, folder, home):
        self.rng = random.Random(seed)
        self.calm = self.rng.random() < 0.2
        self.checkout = str(make_repository(folder / "checkout", PROJECT))
        self.file = folder / "workflow.json"
        self.edits_left = 0 if self.calm else MOST_OUTSIDE_EDITS
        self.environment = {
            "PATH": os.defpath + ":/usr/local/bin",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "GRAPHX_HOME": str(home),
            "LEDGER": str(folder / "ledger"),
            **GIT_IDENTITY,
        }
        write_files(folder, {"ledger": ""})
        installation = self.rng.choice([None, None, "PYTHONPATH", "editable"])
        if installation:
            self.install(installation, self.rng.choice([folder, Path(self.checkout)]) / ".venv")
        self.workflow = self.draw(imports=bool(installation))

    def install(self, how, folder):
        """Activate a venv whose Python finds the checkout's package, as `pip install -e .` would leave it."""
        venv.create(folder, symlinks=True)
        self.environment |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin:{self.environment['PATH']}"}
        if how == "PYTHONPATH":
            self.environment["PYTHONPATH"] = f"{self.checkout}/src"
            return
        origin = {"url": Path(self.checkout).as_uri(), "dir_info": {"editable": True}}
        installed = {
            "__editable__.app-1.pth": f"{self.checkout}/src\n",
            "app-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: app\nVersion: 1\n",
            "app-1.dist-info/direct_url.json": json.dumps(origin),
        }
        write_files(sysconfig.get_path("purelib", "venv", {"base": folder}), installed)

    def draw(self, imports):
        for _ in range(20):
            workflow = Author(self.rng, calm=self.calm, imports=imports).workflow()
            try:
                graphx.load(save(workflow, self.file))
            except graphx.InvalidWorkflow as refusal:
                last = refusal
            else:
                return workflow
        raise last

    def play(self):
        """Run, answer and rerun. Returns the ledger."""
        with mock.patch.dict(os.environ, self.environment, clear=True), contextlib.chdir(self.checkout):
            self.note("start")
            reports = [self.attend(graphx.run(str(self.file)).to_dict())]
            while len(reports) < MOST_RUNS and self.rng.random() < (0.25 if reports[-1]["outcome"] else 0.9):
                self.prepare_rerun(reports[-1])
                self.note("start")
                reports.append(self.attend(command("rerun", reports[-1]["run"], "--repeat-external")))
            committed = git(self.checkout, "grep", "", "HEAD", "--", actor.PACKAGE).splitlines()
            committed = {line.removeprefix(f"HEAD:{actor.PACKAGE}/") for line in committed}
            self.note(
                "end", files=actor.files_of(self.checkout), committed=committed, found=self.search(reports)
            )
            return actor.entries()

    def attend(self, report):
        """Stay with a run until it ends. One that is blocked is resumed once, and then cancelled."""
        was_resumed = False
        for _ in range(MOST_TURNS):
            if report["endedAt"]:
                self.note("success" if report["outcome"] == "success" else "stop", error=report["error"])
                return report
            if questions := [each for each in report["attention"] if each["kind"] == "approval"]:
                report = self.answer(report["run"], self.rng.choice(questions)["path"]).to_dict()
            else:
                self.note("blocked", why=[each["message"] for each in report["attention"]])
                report = (graphx.cancel if was_resumed else graphx.resume)(report["run"]).to_dict()
                was_resumed = True
        raise AssertionError(f"the run does not end: {report['attention']}")

    def answer(self, run, path):
        item = re.search(r"map\d+\[(\d+)\]", path)
        who = path.split("/")[-1] + (f"#{item[1]}" if item else "")
        question = len(actor.entries())
        self.note(
            "ask", who, question=question, path=path, diff=_lines_in_diff(command("diff", run, path)["diff"])
        )
        self.meddle(0.35)
        yes = self.calm or self.rng.random() < 0.93
        self.note("answer", who, question=question, yes=yes)
        return (graphx.approve if yes else graphx.reject)(run, path)

    def prepare_rerun(self, report):
        if actor.faults_in(actor.files_of(self.checkout)):
            actor.meddle("checkout", "mend", "user.txt")
        elif report["worktrees"] and self.rng.random() < 0.5:
            actor.meddle("worktree", "mend", "user.txt")
        self.meddle(0.6)

    def meddle(self, chance):
        if self.edits_left and self.rng.random() < chance:
            self.edits_left -= 1
            actor.meddle(*draw_outside_edit(self.rng))
            if self.rng.random() < 0.25:
                git(self.checkout, "commit", "--quiet", "--all", "--allow-empty", "--message=Mine")

    def search(self, reports):
        """Every line in the checkout, and in the worktrees and put-aside files that the reports name."""
        reports = [graphx.status(report["run"]).to_dict() for report in reports]
        for report in reports:
            for put_aside in report.get("putAside", ()):
                command(*shlex.split(put_aside["command"])[1:])
        worktrees = [path for report in reports for path in report["worktrees"].values() if os.path.isdir(path)]
        return {line for place in (self.checkout, *worktrees) for line in actor.files_of(place)}

    def note(self, act, who="user", **facts):
        actor.note(act, who, self.checkout, **facts)


def command(*arguments):
    """The command line, in this process."""
    stdout = _own_stdout()
    start = stdout.tell()
    execute([*arguments, "--json"])
    stdout.seek(start)
    document = json.load(stdout)
    assert set(document) != {"error"}, f"graphx {shlex.join(arguments)}: {document}"
    return document


@functools.cache
def _own_stdout():
    """The command line holds on to the descriptor that it first finds, so that is a file from here on."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    os.dup2(file.fileno(), 1)
    return file


def _lines_in_diff(diff):
    """As `+file:line` and `-file:line`."""
    lines, file = set(), None
    for line in diff.splitlines():
        if line.startswith("diff --git"):
            file = line.rsplit("/", 1)[1]
        elif re.match(r"[+-]\w", line):
            lines.add(f"{line[0]}{file}:{line[1:]}")
    return lines
