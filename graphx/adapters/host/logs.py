"""An attempt's files as the application uses them: its log, its turns' jobs, and masking secrets in them."""

import codecs
import glob
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import chain, pairwise

import msgspec

from graphx.adapters.host.durable import sync, write_durably
from graphx.adapters.host.turns import TurnFolder, append, result_files, turn_as_left
from graphx.protocol.masks import Mask, MaskedStream
from graphx.protocol.tasks import Job
lazy from graphx.adapters.host.output import masking

_CHUNK = 1 << 20


class FileLogs:
    def read(self, files: str, offset: int, limit: int) -> tuple[str, int]:
        try:
            with open(f"{files}.log", "rb") as log:
                start = log.seek(max(0, log.seek(0, os.SEEK_END) + offset) if offset < 0 else offset)
                data = log.read(limit)
        except FileNotFoundError:
            return "", max(offset, 0)
        # A page that ends inside a character leaves it to the next one.
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = decoder.decode(data, final=len(data) < limit)
        return text, start + len(data) - len(decoder.getstate()[0])

    def last_written(self, files: str) -> int:
        paths = chain.from_iterable(glob.glob(glob.escape(files) + pattern) for pattern in (".*", ".*/*"))
        return max(map(_written_at, paths), default=0)

    def last_heard(self, files: str) -> float:
        return _written_at(f"{files}.log") / 1e9

    def warn(self, files: str, text: str) -> None:
        line, path = f"graphx: warning: {text}\n", f"{files}.log"
        with suppress(OSError):
            append(path, line.encode(errors="replace"))
            # A detached host's stderr is its log.
            if os.path.samestat(os.stat(path), os.fstat(2)):
                return
        sys.stderr.write(line)

    def holds(self, files: str, mask: Mask) -> bool:
        # To the end, as the mask may learn an earlier value from any part.
        return sum(_count(path, mask) for path in _written(files)) > 0

    def scrub(self, files: str, mask: Mask) -> None:
        for path in _written(files):
            stream = MaskedStream(mask)
            with open(f"{path}.masked", "wb") as masked:
                masked.writelines(os.fsencode(stream.feed(chunk)) for chunk in _chunks(path))
                masked.write(os.fsencode(stream.end()))
            os.replace(f"{path}.masked", path)

    def discard(self, files: str, notice: str) -> None:
        for path in _written(files):
            write_durably(os.fsencode(path), notice.encode() if path.endswith(".log") else b"")

    def exposure(self, files: str) -> frozenset[tuple[str, str]]:
        try:
            with open(f"{files}.exposure", "rb") as file:
                return msgspec.json.decode(file.read(), type=frozenset[tuple[str, str]])
        except FileNotFoundError:
            return frozenset()

    def set_exposure(self, files: str, used: frozenset[tuple[str, str]]) -> None:
        path = f"{files}.exposure"
        if used:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            write_durably(os.fsencode(path), msgspec.json.encode(used))
        else:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def keep_history(self, folder: str, history: bytes) -> None:
        _keep(f"{folder}/secrets.history", history)

    def kept_history(self, folder: str) -> bytes | None:
        return _kept(f"{folder}/secrets.history")

    def keep_undos(self, folder: str, journal: bytes) -> None:
        _keep(f"{folder}/undos", journal)

    def kept_undos(self, folder: str) -> bytes | None:
        return _kept(f"{folder}/undos")

    def check_version(self, files: str, turn: int) -> None:
        TurnFolder(files, turn).check_version()

    def keep_job(self, job: Job, sealed: bytes) -> None:
        folder = TurnFolder(job.files, job.turn)
        folder.make()
        append(folder.file("job"), sealed, os.O_TRUNC)

    def kept_job(self, files: str, turn: int) -> bytes | None:
        return TurnFolder(files, turn).read("job")

    def keep_ending(self, job: Job, sealed: bytes) -> None:
        write_durably(os.fsencode(turn_as_left(job.files, job.turn).file("ending")), sealed)
        # The folder itself may not be on the disk yet.
        sync(os.fsencode(os.path.dirname(job.files)), device=True)

    def kept_ending(self, job: Job) -> bytes | None:
        return turn_as_left(job.files, job.turn).read("ending")

    def masking_output(self, mask: Mask) -> AbstractContextManager[None]:
        return masking(mask)


def _keep(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    write_durably(os.fsencode(path), data)


def _kept(path: str) -> bytes | None:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()


def _written_at(path: str) -> int:
    """A running turn may remove a file at any moment."""
    try:
        return os.lstat(path).st_mtime_ns
    except FileNotFoundError:
        return 0


def _written(files: str) -> Iterator[str]:
    """The files that may hold a secret's true text."""
    return filter(os.path.exists, (f"{files}.log", *result_files(files)))


def _chunks(path: str) -> Iterator[str]:
    """Decoded as the environment is, so that any bytes come back as they were."""
    with open(path, encoding=sys.getfilesystemencoding(), errors="surrogateescape", newline="") as file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _count(path: str, mask: Mask) -> int:
    pairs = pairwise(chain([""], _chunks(path)))
    return sum(len(mask.find(before[mask.settled(before) :] + chunk)) for before, chunk in pairs)
