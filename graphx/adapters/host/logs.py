"""Reading attempts' logs, and masking secrets in them."""

import codecs
import os
from collections.abc import Iterable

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
        values, path = [os.fsencode(value) for value in secrets], f"{files}.log"
        if not os.path.exists(path):
            return
        overlap, pending = max(map(len, values)), b""
        with open(path, "rb") as log, open(f"{path}.masked", "wb") as masked:
            while chunk := log.read(_CHUNK):
                pending += chunk
                for value in values:
                    pending = pending.replace(value, mask.encode())
                masked.write(pending[:-overlap])
                pending = pending[-overlap:]
            masked.write(pending)
        os.replace(f"{path}.masked", path)
