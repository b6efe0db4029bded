"""Running `git` and `gh` against a server, with nobody there to answer a prompt."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.git import end_program, start_program
from graphx.protocol.limits import REMOTE_SECONDS

# Neither has a terminal. These keep them from opening a window instead, and keep their output plain.
_UNATTENDED = {
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_FORCE_TTY": "",
    "GH_DEBUG": "0",
    "CLICOLOR_FORCE": "0",
    # `gh pr create` runs `git status`, which would save the user's index.
    "GIT_OPTIONAL_LOCKS": "0",
}
_QUOTED_LINES = 20


class Reply(NamedTuple):
    code: int
    output: str
    errors: str

    @property
    def text(self) -> str:
        """All that it said, without the password in an address."""
        return re.sub(r"(?<=://)[^/\s]+@", "", self.output + self.errors)

    @property
    def complaint(self) -> str:
        """The last that it said, without git's hints, which may be to pull or to force."""
        lines = (each.strip() for each in self.text.splitlines())
        said = [each for each in lines if each and not each.startswith("hint:")][-_QUOTED_LINES:]
        return "\n".join(said) or f"exit code {self.code}"


def call(
    folder: bytes,
    program: str,
    *arguments: str,
    seconds: float = REMOTE_SECONDS,
    variables: Mapping[str, str] = {},
    keep: str | None = None,
) -> Reply:
    """Its stdout is added to the file `keep`, if one is named.

    It writes to files. A pipe would end it when the host dies, and ssh may keep one open for minutes.
    """
    # A shell believes PWD.
    variables = {**variables, "PWD": os.fsdecode(folder)}
    environment = {"SSH_ASKPASS_REQUIRE": os.getenv("SSH_ASKPASS_REQUIRE", "never"), **_UNATTENDED, **variables}
    with open(keep, "a+b") if keep else TemporaryFile() as output, TemporaryFile() as errors:
        start = output.tell()
        process = start_program(arguments, folder, environment, output=output, errors=errors, program=program)
        try:
            return Reply(process.wait(seconds), _text(output, start), _text(errors, 0))
        except subprocess.TimeoutExpired:
            return Reply(-signal.SIGKILL, "", f"no answer in {seconds:g} seconds")
        finally:
            end_program(process)


def call_for_secret(program: str, *arguments: str, variables: Mapping[str, str]) -> str | None:
    """What it prints, which reaches no file. Empty if it fails, and None if it does not answer."""
    with start_program(arguments, None, {**_UNATTENDED, **variables}, program=program) as process:
        try:
            output = process.communicate(timeout=REMOTE_SECONDS)[0]
        except subprocess.TimeoutExpired:
            return None
        finally:
            end_program(process)
    return "" if process.returncode else os.fsdecode(output).strip()


def _text(file: IO[bytes], start: int) -> str:
    file.seek(start)
    return shown(file.read())
