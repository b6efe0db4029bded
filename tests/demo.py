"""`make demo`: the fix-issue example on a scratch repository, with the real Codex and a SCRIPTED model."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.agents import leap_year
from tests.support.codex import CodexHome
from tests.support.repository import make_repository
from tests.support.scripted_model import ScriptedModel

INTRODUCTION = """\
GraphX demo: fix a bug until the tests pass.

Real:      GraphX, the Codex binary and its sandbox, git, the bug and its tests.
SCRIPTED:  the model. It is a Python function on loopback (tests/agents/leap_year.py), so you need no login.
           Its first fix is wrong on purpose, and its token counts are made up.

All of it runs in a temporary folder, apart from your own Codex and GraphX homes."""
TERMINAL = ("TERM", "COLORTERM", "NO_COLOR", "COLUMNS")


def main():
    print(INTRODUCTION)
    with (
        tempfile.TemporaryDirectory(prefix="graphx-demo-") as folder,
        ScriptedModel(leap_year.script) as model,
        CodexHome(Path(folder, "home"), model) as codex,
    ):
        files = leap_year.FILES | {".graphx/workflows/fix-issue.yaml": leap_year.WORKFLOW.read_text()}
        repository = make_repository(Path(folder, "calendar"), files)
        environment = codex.environment | {name: os.environ[name] for name in TERMINAL if name in os.environ}

        def show(*command):
            print(f"\n$ {shlex.join(command)}", flush=True)
            return subprocess.run(command, cwd=repository, env=environment, stdin=subprocess.DEVNULL).returncode

        # Ctrl-C is for `graphx run`, which cancels the run.
        signal.signal(signal.SIGINT, lambda *_: None)
        if code := show("graphx", "run", "fix-issue", "-i", f"issue={leap_year.ISSUE}"):
            return code
        threads = [thread["name"] for thread in reversed(codex.client().threads())]
        code = show("graphx", "diff", threads[0].split(" · ")[1])
        print("\nThe threads that Codex lists, one for each attempt:", *threads, sep="\n  ")
    print("\nThe temporary folder is removed. To use a real model, see examples/fix-issue/README.md.")
    return code


if __name__ == "__main__":
    sys.exit(main())
