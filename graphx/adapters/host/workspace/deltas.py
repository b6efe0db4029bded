"""Storing a large file's new version as its difference from the earlier ones.

A pack must hold the base of each of its deltas. So the versions of a file share one pack, which is made anew
for each, and the file `deltas/<newest version>` names that pack and all that is in it. Those files are only
hints: an object is deleted here only once a pack on disk has it.
"""

import os
from contextlib import suppress
from glob import escape, glob

from graphx.adapters.host.durable import sync, write_durably
from graphx.adapters.host.workspace.disk import read_if_present
from graphx.adapters.host.workspace.git import Git
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import MB

# The sizes of file that it is for. Git needs both versions in memory.
DELTA_BYTES = range(MB, 256 * MB)
# Git's longest chain of deltas, by default.
_VERSIONS = 50
# A file that was rewritten whole is likely to be so again. Its hint then counts the versions to pass over.
_PASSED_OVER = 10


def pack_with_earlier(store: bytes, git: Git, new: bytes, old: bytes, size: int) -> None:
    """`new` is a loose object of that size. Wherever this fails or is cut short, it stays one."""
    packs = store + b"/objects/pack/pack-"
    hint, new_hint = (store + b"/deltas/" + each.hex().encode() for each in (old, new))
    earlier_pack, *versions = read_if_present(hint).split() or (b"", old.hex().encode())
    with suppress(OSError, GraphXError):
        os.makedirs(os.path.dirname(hint), exist_ok=True)
        if earlier_pack and not versions:
            left = int(earlier_pack) - 1
            return write_durably(new_hint, b"%d" % left) if left else None
        if earlier_pack and os.path.getsize(packs + earlier_pack + b".pack") > 2 * size:
            return write_durably(new_hint, b"%d" % _PASSED_OVER)
        # The old version would be copied for next to nothing if the two differ much in size.
        if len(versions) >= _VERSIONS or not size / 2 < int(git("cat-file", "-s", old.hex())) < 2 * size:
            return None
        versions.append(new.hex().encode())
        options = ("--quiet", "--compression=1", f"--window={_VERSIONS}", "--threads=1")
        name = git("pack-objects", *options, packs[:-1], stdin=b"\n".join([*versions, b""])).strip()
        for suffix in (b".pack", b".idx"):
            sync(packs + name + suffix)
        sync(os.path.dirname(packs), device=True)
        write_durably(new_hint, b" ".join([name, *versions]))
        # Git finds a pack by its index, so that goes first.
        replaced = sorted(glob(escape(packs + earlier_pack) + b".*")) if earlier_pack not in (b"", name) else []
        loose = (b"%s/objects/%s/%s" % (store, each[:2], each[2:]) for each in versions[-2:])
        for path in (hint, *replaced, *loose):
            with suppress(FileNotFoundError):
                os.unlink(path)
