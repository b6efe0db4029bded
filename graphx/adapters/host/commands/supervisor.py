"""Starting a command under a small shell that claims the turn, waits, and records how the command ended."""

import errno
import os
import re
import shutil
import subprocess
import tempfile
import threading
from contextlib import ExitStack

from graphx.adapters.host.commands.journal import Journal, open_to_append
from graphx.adapters.host.commands.output import Output
from graphx.adapters.host.processes.stopping import ATTEMPT_VARIABLE, system
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CommandTask, Job

SHELL = "/bin/sh"

# $0 is the journal's prefix, $1 where stderr goes, and the rest the command. The shell's own stderr is the
# locked status file, where it reports a death by signal (bash does so only outside its POSIX mode). It sets no
# variable, since that might be one of the command's, and it outlasts the signals that a command sends to its
# own group (`kill 0`). `exec` runs only programs, never a builtin.
_SCRIPT = """\
set -C
{{ true >"$0.claim"; }} 2>/dev/null || exit
echo "pid $$" >&2 || exit
{branding}
command set +o posix 2>/dev/null
trap : HUP INT QUIT TERM USR1 USR2 ALRM
(trap 'echo unexecuted >>"$0.status"' EXIT; exec 2>>"$1"; shift; exec {carried} "$@")
echo "exit $?" >&2
"""

_CARRIER = "GRAPHX_CARRIED_"
_SHELL_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_]*")
# A shell resets these, or obeys them.
_SHELLS_OWN = frozenset(b"IFS OPTIND PPID LINENO RANDOM SECONDS SHELLOPTS BASHOPTS PS1 PS2 PS4".split())

# A function node that forks must not take the status file's lock with it.
_spawning = threading.Lock()
os.register_at_fork(
    before=_spawning.acquire, after_in_parent=_spawning.release, after_in_child=_spawning.release
)


def cannot_start(message: str) -> GraphXError:
    return GraphXError("cannot_start", message)


def spawn(job: Job, task: CommandTask, journal: Journal, output: Output) -> subprocess.Popen[bytes]:
    """Start the supervisor, or raise a GraphXError if the command cannot begin."""
    try:
        _refuse_unpassable(task)
        directory = _directory(job, task)
        environment = dict(os.environb)
        additions = {"PWD": os.path.abspath(directory), **task.env, ATTEMPT_VARIABLE: job.attempt}
        for name, value in additions.items():
            environment[os.fsencode(name)] = os.fsencode(value)
        command = _command(task, directory, os.fsdecode(environment.get(b"PATH", os.defpath)))
        carried = _carry_past_shell(environment, command[0])
        script = _SCRIPT.format(branding=system.branding(job.attempt), carried=carried)
        with ExitStack() as stack:
            stdin = _stdin(job, task, stack)
            stack.enter_context(_spawning)
            status = open_to_append(journal.status_path)
            stack.callback(os.close, status)
            journal.begin(status)
            streams = output.connect(stack)
            return subprocess.Popen(
                [SHELL, "-c", script, journal.prefix, streams.stderr, *command],
                stdin=stdin,
                stdout=streams.stdout,
                stderr=status,
                pass_fds=streams.inherited,
                cwd=directory,
                env=environment,
                start_new_session=True,
            )
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end]
        raise cannot_start(f"the command's text holds {text!a}, which cannot be encoded; remove it") from error
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise cannot_start(f"{_too_big(task)}; pass large values through `stdin`") from error
        raise cannot_start(f"the command could not be started: {error}; fix that and run it again") from error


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
            raise cannot_start(f"{name!r} cannot name an environment variable; use a name without `=` or NUL")
    for place, text in _texts(task).items():
        if "\0" in text:
            raise cannot_start(f"{place} holds a NUL byte, which a program cannot be given; use `stdin`")


def _too_big(task: CommandTask) -> str:
    size, place = max((len(os.fsencode(text)), place) for place, text in _texts(task).items())
    return f"the arguments and environment are too big for the system (the largest is {place}, {size:,} bytes)"


def _directory(job: Job, task: CommandTask) -> str:
    directory = os.path.join(job.directory, task.cwd) if task.cwd else job.directory
    if not os.path.isdir(directory):
        fix = "create it first or correct `cwd`" if task.cwd else "bring it back and run again"
        raise cannot_start(f"the command's directory {directory!r} does not exist or is a file; {fix}")
    return directory


def _command(task: CommandTask, directory: str, search_path: str) -> list[str]:
    if isinstance(task.run, str):
        return [SHELL, "-c", "--", task.run, "sh"]
    if not task.run or not task.run[0]:
        raise cannot_start("`run` names no program; its first item must be one")
    program = task.run[0]
    folders = [""] if "/" in program else search_path.split(os.pathsep)
    paths = [f"{folder if folder[:1] == '/' else f'{directory}/{folder}'}/{program}" for folder in folders]
    paths = [program] if program[0] == "/" else paths
    found = next(filter(shutil.which, paths), None)
    if found:
        # Some shells' `exec` would take the name for an option.
        return [found if program[0] == "-" else program, *task.run[1:]]
    if any(map(os.path.isfile, paths)):
        raise cannot_start(
            f"{program!r} is not executable; run `chmod +x` on it, or name its interpreter first"
        )
    where = f"from {directory}" if "/" in program else "on PATH"
    fix = (
        "give each argument its own item, or write `run` as text"
        if " " in program
        else "install it or correct `run`"
    )
    raise cannot_start(f"no program {program!r} was found {where}; {fix}")


def _carry_past_shell(environment: dict[bytes, bytes], program: str) -> str:
    """Rename the variables that the shell would drop or change, and give the words that bring them back."""
    names = [name for name in environment if name in _SHELLS_OWN or not _SHELL_NAME.fullmatch(name)]
    if not names:
        return ""
    carriers = [f"{_CARRIER}{index}" for index in range(len(names))]
    for carrier, name in zip(carriers, names, strict=True):
        environment[carrier.encode()] = name + b"=" + environment.pop(name)
    words = ["/usr/bin/env", *(f"-u {each}" for each in carriers), "--", *(f'"${each}"' for each in carriers)]
    if "=" in program:
        # `env` would take the program for one more assignment. This runs it and changes nothing.
        words.append(f"{shutil.which('nice', path=os.defpath)} -n 0")
    return " ".join(words)


def _stdin(job: Job, task: CommandTask, stack: ExitStack) -> int:
    if task.stdin is None:
        return subprocess.DEVNULL
    # A nameless file needs no host to feed it, and leaves no copy of the value behind.
    file = stack.enter_context(tempfile.TemporaryFile(dir=os.path.dirname(job.files)))  # noqa: SIM115
    file.write(task.stdin.encode())
    file.seek(0)
    return file.fileno()
