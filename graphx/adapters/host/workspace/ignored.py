"""The files that no revision has because they are ignored, caches aside: which exist, and who wrote them.

A scan stops at an ignored path, and this goes on from there. Before an attempt each file's stamp is noted
beside the attempt's logs, and afterwards the stamps are compared. For a worktree the results add up to a
record, kept in the store, of what its nodes wrote.
"""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from hashlib import file_digest
from typing import NamedTuple

from msgspec import msgpack

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.disk import ABSENT, key_of, parents, read_if_present
from graphx.adapters.host.workspace.rules import CACHES, NEVER, Rules
from graphx.adapters.host.workspace.stamps import UNSURE, stamp, stamped
from graphx.adapters.host.workspace.store import Objects
from graphx.protocol.workspace import Place

type IgnoredFiles = dict[bytes, os.stat_result]
# Each file's stamp, and a hash of its content if it could change again and keep that stamp.
type _Note = dict[bytes, tuple[int, bytes]]

_GIT = b".git"
# Marks a Python environment, which like `.venv` is a cache whatever its name.
_ENVIRONMENT = b"pyvenv.cfg"
# Cargo and others mark a folder that can be made again with this file: https://bford.info/cachedir/
_CACHE_TAG = b"/CACHEDIR.TAG"


def ignored_files(rules: Rules, left_out: Iterable[bytes], named: Collection[bytes] = ()) -> IgnoredFiles:
    """The files and links at or below the paths that a scan left out, and folders that cannot be read.

    Caches and `.git` are passed over, unless they are `named`.
    """
    return files_below(rules.root, rules.private, left_out, named)


def files_below(
    root: bytes, private: Collection[bytes], left_out: Iterable[bytes], named: Collection[bytes] = ()
) -> IgnoredFiles:
    found: IgnoredFiles = {}
    passed_over = CACHES.union(NEVER).difference(named)
    pending = [path for path in left_out if passed_over.isdisjoint(path.split(b"/"))]
    while pending:
        path = pending.pop()
        with suppress(*ABSENT, PermissionError):
            status = os.lstat(root + b"/" + path)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                found[path] = status
            elif stat.S_ISDIR(status.st_mode) and path not in private:
                found[path] = status
                names = os.listdir(root + b"/" + path)
                del found[path]
                if _ENVIRONMENT not in names or path.rpartition(b"/")[2] in named:
                    pending += (path + b"/" + name for name in names if name not in passed_over)
    return found


def clone_histories(rules: Rules, ignored: Iterable[bytes]) -> IgnoredFiles:
    """The files in the `.git` of each clone among the ignored files, where unpushed commits lie."""
    found = ignored_files(rules, (path for path in ignored if _GIT not in path.split(b"/")), [_GIT])
    return {path: status for path, status in found.items() if _GIT in path.split(b"/")}


def names_in_globs(globs: Iterable[str]) -> set[bytes]:
    names = {name for glob in globs if not glob.startswith("!") for name in os.fsencode(glob).split(b"/")}
    return names.difference(NEVER)


def outside_tagged_caches(ignored: IgnoredFiles) -> IgnoredFiles:
    tagged = {path.removesuffix(_CACHE_TAG) for path in ignored if path.endswith(_CACHE_TAG)}
    return {path: status for path, status in ignored.items() if tagged.isdisjoint(parents(path))}


class Watch:
    """The ignored files of one attempt, whose own files begin with `files`. No note means there were none."""

    def __init__(self, place: Place, files: str) -> None:
        self._root = os.fsencode(place.root) + b"/"
        self._note = os.fsencode(files) + b".ignored"

    def has_begun(self) -> bool:
        return os.path.exists(self._note)

    def begin(self, present: IgnoredFiles, since: int) -> None:
        """`since` is a time before the files were listed."""
        note: _Note = {}
        for path, status in present.items():
            is_recent = stamp(status, since) == UNSURE
            note[path] = (hash(stamped(status)), self._digest(path) if is_recent else b"")
        if note:
            self._write(note)

    def end(self) -> None:
        with suppress(OSError):
            os.unlink(self._note)

    def changes(self, present: IgnoredFiles) -> list[bytes]:
        saved = read_if_present(self._note)
        note = msgpack.decode(saved, type=_Note) if saved else {}
        if present and not saved:
            # Otherwise the next turn would take these files for what the attempt began with.
            self._write(note)
        changed = (path for path, noted in note.items() if self._differs(path, present.get(path), *noted))
        return sorted([*changed, *present.keys() - note.keys()])

    def _differs(self, path: bytes, status: os.stat_result | None, noted: int, digest: bytes) -> bool:
        try:
            # A file that is no longer listed may only have stopped being ignored.
            status = status or os.lstat(self._root + path)
        except (*ABSENT, PermissionError):
            return True
        return hash(stamped(status)) != noted or (bool(digest) and digest != self._digest(path))

    def _digest(self, path: bytes) -> bytes:
        try:
            if os.path.islink(self._root + path):
                return os.readlink(self._root + path)
            with open(os.open(self._root + path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return file_digest(file, "sha1").digest()
        except OSError:
            return b""

    def _write(self, note: _Note) -> None:
        os.makedirs(os.path.dirname(self._note), 0o700, exist_ok=True)
        write_durably(self._note, msgpack.encode(note))


def record_of(objects: Objects, worktree: Place) -> bytes:
    return objects.store.folder + b"/checkouts/" + key_of(worktree.root) + b".written"


def hidden_record(objects: Objects, worktree: Place) -> bytes:
    """Lists what `copy` and the set-up put there."""
    return record_of(objects, worktree) + b".hidden"


def removal_note(worktree: Place) -> bytes:
    """Names the store's note of the ignored files that were saved when a worktree was removed."""
    return key_of(f"removed {worktree.root}")


class Writers(NamedTuple):
    """Whether any agent wrote an ignored file, and the paths of the other nodes that did."""

    agent: bool = False
    others: frozenset[str] = frozenset()


def written(objects: Objects, worktree: Place) -> dict[bytes, Writers]:
    """The ignored files that a worktree's nodes wrote. A file that is deleted is forgotten."""
    saved = read_if_present(record_of(objects, worktree))
    return msgpack.decode(saved, type=dict[bytes, Writers]) if saved else {}


def written_by_agents(objects: Objects, place: Place) -> dict[bytes, Writers]:
    """The ignored files now in a worktree that an agent wrote. A later `chmod` or formatter changes nothing."""
    root, record = os.fsencode(place.root) + b"/", sorted(written(objects, place).items())
    return {path: writers for path, writers in record if writers.agent and os.path.lexists(root + path)}


def record_writes(
    objects: Objects,
    worktree: Place,
    present: Collection[bytes],
    changed: Iterable[bytes],
    node: str,
    by_agent: bool,
) -> None:
    earlier = written(objects, worktree)
    record = dict(earlier)
    for path in changed:
        agent, others = earlier.get(path, Writers())
        record[path] = Writers(True, others) if by_agent else Writers(agent, others | {node})
    record = {path: writers for path, writers in record.items() if path in present}
    if record != earlier:
        write_durably(record_of(objects, worktree), msgpack.encode(record))
