"""What a check, a protected node or a merge takes from the user's own files can be brought back."""

import json
import os
from hashlib import sha1
from pathlib import Path

import pytest

from graphx.adapters.host.workspace import displaced
from graphx.adapters.host.workspace.files import Files
from graphx.protocol.decisions import Resolve, Resume
from graphx.protocol.limits import MB
from tests.support.product import kill
from tests.support.repository import git, write_files
from tests.support.waiting import wait_for
from tests.workspace.conftest import let_stamps_settle

GIT = "git -c user.name=a -c user.email=a@b"


def workflow(**nodes):
    done = {"type": "terminal", "outcome": "success", "needs": [list(nodes)[-1]]}
    return f"nodes: {json.dumps({**nodes, 'done': done})}"


def merged(edit, check=None, copy=(), **merge):
    nodes = {"edit": {"type": "command", "run": edit}}
    if check:
        nodes["check"] = {"type": "verifier", "run": check, "needs": ["edit"]}
    work = {"type": "worktree", "copy": list(copy), "nodes": nodes}
    return workflow(work=work, land={"type": "merge", "from": "work", **merge})


def commit(repository, files):
    write_files(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message", "more")


def named(report):
    return {each["path"]: list(each["files"]) for each in report["putAside"]}


def texts(repository, paths):
    return {path: (repository / path).read_text() for path in paths}


@pytest.mark.parametrize(
    ("check", "lost"),
    [
        ("cp .env.example .env", [".env"]),
        ("git clean -fdXq", [".env", "data/dev.db"]),
        ("touch .env; mkdir -p data; echo rows > data/dev.db; echo new > data/new.db", []),
    ],
)
def test_ignored_files_that_a_merged_check_destroys_outlive_gc_and_come_back(local, product, check, lost):
    mine = {".env": "KEY=real\n", "data/dev.db": "rows\n"}
    commit(local.repository, {".gitignore": ".env\ndata/\n", ".env.example": "KEY=example\n"})
    write_files(local.repository, mine)

    report = local.run(merged("echo x > new", check, commit="landed"))
    for snapshot in product.home.glob("snapshots/*/kept/*"):
        os.utime(snapshot, (0, 0))
    local.client.gc(3600)

    assert (report["status"], named(report).get("work/check", [])) == ("succeeded", lost)
    if lost:
        assert local.client.recover(report["run"], "work/check").beside == {}
    assert texts(local.repository, mine) == mine


@pytest.mark.slow
def test_ignored_file_that_a_check_deleted_comes_back_though_host_and_check_were_killed(product):
    commit(product.repository, {".gitignore": ".env\n"})
    write_files(product.repository, {".env": "KEY=real\n"})
    run, _ = product.detach(merged("echo x > new", "if [ -e .env ]; then rm .env; sleep 100; fi"))
    wait_for(lambda: not (product.repository / ".env").exists())
    kill(*product.processes())

    report = product.json("resume", run)
    product.cli("recover", run, "work/check")

    assert (report["status"], named(report)) == ("succeeded", {"work/check": [".env"]})
    assert (product.repository / ".env").read_text() == "KEY=real\n"


def test_overwritten_protected_file_comes_back_and_no_list_of_ignored_files_is_left(local, product):
    write_files(local.repository, {".gitignore": ".env\n*.log\n", ".env": "real\n", "a.log": "old\n"})

    report = local.run(
        workflow(it={"type": "command", "protect": [".env"], "run": "echo junk | tee .env a.log"})
    )

    assert (report["error"]["code"], named(report)) == ("protected_path", {"it": [".env"]})
    local.client.recover(report["run"], "it")
    assert texts(local.repository, [".env", "a.log"]) == {".env": "real\n", "a.log": "junk\n"}
    assert list(product.home.rglob("*.ignored")) == []
    assert len(list(product.home.glob("snapshots/*/notes/*"))) == 1


def test_backup_hashes_the_smallest_files_once_copies_the_rest_and_serves_another_host(bench, monkeypatch):
    monkeypatch.setattr(displaced, "HASHED_IGNORED_BYTES", 10)
    repo = bench.repository({".gitignore": "*.db\n"})
    mine = {"a.db": "1234567", "b.db": "1234", "c.db": "12"}
    write_files(repo, mine)
    (repo / "a.db").chmod(0o640)
    place, tree = bench.place(repo), bench.measure(repo).tree
    let_stamps_settle()
    bench.workspaces.back_up_ignored(place, "first", ["*"])
    with monkeypatch.context() as patch:
        patch.setattr(Files, "entry", None)
        bench.workspaces.back_up_ignored(place, "second", ["*"])
    git(repo, "clean", "-fXq")

    later = bench.reopen()
    later.put_ignored_aside(place, "second", tree)
    for _ in range(2):
        assert later.bring_back(place, *later.displaced_by(place, "second")).beside == {}

    assert (texts(repo, mine), (repo / "a.db").stat().st_mode & 0o7777) == (mine, 0o640)


LARGE = {"data/a.db": "a" * 100, "data/b.db": "b" * 200}


@pytest.fixture
def large_files(local, monkeypatch):
    """Ignored files that count as too large to hash."""
    monkeypatch.setattr(displaced, "HASHED_IGNORED_BYTES", 10)
    commit(local.repository, {".gitignore": "data/\n"})
    write_files(local.repository, LARGE)


def copies(product):
    return sorted(each.read_text() for each in product.home.glob("snapshots/*/copies/*/*"))


@pytest.mark.parametrize(
    ("check", "lost", "beside"),
    [
        ("rm -rf data", ["data/a.db", "data/b.db"], {}),
        ("mkdir -p data; echo x > data/b.db", ["data/b.db"], {}),
        ("mkdir -p data; echo x >> data/b.db", ["data/b.db"], {"data/b.db": "data/b.db.recovered"}),
        ("mkdir -p data; touch data/a.db", [], {}),
    ],
)
def test_large_ignored_files_are_copied_and_only_those_that_a_check_destroys_stay_until_gc(
    local, product, large_files, check, lost, beside
):
    report = local.run(merged("echo x > new", check))
    for snapshot in product.home.glob("snapshots/*/kept/*"):
        os.utime(snapshot, (0, 0))
    local.client.gc(3600)

    assert (report["status"], named(report).get("work/check", [])) == ("succeeded", lost)
    assert copies(product) == [LARGE[path] for path in lost]
    if lost:
        assert local.client.recover(report["run"], "work/check").beside == beside
    assert {path: (local.repository / beside.get(path, path)).read_text() for path in LARGE} == LARGE
    local.client.gc(0)
    assert copies(product) == []


@pytest.mark.parametrize("limit", [("COPIED_IGNORED_BYTES", 250), ("SPARE_DISK_BYTES", 2**62)])
@pytest.mark.parametrize("way_on", ["accept", "tag"])
def test_check_does_not_start_among_more_ignored_files_than_can_be_saved(
    local, large_files, monkeypatch, limit, way_on
):
    monkeypatch.setattr(displaced, *limit)

    report = local.run(merged("echo x > new", "rm -rf data"))

    (need,) = report["attention"]
    assert (report["status"], texts(local.repository, LARGE)) == ("blocked", LARGE)
    assert "data/b.db" in need["message"] and "CACHEDIR.TAG" in need["message"]
    if way_on == "tag":
        write_files(local.repository, {"data/CACHEDIR.TAG": ""})
    report = local.decide(report["run"], Resume() if way_on == "tag" else Resolve("done", "accept"))
    assert (report["status"], (local.repository / "data").exists()) == ("succeeded", way_on == "accept")


@pytest.mark.parametrize(("most", "code"), [(300, "protected_path"), (299, "too_large_to_save")])
def test_large_protected_files_come_back_or_the_node_does_not_start(
    local, large_files, monkeypatch, most, code
):
    monkeypatch.setattr(displaced, "COPIED_IGNORED_BYTES", most)

    report = local.run(workflow(it={"type": "command", "protect": ["data/**"], "run": "rm -r data"}))

    if report["putAside"]:
        local.client.recover(report["run"], "it")
    assert (report["error"]["code"], texts(local.repository, LARGE)) == (code, LARGE)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["copying", "deleted"])
