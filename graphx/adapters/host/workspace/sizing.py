"""Finding the large files that the next snapshot would have to read, without reading any."""

import os
from contextlib import suppress

from graphx.adapters.host.workspace.disk import ABSENT
from graphx.adapters.host.workspace.scan import Folder, Listing, Scan, Sink
from graphx.adapters.host.workspace.stamps import split_names
from graphx.adapters.host.workspace.trees import Entry
from graphx.protocol.limits import LARGE_FILE_BYTES


class _NoSink(Sink):
    def add(self, data: bytes, kind: bytes = b"") -> bytes:
        return b""

    def add_file(self, descriptor: int, size: int) -> bytes:
        return b""


class Sizing(Scan):
    """It passes over the directories that have gained no file since the known scan, so it is quick."""

    def __init__(self) -> None:
        super().__init__(_NoSink())
        self.large: dict[bytes, int] = {}

    def _files(
        self, folder: int, prefix: bytes, listing: Listing, known: Folder
    ) -> tuple[bytes, dict[bytes, Entry] | None]:
        for name in () if listing is known.listing else split_names(listing.files):
            with suppress(*ABSENT):
                if (size := os.lstat(name, dir_fd=folder).st_size) > LARGE_FILE_BYTES:
                    self.large[prefix + name] = size
        return known.stamps, {}
