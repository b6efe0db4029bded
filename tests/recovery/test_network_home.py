"""A home on a network file system. Only the table of mounts and the machine's name are simulated."""

import os
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from graphx.adapters.store.store import SqliteStore
from graphx.interfaces.cli import checkup
from graphx.protocol.errors import StoreError


@pytest.fixture
def open_on(product, monkeypatch):
    def open_store(machine, kind):
        mounts = {"/": "nfs", str(product.folder): kind, str(product.home)[:-1]: "nfs"}
        table = [SimpleNamespace(mountpoint=point, fstype=fstype) for point, fstype in mounts.items()]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
        monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(nodename=machine))
        with closing(SqliteStore(str(product.home))) as store:
            return store.problems()

    return open_store


@pytest.mark.parametrize("kind", ["nfs4", "smbfs", "fuse.sshfs"])
def test_a_store_on_a_network_is_refused_to_a_second_machine_until_it_is_handed_over(product, open_on, kind):
    assert open_on("first", "ext4") == open_on("first", kind) == []
    assert any(kind in finding.message and finding.fix for finding in checkup._store(str(product.home)))

    with pytest.raises(StoreError, match=r"belongs to the machine first.*GRAPHX_HOME") as refusal:
        open_on("second", kind)

    assert refusal.value.code == "store_shared"
    (product.home / "graphx.db.machine").unlink()
    assert open_on("second", kind) == []


def test_a_local_store_opens_after_its_machine_is_renamed(open_on):
    assert open_on("first", "apfs") == open_on("second", "apfs") == []
