"""The search for secrets reads all of each new file, whatever it is packed in."""

import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import tracemalloc
import zipfile

import pytest

from graphx.adapters.host.publishing.archives import PIECE_BYTES
from graphx.adapters.host.publishing.leaks import find_leak
from graphx.adapters.host.workspace.repository import repository_at
from graphx.protocol.limits import ARCHIVE_DEPTH, MB
from tests.support.repository import git

SECRET = "hunter2.пароль-hunter2"
TEXT = f"{'filler ' * 50}key={SECRET}\n".encode()
NOISE = random.Random(1).randbytes(PIECE_BYTES + 1000)


def zipped(*members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for number, data in enumerate(members):
            archive.writestr(str(number), data)
    return file.getvalue()


def tarred(*members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for data in members:
            (member := tarfile.TarInfo("long" * 50)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def added(local, files):
    for name, data in files.items():
        (local.repository / name).write_bytes(data)
    git(local.repository, "add", ".")
    git(local.repository, "commit", "--quiet", "--message=Add")
    return git(local.repository, "rev-parse", "HEAD").strip()


def leak_in(local, files):
    base = git(local.repository, "rev-parse", "HEAD").strip()
    return find_leak(repository_at(os.fsencode(local.repository)), {"KEY": SECRET}, added(local, files), [base])


PACKINGS = {
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "utf-16-be in a zip": lambda data: zipped(data.decode().encode("utf-16-be")),
    "across two pieces": lambda data: NOISE[: PIECE_BYTES - len(data) + 10] + data,
    "nested": lambda data: lzma.compress(tarred(b"a", zipped(NOISE, bz2.compress(gzip.compress(data))))),
    "bzip2 and lzma in a zip": lambda data: zipped(
        zipped(data, method=zipfile.ZIP_LZMA), method=zipfile.ZIP_BZIP2
    ),
    "zip behind a script": lambda data: b"#!/usr/bin/env python3\n" + zipped(data),
    "second gzip member": lambda data: gzip.compress(b"a") + gzip.compress(data),
    "cut short": lambda data: gzip.compress(data + NOISE)[:5000],
    "after a damaged member": lambda data: zipped(b"\x1f\x8bno", b"BZhno", b"PK\3\4", zipped(data)[:-9], data),
    "only looks packed": lambda data: b"\x1f\x8b" + NOISE + data,
}


@pytest.mark.parametrize("how", PACKINGS)
def test_a_packed_file_is_refused_only_if_it_holds_the_secret(local, how):
    found = leak_in(local, {"clean": PACKINGS[how](TEXT.replace(b"2", b"3")), "dirty": PACKINGS[how](TEXT)})
    assert found.startswith("dirty in the commit") and found.endswith("holds the value of KEY")


def test_a_published_archive_that_has_the_value_can_be_changed_and_copied(local):
    added(local, {"a.zip": (old := zipped(TEXT))})
    assert leak_in(local, {"a.zip": zipped(TEXT, b"more"), "copy.zip": old}) is None


def test_a_secret_in_a_files_name_is_refused_and_not_repeated(local):
    assert leak_in(local, {f"{SECRET}.txt": b""}).startswith("***.txt in the commit")


def test_a_file_that_only_a_merge_has_is_searched(local):
    base, side = added(local, {"a": b"a"}), added(local, {"b": b"b"})
    tree = added(local, {"c": gzip.compress(TEXT)}) + "^{tree}"
    merge = git(local.repository, "commit-tree", "-p", base, "-p", side, "-m", "Merge", tree).strip()
    assert find_leak(repository_at(os.fsencode(local.repository)), {"KEY": SECRET}, merge, [base])[:2] == "c "


def test_archives_that_nest_too_deeply_are_refused(local):
    data = b"a"
    for _ in range(ARCHIVE_DEPTH):
        data = gzip.compress(data)
    found = leak_in(local, {"deep": data, "deeper": gzip.compress(data)})
    assert found.startswith("deeper ") and "nested more than 16 deep" in found


@pytest.mark.slow
def test_an_archive_bomb_is_refused_in_bounded_memory(local):
    bomb = gzip.compress(gzip.compress(b"a..." * 4 * MB) * 10_000)
    tracemalloc.start()
    try:
        found, peak = leak_in(local, {"bomb": bomb}), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "cannot be searched for secrets" in found and "1,024 MB" in found and peak < 16 * MB
