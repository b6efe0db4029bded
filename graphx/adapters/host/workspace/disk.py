"""Locks, paths and faults of the system."""

import fcntl
import os
import re
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import contextmanager
from hashlib import sha1
from typing import IO

lazy from pathspec import GitIgnoreSpec

from graphx.protocol.errors import GraphXError

CHUNK = 1024 * 1024
ABSENT = (FileNotFoundError, NotADirectoryError)


def read_if_present(path: bytes, flags: int = 0) -> bytes:
    """Like git, take a rules file that cannot be read for an empty one."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | flags), "rb", buffering=0) as file:
            return file.read() or b""
    except OSError:
        return b""


def may(mode: int, path: bytes) -> bool:
    return os.access(path, mode, effective_ids=True)


def write_file(path: str | bytes, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def key_of(name: str) -> bytes:
    """A file name that stands for a path or any other text."""
    return sha1(os.fsencode(name)).hexdigest()[:20].encode()


def chunks(file: IO[bytes], size: int) -> Generator[bytes]:
    while size and (chunk := file.read(min(size, CHUNK))):
        size -= len(chunk)
        yield chunk


@contextmanager
def locked(path: bytes, *, shared: bool = False) -> Generator[int]:
    """A lock that cannot go stale. A git that is handed the descriptor holds it even if its host dies."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)


def shown(path: bytes) -> str:
    """A path as text that JSON can carry."""
    return path.decode(errors="backslashreplace")


def parents(path: bytes) -> Generator[bytes]:
    """The directories above a relative path, innermost first."""
    while path := path.rpartition(b"/")[0]:
        yield path


def folders_above(paths: Iterable[bytes]) -> set[bytes]:
    return {folder for path in paths for folder in parents(path)}


def matching(paths: Collection[bytes], globs: Sequence[str]) -> list[bytes]:
    """Those of the paths that a node's `protect` covers."""
    if not paths:
        return []
    try:
        matches = GitIgnoreSpec.from_lines(globs).match_file
    except ValueError, re.error:
        # The engine reports a glob that is not valid, but only after the node has run.
        return list(paths)
    return [path for path in paths if matches(os.fsdecode(path))]


@contextmanager
def faults(doing: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({shown(os.fsencode(error.filename))})" if isinstance(error.filename, str | bytes) else ""
        raise GraphXError(
            "workspace_error", f"cannot {doing}: {error.strerror or error}{where}", "fix that and try again"
        ) from error
    except RecursionError:
        raise GraphXError(
            "workspace_error", f"cannot {doing}: directories nest too deeply", "add them to workspace.ignore"
        ) from None
