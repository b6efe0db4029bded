"""The private store of one workspace's snapshots.

It is a bare git object directory that borrows nothing from any repository. A snapshot is a tree whose
objects are all on disk, as the file `kept/<tree>` attests. That file's time is when it was last measured,
and its lines name blobs that list the paths which were ignored whenever it was.
A file in `notes/` names snapshots that no run records, such as the ignored files of a removed worktree.
Everyone who reads or writes holds the store's lock shared, and pruning holds it alone.
"""

import io
import os
import re
import struct
import tempfile
import zlib
from collections.abc import Generator, Iterable
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from hashlib import sha1
from typing import IO

from graphx.adapters.host.durable import sync
from graphx.adapters.host.workspace.disk import CHUNK, chunks, locked, read_if_present, shown
from graphx.adapters.host.workspace.git import WITHOUT_USER_CONFIG, Git, fields
from graphx.adapters.host.workspace.reader import ObjectReader
from graphx.protocol.errors import GraphXError
lazy from graphx.adapters.host.workspace.deltas import DELTA_BYTES, pack_with_earlier

BLOB, TREE = b"blob", b"tree"
_PACK_TYPES = {TREE: 2, BLOB: 3}
# Up to this many objects are written one by one. More go into a pack, which needs one sync but starts git.
_LOOSE_OBJECTS = 48
_HEX_DIGITS = 40
_SPOOL_MEMORY = 16 * CHUNK


def _header(kind: bytes, size: int) -> bytes:
    return b"%s %d\0" % (kind, size)


def oid_of(kind: bytes, data: bytes) -> bytes:
    return sha1(_header(kind, len(data)) + data).digest()


def names_in(marker: bytes) -> list[bytes]:
    """The objects that a marker or a note names. A line that a crash cut short is passed over."""
    return [line for line in read_if_present(marker).split() if len(line) == _HEX_DIGITS]


