"""Running git without the caller's GIT_* variables and without the repository's hooks."""

import os
import subprocess
from collections.abc import Collection, Mapping
from typing import IO

from graphx.adapters.host.workspace.disk import shown
from graphx.protocol.errors import GraphXError

_INERT = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
WITHOUT_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}

type Argument = str | bytes


class Git:
    """Git on one named git directory. It never searches upwards for another."""

    def __init__(
        self,
        directory: bytes,
        work_tree: bytes | None = None,
        environment: Mapping[str, str] | None = None,
        lock: int | None = None,
    ) -> None:
        self.directory = directory
        self.work_tree = work_tree
        self.environment = environment or {}
        self.lock = lock

    def start(self, *arguments: Argument, stdin: int | IO[bytes] = subprocess.PIPE) -> subprocess.Popen[bytes]:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"GIT_DIR": os.fsdecode(self.directory), "GIT_TERMINAL_PROMPT": "0", **self.environment}
        if self.work_tree:
            environment["GIT_WORK_TREE"] = os.fsdecode(self.work_tree)
        try:
            # In its own session a signal meant for the host does not stop git while it holds a lock file.
            return subprocess.Popen(
                ["git", *_INERT, *arguments],
                cwd=self.work_tree or "/",
                env=environment,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=() if self.lock is None else (self.lock,),
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise GraphXError("git_missing", "git is not on PATH; install git 2.36 or newer") from None

    def run(
        self, *arguments: Argument, stdin: bytes | IO[bytes] = b"", allow: Collection[int] = ()
    ) -> tuple[int, bytes]:
        """The exit code, which is 0 or in `allow`, and stdout."""
        with self.start(*arguments, stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin) as process:
            output, errors = process.communicate(stdin if isinstance(stdin, bytes) else None)
        if process.returncode and process.returncode not in allow:
            cause = shown(errors).strip() or f"exit code {process.returncode}"
            where = shown(self.work_tree or self.directory)
            raise GraphXError(
                "git_failed", f"git {shown(os.fsencode(arguments[0]))} failed in {where}: {cause}"
            )
        return process.returncode, output

    def __call__(
        self, *arguments: Argument, stdin: bytes | IO[bytes] = b"", allow: Collection[int] = ()
    ) -> bytes:
        return self.run(*arguments, stdin=stdin, allow=allow)[1]


def fields(output: bytes) -> list[bytes]:
    """The records of a `-z` listing."""
    return output.split(b"\0")[:-1]
