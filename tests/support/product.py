"""GraphX as a user has it: the command line, a fresh home, a clean environment and a scratch repository."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

from tests.support.repository import GIT_IDENTITY, make_repository
from tests.support.waiting import wait_for

BIN = Path(sys.executable).parent


class Product:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.home = self.folder / "graphx-home"
        self.repository = make_repository(self.folder / "repository")
        # For ledgers and signals, which must be no part of the workspace.
        self.outside = self.folder / "outside"
        self.outside.mkdir()
        self.environment = {
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.outside),
            "LANG": "C.UTF-8",
            "GRAPHX_HOME": str(self.home),
            "OUTSIDE": str(self.outside),
            **GIT_IDENTITY,
        }

    def workflow(self, text, name="workflow.yaml"):
        """Save a workflow outside the workspace. `version` and `name` may be left out."""
        text = textwrap.dedent(text)
        if not re.search("^version:", text, re.MULTILINE):
            text = f"version: 1\nname: {Path(name).stem}\n{text}"
        path = self.outside / name
        path.write_text(text)
        return str(path)

    def spawn(self, *arguments, cwd=None, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [BIN / "graphx", *map(str, arguments)]
        environment = self.environment | (env or {})
        return subprocess.Popen(command, cwd=cwd or self.repository, env=environment, text=True, **options)

    def cli(self, *arguments, code=0, **options):
        """Run a command to its end, and check its exit code unless that is None."""
        process = self.spawn(*arguments, **options)
        stdout, stderr = process.communicate(timeout=110)
        assert "Traceback" not in stderr, stderr
        assert code in (None, process.returncode), f"exit code {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def run(self, text, *arguments, **options):
        """Run a workflow's text to rest, and return the report."""
        return self.json("run", self.workflow(text), *arguments, **options)

    def detach(self, text, *arguments, **options):
        """Start a workflow's text, and return the run's id and its host's pid."""
        report = self.run(text, "--detach", *arguments, **options)
        return report["run"], report["hostPid"]

    def sql(self, query, *values):
        with contextlib.closing(sqlite3.connect(self.home / "graphx.db", timeout=30)) as connection:
            return connection.execute(query, values).fetchall()

    def wait_for_run(self, run, *statuses):
        query = "SELECT status FROM v_runs WHERE run = ?"
        wait_for(lambda: self.sql(query, run)[0][0] in statuses, f"run {run} to be {statuses}")

    def wait_for_node(self, run, path, *statuses):
        query = "SELECT status FROM v_nodes WHERE run = ? AND path = ?"
        wait_for(lambda: any(row[0] in statuses for row in self.sql(query, run, path)), f"{path}: {statuses}")

    def processes(self):
        """Every live process that descends from this product's environment."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("GRAPHX_HOME") == str(self.home):
                    found.append(process)
        return found

    def attempt_processes(self):
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                found += [process] if "GRAPHX_ATTEMPT" in process.environ() else []
        return found

    def close(self):
        while processes := self.processes():
            kill(*processes)


def kill(*processes):
    """SIGKILL processes or pids as if at one instant, and wait until they are gone."""
    found = []
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(each) if isinstance(each, int) else each)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in found:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    wait_for(lambda: not any(map(is_alive, found)), "killed processes to go")


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
