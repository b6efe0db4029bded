"""The checks of `graphx doctor`. Each finding that is not in order carries its fix."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing
from shlex import quote

from graphx import wiring
from graphx.adapters.files import claude_setup, codex_setup
from graphx.adapters.files.settings import home_folder
from graphx.adapters.host.codex.servers import diagnose
from graphx.interfaces.cli.notify_checks import check_notify
from graphx.protocol.errors import GraphXError
from graphx.protocol.findings import Finding
lazy from graphx.adapters.host.acp.checkup import diagnose_installed

_OLDEST_GIT = (2, 36)


def check_everything() -> list[Finding]:
    home = home_folder()
    return [
        _git(),
        _gh(),
        *_codex(),
        *_other_agents(),
        *_controllers(home),
        *_store(home),
        *check_notify(home),
        *_tracing(),
    ]


def _finding(name: str, error: GraphXError) -> Finding:
    # A finding without a fix would count as in order.
    return Finding(name, error.cause, error.fix or error.cause)


def _git() -> Finding:
    fix = f"install git {'.'.join(map(str, _OLDEST_GIT))} or newer"
    if not shutil.which("git"):
        return Finding("git", "not on the PATH", fix)
    said = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()
    version = tuple(map(int, re.findall(r"\d+", said)[:2]))
    return Finding("git", said, None if version >= _OLDEST_GIT else fix)


def _gh() -> Finding:
    """Only `--pr` needs it, and such a run checks the login itself."""
    if program := shutil.which("gh"):
        return Finding("gh", f"at {program}; `gh auth status` tells whether it can open a pull request")
    return Finding("gh", "not on the PATH; only `--pr` needs it")


def _codex() -> Iterator[Finding]:
    codex = diagnose()
    if codex.problem and (codex.version is None or codex.problem.code == "codex_too_old"):
        yield _finding("Codex", codex.problem)
        return
    server = "its shared daemon runs" if codex.daemon else "no shared daemon, so runs start a private server"
    yield Finding("Codex", f"{codex.version} at {codex.program}; {server}")
    yield (_finding("login", codex.problem) if codex.problem else Finding("login", "Codex can reach a model"))


def _other_agents() -> list[Finding]:
    return diagnose_installed()


def _controllers(home: str) -> list[Finding]:
    """One controller is enough."""
    of_claude = claude_setup.check_setup(home)
    return [*codex_setup.check_setup(home, optional=bool(of_claude)), *of_claude]


def _store(home: str) -> Iterator[Finding]:
    if kind := wiring.network_kind(home):
        message = f"{home} is on a network file system ({kind}), which is unsafe for SQLite"
        yield Finding("home", message, "set GRAPHX_HOME to a folder on a local disk")
    if not os.path.exists(f"{home}/graphx.db"):
        yield Finding("store", f"none yet; the first run makes it in {home}")
        return
    if os.stat(home).st_mode & 0o077:
        yield Finding("home", f"others can look into {home}", f"chmod 700 {quote(home)}")
    try:
        with closing(wiring.open_client(warns=False)) as client:
            problems = client.store_problems()
            fix = "restore a backup, or move it away to start an empty store" if problems else None
            yield Finding("store", "; ".join(problems) or f"{home}/graphx.db is sound", fix)
            stuck = client.stuck_leases()
            for lease in stuck:
                run = client.report(lease.run, brief=True)
                state = "has no host" if run.status == "running" else f"is {run.status}"
                commands = dict.fromkeys(command for need in run.attention for command in need.commands)
                message = f"{lease.workspace} is held by {lease.path} of run {run.run}, which {state}"
                yield Finding("leases", message, "\n".join(commands) or f"graphx resume {run.run}")
            if not stuck:
                yield Finding("leases", "none is stuck")
    except GraphXError as error:
        yield _finding("store", error)


def _tracing() -> Iterator[Finding]:
    try:
        if wiring.wants_tracing(os.environ):
            wiring.open_tracer().close()
    except GraphXError as error:
        yield _finding("tracing", error)
