"""Finding out that a verifier could not run, before an agent has spent anything on the work for it."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping

from graphx.adapters.host.workspace.site_hook import is_within
from graphx.adapters.host.workspace.twins import Twins
from graphx.adapters.host.workspace.venvs import is_venv
from graphx.protocol.errors import GraphXError
from graphx.protocol.programs import installs_programs, programs
from graphx.protocol.project import CONFIG
from graphx.protocol.tasks import CommandTask, Gates
from graphx.protocol.workspace import Place

_INSTALLED = re.compile(r"(?:^|/)(?:\.?venv/bin|node_modules/\.bin)/")
_HAS_FALLBACK = re.compile(r"\|\|(?!\s*exit\b)|(?:^|[;&|(\s])if\s")
_SHELL = re.compile(r"(?:^|/)(?:ba|da|z|k)?sh$")


def require_programs(gates: Gates, variables: Mapping[str, str]) -> None:
    """`variables` are those that any command there gets."""
    others = [_script(task)[1] for _, task in gates.commands if task.wants_stdout]
    if any(map(installs_programs, others)):
        return
    own = [each + "/" for each in os.get_exec_path(variables) if is_within(each, gates.place.root)]
    # What the agent or a command writes may be found by its name.
    may_appear = any(
        others or not (_INSTALLED.search(each) or is_venv(each + "..")) for each in own if ".git/" not in each
    )
    for node, task in gates.commands:
        shell, script = _script(task)
        if task.wants_stdout or "PATH" in task.env or _HAS_FALLBACK.search(script):
            continue
        folder = os.path.join(gates.directory, task.cwd or "")
        for program in programs([script]):
            if "/" not in program:
                fix = "" if may_appear or _finds(shell, program, folder, variables) else "install it"
            else:
                # Any command that is still to run may make it.
                fix = (
                    ""
                    if others
                    else _fix_for_path(gates.place, os.path.normpath(os.path.join(folder, program)))
                )
            if fix:
                cause = f"{node} runs {program}, which is missing, so no agent was started"
                raise GraphXError("cannot_start", cause, f"{fix}, or have `setup` in {CONFIG} do so")


def _script(task: CommandTask) -> tuple[str, str]:
    """The shell that reads a command, and the text that it reads."""
    run = task.run
    if not isinstance(run, str) and len(run) > 2 and _SHELL.search(run[0]) and re.fullmatch(r"-[eu]*c", run[1]):
        return run[0], run[2]
    return "sh", task.command_line


def _finds(shell: str, program: str, folder: str, variables: Mapping[str, str]) -> bool:
    """Only the shell knows its own commands."""
    path = os.pathsep.join(os.path.join(folder, each) for each in os.get_exec_path(variables))
    if shutil.which(program, path=path) or program in ("for", "select", "esac"):
        return True
    ask = [shutil.which(shell) or "/bin/sh", "-c", 'command -v -- "$0"', program]
    return not subprocess.run(ask, env=variables, stdin=subprocess.DEVNULL, capture_output=True).returncode


def _fix_for_path(place: Place, path: str) -> str:
    """Empty if the program is there, or may be a script that the agent is to write."""
    if os.path.exists(path):
        return ""
    inner = path.removeprefix(place.root)
    if place.is_worktree and inner != path and os.path.exists(original := place.origin + inner):
        twins = Twins(place)
        if twins.is_ignored(original):
            return "git ignores it, so name it or its folder in `copy`"
    is_outside = inner == path and not path.startswith(place.origin + "/")
    return "install it" if _INSTALLED.search(inner) or (is_outside and _is_for_programs(path)) else ""


def _is_for_programs(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) in ("bin", "sbin")
