import os
import random
import shutil
import sys

import pytest

from graphx.adapters.host.workspace.files import Files
from graphx.protocol.errors import GraphXError
from tests.support.repository import git, make_repository, write_files
from tests.workspace.conftest import on_disk


def test_restore_brings_back_exact_bytes_modes_and_names(bench):
    repo = bench.repository({".gitattributes": "* text=auto eol=lf\n*.bin filter=lfs -text\n", "lf": "a\n"})
    git(repo, "config", "core.autocrlf", "true")
    git(repo, "config", "core.fileMode", "false")
    odd = ["new\nline", "-rf", 'q"uo\\te', " space ", "é:*", ":(top)x"]
    odd += [os.fsdecode(b"latin\xe9")] if sys.platform == "linux" else []
    write_files(repo, {"crlf": b"a\r\nb\n", "big.bin": b"\0raw", "vault/key": "k", **dict.fromkeys(odd, "o")})
    make_repository(repo / "nested", {"n": "n"})
    (repo / "vault/key").chmod(0o600)
    (repo / "vault").chmod(0o700)
    (repo / "dangling").symlink_to("nowhere")
    files, revision = on_disk(repo), bench.measure(repo)
    for path in files:
        (repo / path).unlink()
    (repo / "vault").rmdir()

    bench.restore(repo, revision)

    assert (on_disk(repo), bench.measure(repo)) == (files, revision)
    assert (repo / "vault").stat().st_mode & 0o777 == 0o700
    assert all(path.encode() for path in bench.paths(repo))


def test_restore_keeps_the_index_and_stash_and_returns_what_it_replaced(bench):
    repo = bench.repository({"a": "1", "b": "1"})
    write_files(repo, {"a": "stashed"})
    git(repo, "stash", "--quiet")
    write_files(repo, {"a": "staged"})
    git(repo, "add", "a")
    write_files(repo, {"a": "unstaged", "c": "untracked"})
    mine, inside, revision = on_disk(repo), on_disk(repo / ".git"), bench.measure(repo)
    write_files(repo, {"a": "agent", "d/e": "agent"})
    agents = on_disk(repo)

    saved = bench.restore(repo, revision)

    assert (on_disk(repo), on_disk(repo / ".git")) == (mine, inside)
    assert bench.restore(repo, revision) == saved
    write_files(repo, {"c": "later"})
    later = bench.measure(repo)
    assert bench.restore(repo, revision) == later
    bench.restore(repo, saved)
    assert on_disk(repo) == agents


def test_restore_refuses_if_head_has_moved(bench):
    repo = bench.repository()
    revision = bench.measure(repo)
    write_files(repo, {"new": ""})
    git(repo, "checkout", "--quiet", "-b", "other")
    with pytest.raises(GraphXError) as raised:
        bench.restore(repo, revision)
    assert raised.value.code == "head_moved"
    assert (repo / "new").exists()


def test_restore_deletes_nothing_that_was_ignored_before_or_after(bench):
    repo = bench.repository({".gitignore": ".env\ndata/\n*.key\n"})
    write_files(repo, {".env": "secret", "data/set": "d", "sub/a.key": "k", "forced.key": "f"})
    revision = bench.measure(repo)
    write_files(repo, {".gitignore": "later\nforced.key\n", "later": "l", "sub/.gitignore": "!*.key\n"})
    write_files(repo, {"junk/file": "j", "junk/__pycache__/x": "c"})
    git(repo, "add", "--force", "forced.key")

    kept = {".gitignore", ".env", "data/set", "sub/a.key", "forced.key", "later", "junk/__pycache__/x"}
    for _ in range(2):
        bench.restore(repo, revision)
        assert on_disk(repo).keys() == kept