class SnapshotStore:
    def __init__(self, folder: bytes) -> None:
        self.folder = folder

    @contextmanager
    def open(self, *, shared: bool = True) -> Generator[Objects]:
        if not self.exists():
            self._create()
        with locked(self.folder + b"/lock", shared=shared) as lock, ExitStack() as cleanup:
            yield Objects(self, Git(self.folder, None, WITHOUT_USER_CONFIG, lock), cleanup)

    def exists(self) -> bool:
        return os.path.exists(self.folder + b"/HEAD")

    def noted(self, name: bytes) -> list[bytes]:
        """The snapshots of a note, if there is one."""
        return [bytes.fromhex(line.decode()) for line in names_in(self.folder + b"/notes/" + name)]

    def drop_note(self, name: bytes) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.folder + b"/notes/" + name)

    def _create(self) -> None:
        os.makedirs(os.path.dirname(self.folder), 0o700, exist_ok=True)
        os.makedirs(self.folder, 0o700, exist_ok=True)
        for name in (b"objects/pack", b"refs", b"kept", b"scans", b"checkouts", b"tmp"):
            os.makedirs(self.folder + b"/" + name, exist_ok=True)
        self.publish(self.folder + b"/HEAD", [b"ref: refs/heads/none\n"])
        for folder in (
            self.folder,
            os.path.dirname(self.folder),
            os.path.dirname(os.path.dirname(self.folder)),
        ):
            sync(folder)

    def publish(self, path: bytes, content: Iterable[bytes], *, durable: bool = True) -> None:
        """Write a file that others may be writing too, whole or not at all."""
        descriptor, temporary = tempfile.mkstemp(dir=self.folder + b"/tmp")
        try:
            with open(descriptor, "wb") as file:
                file.writelines(content)
                file.flush()
                if durable:
                    os.fsync(descriptor)
            os.replace(temporary, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise


class Objects:
    """An open store. New objects wait in a spool, where they can be read, until `keep` or the end."""

    def __init__(self, store: SnapshotStore, git: Git, cleanup: ExitStack) -> None:
        self.store = store
        self.git = git
        self._cleanup = cleanup
        self._new: dict[bytes, tuple[bytes, int, int]] = {}
        self._spooled = 0
        # For each new version of a large file, the version before it.
        self._earlier: dict[bytes, bytes] = {}
        self._reader = ObjectReader(git, cleanup)

    @cached_property
    def _spool(self) -> IO[bytes]:
        folder = os.fsdecode(self.store.folder + b"/tmp")
        return self._cleanup.enter_context(tempfile.SpooledTemporaryFile(_SPOOL_MEMORY, dir=folder))

    def scratch(self) -> bytes:
        """A private directory that lasts while the store is open."""
        return self._cleanup.enter_context(tempfile.TemporaryDirectory(dir=self.store.folder + b"/tmp"))

    def add(self, data: bytes, kind: bytes = BLOB) -> bytes:
        oid = oid_of(kind, data)
        if oid not in self._new:
            self._spool.seek(self._spooled)
            self._new[oid] = (kind, self._spooled, len(data))
            self._spooled += self._spool.write(data)
        return oid

    def add_file(self, descriptor: int, size: int) -> bytes:
        """Read a file once, so that what is hashed is what is stored even if it is being written."""
        file = io.FileIO(descriptor, closefd=False)
        if size <= CHUNK:
            return self.add(file.readall())
        self._spool.seek(self._spooled)
        size = sum(map(self._spool.write, chunks(file, size)))
        self._spool.seek(self._spooled)
        digest = sha1(_header(BLOB, size))
        for chunk in chunks(self._spool, size):
            digest.update(chunk)
        self._new[digest.digest()] = (BLOB, self._spooled, size)
        self._spooled += size
        return digest.digest()

    def replaces(self, new: bytes, old: bytes) -> None:
        if new != old and new in self._new and self._new[new][2] in DELTA_BYTES:
            self._earlier[new] = old

    def stream(self, oid: bytes) -> Generator[bytes]:
        """An object's content. Read it to the end before asking for another."""
        if oid in self._new:
            _, offset, size = self._new[oid]
            self._spool.seek(offset)
            return chunks(self._spool, size)
        return self._reader.stream(oid)

    def read_ahead(self, oids: Iterable[bytes]) -> None:
        """Say which objects will be streamed next, in order."""
        self._reader.expect([oid for oid in oids if oid not in self._new])

    def read(self, oid: bytes) -> bytes:
        return b"".join(self.stream(oid))

    def snapshot(self, tree: str) -> bytes:
        """The object id of a snapshot, given its name."""
        if not re.fullmatch("[0-9a-f]{40}", tree) or not self.has(bytes.fromhex(tree)):
            raise GraphXError(
                "snapshot_missing",
                f"snapshot {tree} is not in {shown(self.store.folder)}: it was pruned",
                "start a new run",
            )
        return bytes.fromhex(tree)

    def has(self, tree: bytes) -> bool:
        return os.path.exists(self._marker(tree))

    def ignored_beside(self, tree: bytes) -> set[bytes]:
        lists = (self.read(bytes.fromhex(name.decode())) for name in names_in(self._marker(tree)))
        return {path for each in lists for path in fields(each)}

    def note(self, name: bytes, trees: Iterable[bytes]) -> None:
        """Remember snapshots under a name. The note and all of them are kept for as long as the first is."""
        path = self.store.folder + b"/notes/" + name
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self.store.publish(path, (tree.hex().encode() + b"\n" for tree in trees))
        sync(os.path.dirname(path), device=True)

    def keep(self, tree: bytes, ignored: bytes = b"") -> None:
        """Make `tree` a snapshot that survives a power cut, and note the paths `ignored` beside it."""
        marker = self._marker(tree)
        name = oid_of(BLOB, ignored).hex().encode() if ignored else b""
        is_noted = not name or name in names_in(marker)
        if self.has(tree) and is_noted:
            os.utime(marker)
            return
        note = [] if is_noted else [self.add(ignored)]
        self._write(note if self.has(tree) else list(self._new))
        with open(marker, "ab") as file:
            file.write(b"" if is_noted else b"\n" + name)
        sync(marker)
        sync(self.store.folder + b"/kept", device=True)

    def _write(self, oids: list[bytes]) -> None:
        if len(oids) > _LOOSE_OBJECTS or self._spooled > CHUNK:
            asked = "".join(oid.hex() + "\n" for oid in oids).encode()
            replies = self.git("cat-file", "--batch-check", "--buffer", stdin=asked).splitlines()
            oids = [oid for oid, reply in zip(oids, replies, strict=True) if reply.endswith(b" missing")]
        objects = self.store.folder + b"/objects"
        versions = self._earlier.keys() & oids
        if len(oids) - len(versions) > _LOOSE_OBJECTS:
            self._write_pack([oid for oid in oids if oid not in versions])
            folders = {objects + b"/pack", *(self._write_loose(objects, oid) for oid in versions)}
        else:
            folders = {self._write_loose(objects, oid) for oid in oids}
        for folder in folders:
            sync(folder)
        sync(objects, device=True)
        for oid in versions:
            pack_with_earlier(self.store.folder, self.git, oid, self._earlier.pop(oid), self._new[oid][2])

    def _marker(self, tree: bytes) -> bytes:
        return self.store.folder + b"/kept/" + tree.hex().encode()

    def _deflated(self, oid: bytes, header: bytes = b"") -> Generator[bytes]:
        deflate = zlib.compressobj(1)
        yield deflate.compress(header)
        yield from map(deflate.compress, self.stream(oid))
        yield deflate.flush()

    def _write_loose(self, objects: bytes, oid: bytes) -> bytes:
        kind, _, size = self._new[oid]
        name = oid.hex().encode()
        folder = objects + b"/" + name[:2]
        if not os.path.exists(path := folder + b"/" + name[2:]):
            os.makedirs(folder, exist_ok=True)
            self.store.publish(path, self._deflated(oid, _header(kind, size)))
        return folder

    def _write_pack(self, oids: list[bytes]) -> None:
        with tempfile.TemporaryFile(dir=self.store.folder + b"/tmp") as pack:
            digest = sha1()
            for chunk in self._packed(oids):
                digest.update(chunk)
                pack.write(chunk)
            pack.write(digest.digest())
            pack.seek(0)
            self.git("index-pack", "--stdin", stdin=pack)

    def _packed(self, oids: list[bytes]) -> Generator[bytes]:
        """A pack without deltas, as gitformat-pack(5) lays it out."""
        yield struct.pack(">4sII", b"PACK", 2, len(oids))
        for oid in oids:
            kind, _, size = self._new[oid]
            header = bytearray([_PACK_TYPES[kind] << 4 | size & 0x0F])
            size >>= 4
            while size:
                header[-1] |= 0x80
                header.append(size & 0x7F)
                size >>= 7
            yield bytes(header)
            yield from self._deflated(oid)
