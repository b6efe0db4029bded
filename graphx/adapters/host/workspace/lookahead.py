"""A second process that stats the far end of a large workspace while the scan starts at the near end.

Threads would not help: they spend longer passing Python's lock than in `stat`.
"""

import marshal
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cache

from graphx.adapters.host.workspace import stamps

# Below this many files, starting the process costs more than it saves.
MANY_FILES = 15_000
_SHARE = 0.48
_STAMP_BYTES = 8

type Known = tuple[bytes, bytes, bytes]
type Confirms = Callable[[bytes], bool]


@contextmanager
def lookahead(root: bytes, folders: list[Known]) -> Generator[Confirms]:
    """`folders` has each one's prefix, names and stamps, in the order of the scan.

    Gives a function that says whether the files at a prefix were found unchanged.
    """
    left = sum(len(each[2]) for each in folders) // _STAMP_BYTES
    if left < MANY_FILES or (os.cpu_count() or 1) < 2 or not sys.executable:
        yield lambda _: False
        return
    left *= _SHARE
    share: list[Known] = []
    for folder in reversed(folders):
        left -= len(folder[2]) // _STAMP_BYTES
        if left < 0:
            break
        share.append(folder)
    places = {folder[0]: place for place, folder in enumerate(share)}
    with tempfile.TemporaryFile() as request:
        request.write(marshal.dumps([(root + b"/" + prefix, *rest) for prefix, *rest in share]))
        request.seek(0)
        command = [sys.executable, "-I", "-S", stamps.__file__]
        with subprocess.Popen(
            command, stdin=request, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as child:
            answers = cache(lambda: child.communicate()[0].ljust(len(share), b"\0"))
            yield lambda prefix: prefix in places and bool(answers()[places[prefix]])
