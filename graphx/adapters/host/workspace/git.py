"""Running git with the user's configuration, but on a repository that GraphX names and without its hooks."""

import os
import signal
import subprocess
import threading
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO

from graphx.adapters.host.workspace.disk import shown
from graphx.protocol.errors import GraphXError
lazy from graphx.adapters.host.processes import ATTEMPT_VARIABLE, stop_attempt

# Writing any split index, even a private one, may expire the shared file that the user's index needs.
# With `git replace`, a commit could be built on other files than those that were checked.
_INERT = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    "core.splitIndex=false",
    "core.useReplaceRefs=false",
)
# Prefixes of the GIT_* variables that say who the user is and how git is set up. The others say where a
# repository is or how to print, and are meant for whatever started GraphX.
_INHERITED = (
    "GIT_CONFIG_", "GIT_ATTR_NOSYSTEM", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_EXEC_PATH", "GIT_LFS_",
    "GIT_SSH", "GIT_SSL_", "GIT_HTTP_", "GIT_PROXY_", "GIT_ASKPASS", "GIT_ALLOW_PROTOCOL", "GIT_NO_LAZY_FETCH",
)  # fmt: skip
WITHOUT_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_ATTR_NOSYSTEM": "1",
}
# All that measuring needs. These write nothing and run no program that a repository names.
_READERS = ("rev-parse", "symbolic-ref", "config", "ls-files")

type Argument = str | bytes


class Stopper:
    """Lets another thread end the gits of an attempt, with the hooks, filters and signers that they run."""

    def __init__(self, attempt: str) -> None:
        self._attempt = attempt
        self._starting = threading.Lock()
        self.is_stopped = False

    @contextmanager
    def watching(self) -> Generator[None]:
        """Inside, each git that this thread starts in a checkout is a process of the attempt."""
        token = _stopper.set(self)
        try:
            yield
        finally:
            _stopper.reset(token)

    @contextmanager
    def starting(self) -> Generator[dict[str, str]]:
        """The mark for a new process. A `stop` either finds that process or keeps it from starting."""
        with self._starting:
            self.check()
            yield {ATTEMPT_VARIABLE: self._attempt}

    def check(self) -> None:
        if self.is_stopped:
            raise GraphXError("stopped", "the attempt was stopped")

    def stop(self) -> bool:
        with self._starting:
            self.is_stopped = True
        return self.end_processes()

    def end_processes(self) -> bool:
        return stop_attempt(self._attempt)


_stopper: ContextVar[Stopper | None] = ContextVar("stopper", default=None)


def start_program(
    arguments: Sequence[Argument],
    folder: bytes | None,
    environment: Mapping[str, str],
    *,
    stdin: int | IO[bytes] = subprocess.DEVNULL,
    output: int | IO[bytes] = subprocess.PIPE,
    errors: IO[bytes] | None = None,
    lock: int | None = None,
    program: str = "git",
) -> subprocess.Popen[bytes]:
    """Git or another `program`, as the user would start it in `folder`. A `Stopper` that watches can end it."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}

    def start(mark: Mapping[str, str]) -> subprocess.Popen[bytes]:
        # In its own session a signal meant for the host does not stop git while it holds a lock file.
        return subprocess.Popen(
            [program, *arguments],
            cwd=folder or "/",
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", **environment, **mark},
            stdin=stdin,
            stdout=output,
            stderr=errors or output,
            pass_fds=() if lock is None else (lock,),
            start_new_session=True,
        )

    try:
        if not (folder and (stopper := _stopper.get())):
            return start({})
        with stopper.starting() as mark:
            return start(mark)
    except FileNotFoundError as error:
        if error.filename != "git":
            raise
        raise GraphXError("git_missing", "git is not on PATH", "install git 2.36 or newer") from None


def end_program(process: subprocess.Popen[bytes]) -> None:
    # Until it is waited for, the number of its group is its own.
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def require_trust(directory: bytes, root: bytes) -> None:
    """Refuse a checkout that git refuses for `safe.directory`. Git skips that test if it is given GIT_DIR."""
    paths = (root, root + b"/.git", directory)
    if not all(map(os.path.exists, paths)) or all(os.lstat(path).st_uid == os.geteuid() for path in paths):
        return
    with start_program(["rev-parse", "--git-dir"], root, {"LC_ALL": "C"}) as process:
        errors = process.communicate()[1]
    if b"safe.directory" in errors:
        raise GraphXError(
            "unsafe_repository",
            f"git refuses {shown(root)}, which belongs to another user",
            "run GraphX as its owner, or if you trust it, "
            "add it to `safe.directory` with `git config --global --add`",
        )


class Git:
    """Git on one named git directory. It never searches upwards for another."""

    def __init__(
        self,
        directory: bytes,
        work_tree: bytes | None = None,
        environment: Mapping[str, str] | None = None,
        lock: int | None = None,
        settings: Sequence[str] = (),
    ) -> None:
        self.directory = directory
        self.work_tree = work_tree
        self.environment = environment or {}
        self.lock = lock
        self._settings = settings
        self._options = [word for setting in (*_INERT, *settings) for word in ("-c", setting)]

    def with_variables(self, variables: Mapping[str, str]) -> Git:
        return Git(self.directory, self.work_tree, {**self.environment, **variables}, self.lock, self._settings)

    def start(self, *arguments: Argument, stdin: int | IO[bytes] = subprocess.PIPE) -> subprocess.Popen[bytes]:
        environment = {"GIT_DIR": os.fsdecode(self.directory), **self.environment}
        if self.work_tree:
            environment["GIT_WORK_TREE"] = os.fsdecode(self.work_tree)
            if arguments[0] not in _READERS:
                require_trust(self.directory, self.work_tree)
        return start_program(
            [*self._options, *arguments], self.work_tree, environment, stdin=stdin, lock=self.lock
        )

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


def as_fields(paths: Iterable[bytes]) -> bytes:
    """Input for `-z --stdin`."""
    return b"".join(path + b"\0" for path in paths)
