"""A block of free TCP ports for each worktree, so that the servers of two never meet.

A claim is a file that names a worktree and its first port. It counts for as long as that worktree exists.
"""

import os
import socket
import zlib
from errno import EACCES, EADDRINUSE

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.disk import key_of, locked, read_if_present
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import WORKTREE_PORTS

# Below the ports that Linux and macOS give to outgoing connections.
_BLOCKS = range(20_000, 32_000, WORKTREE_PORTS)


def first_port(claims: bytes, root: str) -> int:
    claim = claims + b"/" + key_of(root)
    if not (text := read_if_present(claim)):
        os.makedirs(claims, 0o700, exist_ok=True)
        with locked(claims + b".lock"):
            if not (text := read_if_present(claim)):
                write_durably(claim, text := b"%d %s" % (_free_block(claims, root), os.fsencode(root)))
    return int(text.partition(b" ")[0])


def _free_block(claims: bytes, root: str) -> int:
    taken: set[int] = set()
    for claim in list(os.scandir(claims)):
        port, _, holder = read_if_present(claim.path).partition(b" ")
        if os.path.isdir(holder):
            taken.add(int(port))
        else:
            os.unlink(claim.path)
    # Other users and other homes have claims of their own, so each search begins somewhere else.
    start = zlib.crc32(os.fsencode(root)) % len(_BLOCKS)
    for first in (*_BLOCKS[start:], *_BLOCKS[:start]):
        if first not in taken and all(map(_is_free, range(first, first + WORKTREE_PORTS))):
            return first
    cause = f"no {WORKTREE_PORTS} ports in a row are free for {root}"
    raise GraphXError("limit", cause, "remove old worktrees with `graphx gc`")


def _is_free(port: int) -> bool:
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.bind((address, port))
        except OSError as error:
            # Any other error says that there is no such network here.
            if error.errno in (EADDRINUSE, EACCES):
                return False
    return True
