"""A store on a network file system belongs to one machine.

SQLite's log is coordinated through shared memory, so a second machine would corrupt it. That machine would also
take the first one's live hosts and agents for dead.
"""

import os
import re
from contextlib import suppress
from shlex import quote

lazy import psutil

from graphx.protocol.errors import StoreError

_NETWORK = re.compile(r"nfs4?|cifs|smb.*|afpfs|webdav|afs|lustre|gpfs|beegfs|(fuse\.)?(sshfs|ceph.*|glusterfs)")


def network_kind(path: str) -> str | None:
    """The type of the file system that holds `path`, if it is a network's."""
    kinds = {mount.mountpoint.rstrip("/") + "/": mount.fstype for mount in psutil.disk_partitions(all=True)}
    nearest = max((point for point in kinds if f"{path}/".startswith(point)), key=len, default="")
    return kinds[nearest] if nearest and _NETWORK.fullmatch(kinds[nearest]) else None


def claim_for_this_machine(store: str) -> None:
    """Raise if the store is another machine's. The mounts are read only when the machine's name is new."""
    file, here = f"{store}.machine", os.uname().nodename
    # Where no file can be made, opening the store says so better.
    with suppress(OSError):
        owner = _claim(file, here)
        if owner == here:
            return
        if kind := network_kind(store):
            raise StoreError(
                "store_shared",
                f"{store} is on a network file system ({kind}) and belongs to the machine {owner}; "
                "a second machine would corrupt it",
                f"set GRAPHX_HOME to a folder on a local disk; or, if no GraphX runs there, `rm {quote(file)}`",
            )
        # This machine has a new name, or the folder was brought here.
        os.unlink(file)
        _claim(file, here)


def _claim(file: str, name: str) -> str:
    """Give the name of the machine that came first."""
    if not os.path.exists(file):
        # Whole or not at all, for another process that is just starting.
        draft = f"{file}.{os.urandom(4).hex()}"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as claim:
            claim.write(os.fsencode(name))
        os.replace(draft, file)
    with open(file, "rb") as claim:
        return os.fsdecode(claim.read())