def test_300_megabytes_that_a_check_deletes_come_back_though_the_host_was_killed(product, when):
    commit(product.repository, {".gitignore": "data.db\n"})
    file, content = product.repository / "data.db", os.urandom(MB) * 300
    file.write_bytes(content)
    check = f"if [ -e data.db ]; then rm data.db; {'sleep 100' if when == 'deleted' else 'true'}; fi"
    run, _ = product.detach(merged("echo x > new", check))
    wait_for(
        lambda: not file.exists() or (when == "copying" and any(product.home.glob("snapshots/*/copies/*/*")))
    )
    kill(*product.processes())

    report = product.json("resume", run)
    product.cli("recover", run, "work/check")

    assert (report["status"], named(report)) == ("succeeded", {"work/check": ["data.db"]})
    assert sha1(file.read_bytes()).digest() == sha1(content).digest()
    assert len(list(product.home.glob("snapshots/*/copies/*/*"))) == 1


@pytest.mark.parametrize(
    ("edit", "lost", "top"),
    [
        ("git clean -fdq", ["draft"], ""),
        (f"{GIT} stash -uq", ["code", "draft"], ""),
        ("git reset -q --hard; { echo top; git show HEAD:code; } > code", ["code"], "top\n"),
        ("rm code clean", ["code"], ""),
        ("{ echo top; cat code; } > new; mv new code; cp draft copy", [], "top\n"),
    ],
)
def test_uncommitted_work_that_a_merge_takes_away_is_named_and_comes_back(local, edit, lost, top):
    commit(local.repository, {"code": "1\n2\n3\n", "clean": "1\n"})
    mine = {"code": "1\n2\n3\nmine\n", "draft": "precious\n"}
    write_files(local.repository, mine)

    report = local.run(merged(edit))

    assert (report["status"], named(report).get("land", [])) == ("succeeded", lost)
    if lost:
        assert local.client.recover(report["run"], "land").beside == {}
    assert texts(local.repository, mine) == {**mine, "code": top + mine["code"]}


