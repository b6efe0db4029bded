"""Reading a file and all that is packed inside it, a piece at a time.

An archive is known by its content, not by its name. One that is damaged is read as far as it goes.
"""

import bz2
import errno
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Buffer, Callable, Generator, Iterator
from contextlib import contextmanager
from itertools import chain
from tempfile import SpooledTemporaryFile

from graphx.protocol.limits import ARCHIVE_DEPTH, MB, UNPACKED_BYTES, UNPACKED_RATIO, ZIP_INDEX_BYTES

type Pieces = Iterator[bytes]

PIECE_BYTES = 256 * 1024
# A zip that can be run has a script before it.
_HEAD_BYTES = 64 * 1024
# Opening a member takes about as long as searching this much.
_MEMBER_BYTES = 4096
_COMPRESSED: dict[bytes, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\0": lzma.LZMAFile,
}
# zipfile raises RuntimeError for a member that is encrypted, or packed by a method that it lacks.
_DAMAGE = (EOFError, ValueError, OverflowError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class TooLargeError(Exception):
    """Says which limit an archive is past."""


class Unpacker:
    """For one push, whose files share one allowance. A large zip is copied to a nameless file in `folder`."""

    def __init__(self, folder: str | None, watch: Callable[[Pieces], Pieces]) -> None:
        """Each file's bytes, and each member's, pass through `watch`."""
        self._folder, self._watch, self._room = folder, watch, UNPACKED_BYTES

    def read(self, pieces: Pieces, size: int) -> None:
        self._room += UNPACKED_RATIO * size
        self._open(self._watch(pieces), 0)

    def _open(self, pieces: Pieces, depth: int) -> None:
        if depth > ARCHIVE_DEPTH:
            raise TooLargeError(f"has archives nested more than {ARCHIVE_DEPTH} deep")
        head = b""
        while len(head) < _HEAD_BYTES and (piece := next(pieces, None)) is not None:
            head += piece
        for member in self._members(head, chain([head], pieces)):
            self._spend(_MEMBER_BYTES)
            self._open(member, depth + 1)
        for _ in pieces:
            pass

    def _members(self, head: bytes, whole: Pieces) -> Iterator[Pieces]:
        if _tar_size(head[: tarfile.BLOCKSIZE]) is not None:
            # They are not compressed, so they have been watched as a part of it.
            yield from _tar_members(io.BufferedReader(_Joined(whole)))
        elif opener := next((each for magic, each in _COMPRESSED.items() if head.startswith(magic)), None):
            with opener(io.BufferedReader(_Joined(whole))) as file:
                yield self._watch(self._unpacked(file, PIECE_BYTES))
        elif b"PK\3\4" in head:
            with _Copy(MB, dir=self._folder) as copy:
                for piece in whole:
                    copy.write(piece)
                yield from self._zip_members(copy)

    def _zip_members(self, copy: _Copy) -> Iterator[Pieces]:
        with _until_damage(), zipfile.ZipFile(copy) as archive:
            for member in archive.infolist():
                # A wrong checksum would hide the last piece.
                del member.CRC
                if member.compress_type == zipfile.ZIP_BZIP2:
                    # zipfile would unpack it without a bound. As it is stored, it is a bzip2 file.
                    member.compress_type, member.file_size = zipfile.ZIP_STORED, member.compress_size
                with _until_damage(), archive.open(member) as file:
                    assert isinstance(file, io.BufferedIOBase)
                    # For LZMA, the size bounds what is read and not what that becomes.
                    size = 4096 if member.compress_type == zipfile.ZIP_LZMA else PIECE_BYTES
                    yield self._watch(self._unpacked(file, size))

    def _unpacked(self, file: io.BufferedIOBase, size: int) -> Pieces:
        with _until_damage():
            while piece := file.read1(size):
                self._spend(len(piece))
                yield piece

    def _spend(self, size: int) -> None:
        if size > self._room:
            limit = f"{UNPACKED_BYTES // MB:,} MB plus {UNPACKED_RATIO} times the size of the files"
            raise TooLargeError(f"takes what the push unpacks to past {limit}")
        self._room -= size


def pieces_of(read: Callable[[int], bytes], size: int) -> Pieces:
    while size > 0 and (piece := read(min(size, PIECE_BYTES))):
        size -= len(piece)
        yield piece


def _tar_members(file: io.BufferedReader) -> Iterator[Pieces]:
    """tarfile would keep every header in memory, read a long name of any size, and fill in sparse files."""
    while block := file.read(tarfile.BLOCKSIZE):
        if size := _tar_size(block):
            yield pieces_of(file.read, size)
            file.read(-size % tarfile.BLOCKSIZE)


def _tar_size(block: bytes) -> int | None:
    """Of what follows, if this is a header."""
    try:
        return tarfile.TarInfo.frombuf(block, "latin-1", "strict").size
    except tarfile.HeaderError:
        return None


@contextmanager
def _until_damage() -> Generator[None]:
    try:
        yield
    except _DAMAGE:
        pass
    except OSError as error:
        # gzip and bz2 give no number, and a wrong offset makes a seek invalid. The others are the disk's.
        if error.errno not in (None, errno.EINVAL):
            raise


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        target, rest = memoryview(buffer), self._rest or memoryview(next(self._pieces, b""))
        size = min(len(target), len(rest))
        target[:size], self._rest = rest[:size], rest[size:]
        return size


class _Copy(SpooledTemporaryFile[bytes]):
    def read(self, size: int = -1, /) -> bytes:
        """zipfile reads its whole index at once."""
        if size > ZIP_INDEX_BYTES:
            raise TooLargeError(f"has a zip whose index is over {ZIP_INDEX_BYTES // MB} MB")
        return super().read(size)