def test_restore_keeps_files_whose_ignore_rule_lived_outside_the_snapshot(bench):
    repo = bench.repository()
    write_files(
        repo, {".git/info/exclude": ".env\n", ".env": "secret", "env/.gitignore": "*\n", "env/lib": "l"}
    )
    revision = bench.measure(repo)
    write_files(repo, {".git/info/exclude": "", "junk": ""})
    (repo / "env/.gitignore").unlink()
    bench.measure(repo)
    bench.workspaces.prune(str(repo), [revision.tree], float("inf"))
    bench.restore(repo, revision)
    assert on_disk(repo).keys() == {"README.md", ".env", "env/lib"}


def test_restore_saves_a_newly_ignored_file_before_replacing_it(bench):
    repo = bench.repository()
    write_files(repo, {"d/notes": "first"})
    revision = bench.measure(repo)
    write_files(repo, {".gitignore": "d\n", "d/notes": "second"})
    saved = bench.restore(repo, revision)
    assert (repo / "d/notes").read_text() == "first"
    bench.restore(repo, saved)
    assert (repo / "d/notes").read_text() == "second"


def test_restore_refuses_if_an_ignored_file_is_in_the_way(bench):
    repo = bench.repository({".gitignore": "*.log\n", "a": "file", "b": "1"})
    revision = bench.measure(repo)
    (repo / "a").unlink()
    write_files(repo, {"a/x.log": "ignored", "b": "2"})
    files = on_disk(repo)
    with pytest.raises(GraphXError, match=r"a/x\.log is in the way"):
        bench.restore(repo, revision)
    assert on_disk(repo) == files


def test_restore_replaces_a_link_instead_of_writing_through_it(bench):
    repo = bench.repository({"d/f": "inside", "g": "inside"})
    revision = bench.measure(repo)
    outside = bench.folder / "outside"
    write_files(outside, {"f": "outside"})
    shutil.rmtree(repo / "d")
    (repo / "g").unlink()
    (repo / "d").symlink_to(outside)
    (repo / "g").symlink_to(outside / "f")
    bench.restore(repo, revision)
    assert bench.measure(repo) == revision
    assert (outside / "f").read_text() == "outside"


def disturb(root, rng):
    path = root.joinpath(*rng.choices("abc", k=rng.randint(1, 3)))
    for parent in reversed(path.parents[: len(path.parts) - len(root.parts) - 1]):
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
        parent.mkdir(exist_ok=True)
    action = rng.choice(["write", "write", "link", "delete", "chmod"])
    if action == "chmod" and path.exists() and not path.is_symlink():
        path.chmod(rng.choice([0o700, 0o750, 0o755]))
        return
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    if action == "write":
        path.write_text(rng.choice("xy"))
    elif action == "link":
        path.symlink_to(rng.choice(["a", "..", "nowhere"]))


@pytest.mark.parametrize("seed", range(3))
def test_any_snapshot_of_a_random_history_comes_back(bench, seed):
    rng, root, history = random.Random(seed), bench.folder / "plain", []
    root.mkdir()
    for _ in range(40):
        for _ in range(rng.randint(1, 4)):
            disturb(root, rng)
        history.append((bench.measure(root), on_disk(root)))
        (old, old_files), (new, new_files) = rng.choice(history), history[-1]
        changed = bench.workspaces.changed(bench.place(root), old.tree, new.tree)
        differing = {path for path, _ in old_files.items() ^ new_files.items()}
        assert {path for path in changed if not path.endswith("/")} == differing
        if rng.random() < 0.5:
            assert bench.restore(root, old) == new
            assert (bench.measure(root), on_disk(root)) == (old, old_files)


@pytest.mark.parametrize(("old", "new"), [("Read", "read"), ("\xc9t\xe9", "\xe9t\xe9"), ("\xe9", "e\u0301")])
def test_two_spellings_of_one_file_are_known_as_aliases(bench, old, new):
    repo = bench.repository({old: "same", "other": "same"})
    # A hard link stands in for a file system that takes them for one name, as on macOS.
    if not (repo / new).exists():
        os.link(repo / old, repo / new)
    names = {os.fsencode(old), os.fsencode(new)}

    with bench.workspaces.open(bench.place(repo), "test") as objects:
        assert Files(objects, bytes(repo)).aliases([*names, b"other", b"latin\xe9"]) == names