@pytest.mark.parametrize(
    ("edit", "is_kept"),
    [
        (f"echo x >> code; {GIT} commit -qam important; git checkout -q HEAD~", True),
        (
            f"git clone -q . vendor/lib; cd vendor/lib; git checkout -qB b; {GIT} commit -qm x --allow-empty",
            True,
        ),
        (f"echo x >> code; {GIT} commit -qam a; echo y >> code; {GIT} commit -qam b --amend", False),
        (f"echo x >> code; {GIT} commit -qam a; git checkout -q HEAD~; git checkout -q -", False),
    ],
)
def test_merged_worktree_stays_only_if_it_has_commits_that_would_be_lost(local, edit, is_kept):
    commit(local.repository, {"code": "1\n", ".gitignore": "vendor/\n"})
    git(local.repository, "config", "core.logAllRefUpdates", "false")

    report = local.run(merged(edit))

    assert (report["status"], bool(report["worktrees"])) == ("succeeded", is_kept)


@pytest.mark.parametrize("feature", [{"feature": "new\n"}, {"code": "1\n2\n3\nfeature\n"}])
def test_merge_from_a_worktree_that_left_its_commit_is_refused_and_undoes_nothing(local, feature):
    commit(local.repository, {"code": "1\n2\n3\n"})
    commit(local.repository, feature)

    report = local.run(
        merged("git checkout -q HEAD~; { echo top; git show HEAD:code; } > code", commit="landed")
    )

    assert report["error"]["code"] == "head_moved"
    assert f"undo committed work in {next(iter(feature))};" in report["error"]["message"]
    assert texts(local.repository, feature) == feature
    assert Path(report["worktrees"]["work"], "code").read_text().startswith("top")


def test_worktree_that_amended_its_first_commit_is_merged(local):
    commit(local.repository, {"code": "1\n"})
    commit(local.repository, {"code": "1\n2\n", "feature": "1\n"})

    report = local.run(merged(f"echo 3 | tee -a code feature; {GIT} commit -qam again --amend"))

    assert report["status"] == "succeeded"
    assert texts(local.repository, ["code", "feature"]) == {"code": "1\n2\n3\n", "feature": "1\n3\n"}


def test_copied_file_that_gained_a_line_is_recovered_in_its_place(local):
    write_files(local.repository, {".gitignore": ".env\n", ".env": "A=1\n"})
    report = local.run(merged("echo B=2 >> .env", copy=[".env"]))

    assert local.client.recover(report["run"], "work").beside == {}
    assert (local.repository / ".env").read_text() == "A=1\nB=2\n"


def test_the_history_of_an_ignored_clone_that_a_merged_check_deletes_comes_back(local):
    commit(local.repository, {".gitignore": "vendor/\n"})
    git(local.repository, "clone", "--quiet", ".", "vendor/dep")
    clone = local.repository / "vendor/dep"
    git(clone, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "unpushed", "--allow-empty")
    git(clone, "remote", "remove", "origin")
    git(clone, "gc", "--quiet")

    report = local.run(merged("echo x > new", "rm -rf vendor; mkdir vendor", commit="landed"))
    local.client.recover(report["run"], "work/check")

    assert git(clone, "log", "-1", "--format=%s") == "unpushed\n"
    assert (git(clone, "status", "--short"), git(clone, "fsck", "--no-dangling")) == ("", "")


@pytest.mark.parametrize("hashed", [MB, 0], ids=["hashed", "copied"])
@pytest.mark.parametrize(
    ("run", "status"),
    [
        ("touch data/x; chmod u+w data/x; cp -al data $OUTSIDE/links", "succeeded"),
        ("chmod +x data/x", "failed"),
        ("echo 2 > data/x", "failed"),
    ],
)
def test_a_protected_ignored_file_is_judged_by_its_bytes_and_mode(local, monkeypatch, hashed, run, status):
    monkeypatch.setattr(displaced, "HASHED_IGNORED_BYTES", hashed)
    commit(local.repository, {".gitignore": "data/\n"})
    write_files(local.repository, {"data/x": "1\n"})
    assert local.run(workflow(edit={"type": "command", "run": run, "protect": ["data/**"]}))["status"] == status
