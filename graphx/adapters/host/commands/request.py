"""Turning a job into a request for a supervisor, and saying why a command cannot start."""

import errno
import os
import shutil
import sys

from graphx.adapters.host.commands.supervisor import SHELL, Request
from graphx.adapters.host.processes.stopping import ATTEMPT_VARIABLE, system
from graphx.adapters.host.processes.table import BADGE_DESCRIPTOR, badge_name
from graphx.protocol.clock import awake
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import LOG_TAIL_BYTES, VALUE_BYTES
from graphx.protocol.tasks import CommandTask, Job

# A live host stops the command first, and so knows why it ended.
_HOSTS_HEAD_START = 0.5


def cannot_start(cause: str, fix: str = "") -> GraphXError:
    return GraphXError("cannot_start", cause, fix)


def request_for(job: Job, task: CommandTask, log_bytes: int) -> Request:
    """Raise a GraphXError if the command cannot begin."""
    _refuse_unpassable(task)
    request, directory = Request(), _directory(job, task)
    additions = {"PWD": os.path.abspath(directory), **job.variables, **task.env, ATTEMPT_VARIABLE: job.attempt}
    try:
        request.environment = dict(os.environb)
        for name, value in additions.items():
            request.environment[os.fsencode(name)] = os.fsencode(value)
        search_path = os.fsdecode(request.environment.get(b"PATH", os.defpath))
        request.program, *request.argv = map(os.fsencode, _command(task, directory, search_path))
        request.directory = os.fsencode(directory)
        request.stdin = None if task.stdin is None else task.stdin.encode()
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end]
        raise cannot_start(
            f"the command's text holds {text!a}, which cannot be encoded", "remove it"
        ) from error
    request.attempt, request.brand = job.attempt, system.brand(job.attempt)
    request.badge = None if request.brand else (BADGE_DESCRIPTOR, badge_name(job.attempt))
    request.files, request.turn, request.log = os.path.abspath(job.files), job.turn, os.path.abspath(job.log)
    request.timeout = job.deadline and awake.until(job.deadline, job.issued_at) + _HOSTS_HEAD_START
    request.log_bytes, request.tail_bytes = log_bytes, LOG_TAIL_BYTES
    request.value_bytes = VALUE_BYTES if task.wants_stdout else None
    request.hidden = os.path.abspath(job.hidden) if os.path.exists(job.hidden) else None
    request.import_path = list(map(str, sys.path))
    return request


def refusal(task: CommandTask, error: OSError) -> GraphXError:
    if error.errno == errno.E2BIG:
        return cannot_start(_too_big(task), "pass large values through `stdin`")
    if error.errno in (errno.ENOENT, errno.ENOEXEC) and not error.filename and not isinstance(task.run, str):
        fix = "check its `#!` line, and that it is built for this machine"
        return cannot_start(f"{task.run[0]!r} could not be executed", fix)
    return cannot_start(f"the command could not be started: {error}", "fix that and run it again")


def _texts(task: CommandTask) -> dict[str, str]:
    """All that goes into argv or the environment, under names that a user would know."""
    if isinstance(task.run, str):
        texts = {"the script": task.run}
    else:
        texts = {f"item {index} of `run`": word for index, word in enumerate(task.run, 1)}
    return texts | {f"`env.{name}`": value for name, value in task.env.items()}


def _refuse_unpassable(task: CommandTask) -> None:
    for name in task.env:
        if not name or "=" in name or "\0" in name:
            raise cannot_start(f"{name!r} cannot name an environment variable", "use a name without `=` or NUL")
    for place, text in _texts(task).items():
        if "\0" in text:
            raise cannot_start(f"{place} holds a NUL byte, which a program cannot be given", "use `stdin`")


def _too_big(task: CommandTask) -> str:
    size, place = max((len(os.fsencode(text)), place) for place, text in _texts(task).items())
    return f"the arguments and environment are too big for the system (the largest is {place}, {size:,} bytes)"


def _directory(job: Job, task: CommandTask) -> str:
    directory = os.path.join(job.directory, task.cwd) if task.cwd else job.directory
    if not os.path.isdir(directory):
        fix = "create it first or correct `cwd`" if task.cwd else "bring it back and run again"
        raise cannot_start(f"the command's directory {directory!r} does not exist or is a file", fix)
    return directory if os.path.isabs(directory) else os.path.join(os.getcwd(), directory)


def _command(task: CommandTask, directory: str, search_path: str) -> list[str]:
    """The file to execute, then argv."""
    if isinstance(task.run, str):
        return [SHELL, SHELL, "-c", "--", task.run, "sh"]
    if not task.run or not task.run[0]:
        raise cannot_start("`run` names no program", "its first item must be one")
    program = task.run[0]
    folders = [""] if "/" in program else search_path.split(os.pathsep)
    paths = [f"{folder if folder[:1] == '/' else f'{directory}/{folder}'}/{program}" for folder in folders]
    paths = [program] if program[0] == "/" else paths
    found = next(filter(shutil.which, paths), None)
    if found:
        return [program if "/" in program else found, *task.run]
    if any(map(os.path.isfile, paths)):
        raise cannot_start(
            f"{program!r} is not executable", "run `chmod +x` on it, or name its interpreter first"
        )
    where = f"from {directory}" if "/" in program else "on PATH"
    fix = (
        "give each argument its own item, or write `run` as text"
        if " " in program
        else "install it or correct `run`"
    )
    raise cannot_start(f"no program {program!r} was found {where}", fix)
