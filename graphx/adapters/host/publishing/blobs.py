"""The contents of a repository's objects, and of the files in Git LFS that they point to, a piece at a time."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO

from graphx.adapters.host.publishing.archives import Pieces, pieces_of
from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.repository import Repository
from graphx.protocol.errors import GraphXError

# By Git LFS's specification.
_POINTER_BYTES = 1024
_POINTER = re.compile(rb"\s*version \S+\s.*?^oid sha256:([0-9a-f]{64})\s", re.DOTALL | re.MULTILINE)


class Blobs:
    """Read one to its end before asking for the next."""

    def __init__(self, repository: Repository, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._repository, self._requests, self._answers = repository, requests, answers

    @classmethod
    @contextmanager
    def of(cls, repository: Repository) -> Generator[Blobs]:
        with repository.git.start("cat-file", "--batch=%(objectsize)") as process:
            assert process.stdin and process.stdout
            yield cls(repository, process.stdin, process.stdout)

    def stored(self, name: bytes) -> tuple[Pieces, int]:
        self._requests.write(name + b"\n")
        self._requests.flush()
        if not (size := self._answers.readline().strip()).isdigit():
            raise self._unreadable(name)
        return self._pieces(name, int(size)), int(size)

    def contents(self, name: bytes) -> Iterator[tuple[Pieces, int]]:
        """The blob, and then the file in Git LFS, if it is here. One that is not cannot be uploaded."""
        pieces, size = self.stored(name)
        if size > _POINTER_BYTES:
            yield pieces, size
            return
        yield iter([whole := b"".join(pieces)]), size
        if pointer := _POINTER.match(whole):
            oid = pointer[1]
            paths = (b"/".join((each, b"objects", oid[:2], oid[2:4], oid)) for each in self._lfs_stores)
            if path := next(filter(os.path.isfile, paths), None):
                with open(path, "rb") as file:
                    yield pieces_of(file.read, size := os.path.getsize(path)), size

    def _pieces(self, name: bytes, size: int) -> Pieces:
        yield from pieces_of(self._answers.read, size)
        if self._answers.read(1) != b"\n":
            raise self._unreadable(name)

    @cached_property
    def _lfs_stores(self) -> list[bytes]:
        """Git LFS also looks beside the objects that a repository borrows."""
        git, common = self._repository.git, self._repository.common
        chosen = git("config", "--type=path", "lfs.storage", allow=[1]).rstrip(b"\n")
        counts = git("-c", "core.quotePath=false", "count-objects", "-v")
        borrowed = (each + b"/../lfs" for each in re.findall(rb"(?m)^alternate: (.*)", counts))
        return [os.path.join(common, chosen or b"lfs"), common + b"/lfs", *borrowed]

    def _unreadable(self, name: bytes) -> GraphXError:
        cause = f"git cannot read the object {shown(name)} in {shown(self._repository.root)}"
        return GraphXError("git_failed", cause, "see what `git fsck` says")
