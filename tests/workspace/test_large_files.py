"""A large file is named at the start, and its versions share what they have in common."""

import random

import pytest

from graphx.protocol.limits import LARGE_FILE_BYTES, MB
from tests.recovery.scenes import one_node


def stored(bench):
    return sum(each.stat().st_size for each in (bench.home / "snapshots").rglob("*") if each.is_file())


@pytest.mark.parametrize("prunes", [False, True])
def test_every_version_of_a_growing_file_comes_back_and_costs_only_its_growth(bench, prunes):
    rng, repo = random.Random(0), bench.repository()
    content, versions = rng.randbytes(2 * MB), {}
    for number in range(6):
        (repo / "log").write_bytes(content := content + rng.randbytes(1000))
        versions[bench.measure(repo)] = content
        if prunes and number == 2:
            first = next(iter(versions))
            del versions[first]
            bench.workspaces.prune(str(repo), [each.tree for each in versions], float("inf"))
    assert stored(bench) < (5 if prunes else 3) * MB
    for revision, content in versions.items():
        bench.restore(repo, revision)
        assert (repo / "log").read_bytes() == content


def test_the_pack_of_a_file_that_is_rewritten_whole_does_not_keep_growing(bench):
    rng, repo = random.Random(0), bench.repository()
    for _ in range(6):
        (repo / "weights").write_bytes(rng.randbytes(MB + 1))
        bench.measure(repo)
    (pack,) = bench.home.rglob("*.pack")
    assert pack.stat().st_size < 3 * MB


def test_a_much_larger_earlier_version_is_not_copied(bench):
    rng, repo = random.Random(0), bench.repository({f"{number}.txt": str(number) for number in range(60)})
    for size in (8 * MB, MB + 1):
        (repo / "data").write_bytes(rng.randbytes(size))
        bench.measure(repo)
    assert stored(bench) < 10 * MB


@pytest.mark.slow
def test_a_large_file_is_named_at_the_start_unless_it_is_left_out(product):
    for name in ("data.bin", "ignored.bin"):
        with open(product.repository / name, "wb") as file:
            file.truncate(LARGE_FILE_BYTES + MB)
    (product.repository / ".gitignore").write_text("ignored.bin\n")
    said = product.cli("run", product.workflow(one_node("true"))).stderr
    assert "data.bin (101 MB)" in said and "workspace.ignore" in said and "ignored.bin" not in said
