"""Reading attempts' logs, and masking secrets in them."""

import codecs
import os
from collections.abc import Iterable
from itertools import count, takewhile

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

    def scrub(self, files: str, secrets: Iterable[str], mask: str) -> None:
        """The log, and what turns have left for a later host: a command's stdout or an ACP agent's answer."""
        values = [os.fsencode(value) for value in secrets]
        turns = takewhile(lambda turn: os.path.lexists(f"{files}.{turn}.claim"), count(1))
        results = (f"{files}.{turn}.{kind}" for turn in turns for kind in ("value", "result"))
        for path in (f"{files}.log", *results):
            if os.path.exists(path):
                _replace(path, values, mask.encode())


def _replace(path: str, values: list[bytes], mask: bytes) -> None:
    overlap, pending = max(map(len, values)), b""
    with open(path, "rb") as source, open(f"{path}.masked", "wb") as masked:
        while chunk := source.read(_CHUNK):
            pending += chunk
            for value in values:
                pending = pending.replace(value, mask)
            masked.write(pending[:-overlap])
            pending = pending[-overlap:]
        masked.write(pending)
    os.replace(f"{path}.masked", path)
