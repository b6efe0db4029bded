"""Reading attempts' logs, and masking secrets in them."""

import codecs
import glob
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import chain, count, pairwise, takewhile

import msgspec

from graphx.adapters.host.durable import write_durably
from graphx.protocol.masks import Mask, MaskedStream
from graphx.protocol.tasks import Job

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
        return max((os.lstat(path).st_mtime_ns for path in glob.glob(f"{glob.escape(files)}.*")), default=0)

    def holds(self, files: str, mask: Mask) -> bool:
        return any(_holds(path, mask) for path in _written(files))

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

    def keep_ending(self, job: Job, sealed: bytes) -> None:
        write_durably(os.fsencode(_ending(job)), sealed)

    def kept_ending(self, job: Job) -> bytes | None:
        try:
            with open(_ending(job), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def masking_output(self, mask: Mask) -> AbstractContextManager[None]:
        from graphx.adapters.host.output import masking

        return masking(mask)


def _ending(job: Job) -> str:
    return f"{job.files}.{job.turn}.ending"


def _written(files: str) -> Iterator[str]:
    """The log, and what turns have left for a later host: a command's stdout or an ACP agent's answer."""
    turns = takewhile(lambda turn: os.path.lexists(f"{files}.{turn}.claim"), count(1))
    results = (f"{files}.{turn}.{kind}" for turn in turns for kind in ("value", "result"))
    return filter(os.path.exists, (f"{files}.log", *results))


def _chunks(path: str) -> Iterator[str]:
    """Decoded as the environment is, so that any bytes come back as they were."""
    with open(path, encoding=sys.getfilesystemencoding(), errors="surrogateescape", newline="") as file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _holds(path: str, mask: Mask) -> bool:
    pairs = pairwise(chain([""], _chunks(path)))
    return any(mask.find(before[mask.settled(before) :] + chunk) for before, chunk in pairs)
