import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.worktrees import CheckoutExecution
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Returned, Stopped
from graphx.protocol.workspace import Revision
from tests.support.repository import git, make_repository, write_files
from tests.workspace.conftest import execute, on_disk
from tests.workspace.merging import merge


def test_checkout_has_the_head_and_all_uncommitted_work(bench):
    repo = bench.repository({"a": "a\n", "b": "b\n", "gone": "x\n", ".gitignore": "*.log\n"})
    write_files(repo, {"a": "staged\n", "forced.log": "kept\n", "private/key": "k"})
    git(repo, "add", "--force", "a", "forced.log")
    write_files(repo, {"b": "unstaged\n", "other.log": "ignored"})
    (repo / "gone").unlink()
    (repo / "link").symlink_to("a")
    (repo / "private/key").chmod(0o600)
    (repo / "private").chmod(0o700)
    refs, index = git(repo, "for-each-ref"), (repo / ".git/index").read_bytes()

    work = bench.checkout(repo)

    assert (git(repo, "for-each-ref"), (repo / ".git/index").read_bytes()) == (refs, index)
    assert on_disk(work) == {path: file for path, file in on_disk(repo).items() if path != "other.log"}
    assert git(work, "status", "--short") == git(repo, "status", "--short")
    assert bench.measure(bench.worktree(work)).head == git(repo, "rev-parse", "HEAD").strip()
    assert (work / "private").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("kind", ["plain", "no commit"])
def test_checkout_without_a_commit_is_its_own_repository_and_merges_back(bench, kind):
    root = bench.folder / "project"
    write_files(root, {"a": "a\n", ".gitignore": "*.log\n", "x.log": "x"})
    if kind == "no commit":
        git(root, "init", "--quiet")
        git(root, "add", "--force", "x.log")
    work = bench.checkout(root)
    inner = bench.checkout(bench.worktree(work))
    write_files(inner, {"b": "b\n"})
    git(inner, "add", "--all")
    git(inner, "commit", "--quiet", "--message=Agent")

    assert git(work, "rev-parse", "--show-toplevel").strip() == str(work)
    assert merge(bench, bench.worktree(work), inner) == {"files": ["b"], "conflicts": []}
    assert merge(bench, root, work) == {"files": ["b"], "conflicts": []}
    assert (root / ".git").exists() == (kind == "no commit")


def test_nested_repositories_and_submodules_are_checkouts_too(bench):
    library = bench.repository({"lib.py": "1\n"}, "library")
    repo = bench.repository({".gitignore": "*.py\n"})
    for name in ("sub", "unused"):
        git(repo, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library), name)
    git(repo, "commit", "--quiet", "--message=Submodules")
    git(repo, "submodule", "--quiet", "deinit", "unused")
    make_repository(repo / "vendor/nested", {"n.py": "n\n"})
    write_files(repo, {"sub/lib.py": "dirty\n"})

    work = bench.checkout(repo)
    inner = bench.checkout(bench.worktree(work))

    for each in (work, inner):
        assert git(each, "status", "--short") == git(repo, "status", "--short")
        assert git(each / "sub", "status", "--short") == " M lib.py\n"
        assert git(each / "sub", "rev-parse", "--show-toplevel").strip() == str(each / "sub")
    for each in (work, inner):
        bench.workspaces.remove_worktree(bench.worktree(each))
    assert not list(repo.rglob("worktrees"))


def test_eight_checkouts_at_once_are_made_and_removed(bench):
    repo = bench.repository()
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(bench.checkout, [repo] * 8))
        assert all(on_disk(path) == on_disk(repo) for path in made)
        list(pool.map(bench.workspaces.remove_worktree, map(bench.worktree, made)))
    assert not any(path.exists() for path in made)


def test_copy_brings_ignored_files_and_follows_no_link(bench):
    repo = bench.repository({".gitignore": ".env\nbuild/\nout\n", "app/main": "m"})
    write_files(repo, {".env": "A=1", "app/.env": "B=2", "build/x/y": "y", "node_modules/p/.env": "no"})
    write_files(repo, {"local/.gitignore": "*\n", "local/key": "k", "local/other": "o"})
    write_files(bench.folder, {"outside/secret": "s"})
    (repo / "out").symlink_to(bench.folder / "outside")
    (repo / ".env").chmod(0o600)

    work = bench.checkout(repo, [".env", "./build", "out/secret", "local/key", "absent"])

    extra = on_disk(work).keys() - {".gitignore", "app/main", "local/.gitignore"}
    assert extra == {".env", "app/.env", "build/x/y", "local/key"}
    assert (work / ".env").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("pattern", ["../outside", "/etc/hostname", "a/../../b"])
def test_copy_from_outside_the_workspace_is_refused(bench, pattern):
    job = bench.checkout_job(bench.repository(), [pattern])
    assert execute(WorkspaceExecutor(CheckoutExecution, bench.workspaces), job).failure.code == "invalid_copy"
    assert not os.path.exists(job.task.worktree.root)


def test_tracked_files_under_workspace_ignore_are_in_the_checkout(bench):
    repo = bench.repository({"docs/page": "p", "a": "a"})
    assert git(bench.checkout(bench.place(repo, "docs/**")), "status", "--short") == ""


def test_half_made_checkout_never_started_and_is_redone(bench):
    repo = bench.repository()
    job = bench.checkout_job(repo)
    executor = WorkspaceExecutor(CheckoutExecution, bench.workspaces)
    execute(executor, job)
    assert executor.open(job, print).probe() == "ended"
    os.unlink(job.files + ".checkout")
    os.unlink(job.task.worktree.root + "/.git/HEAD")
    write_files(job.task.worktree.root, {"README.md": "half", "junk": ""})

    assert executor.open(job, print).probe() == "never_started"
    assert execute(executor, job) == Returned(None)
    assert bench.measure(job.task.worktree).tree == job.before.tree


def test_checkout_stopped_before_it_starts_makes_nothing(bench):
    job = bench.checkout_job(bench.repository())
    execution = WorkspaceExecutor(CheckoutExecution, bench.workspaces).open(job, print)
    assert execution.stop()
    execution.start()
    assert execution.collect() == Stopped()
    assert not os.path.exists(job.task.worktree.root)


@pytest.mark.parametrize("emptied", [False, True])
def test_vanished_worktree_never_falls_back_to_the_enclosing_repository(bench, emptied):
    repo = bench.repository()
    git(bench.folder, "init", "--quiet")
    git(repo, "worktree", "add", "--quiet", "--detach", str(bench.folder / "users-own"))
    shutil.rmtree(bench.folder / "users-own")
    work = bench.checkout(repo)
    shutil.rmtree(work)
    if emptied:
        work.mkdir()

    with pytest.raises(GraphXError) as raised:
        bench.measure(bench.worktree(work))

    assert raised.value.code == "workspace_missing"
    for _ in range(2):
        bench.workspaces.remove_worktree(bench.worktree(work))
    assert os.listdir(repo / ".git/worktrees") == ["users-own"]


def test_removing_the_runs_own_workspace_is_refused(bench):
    repo = bench.repository()
    with pytest.raises(GraphXError) as raised:
        bench.workspaces.remove_worktree(bench.place(repo))
    assert raised.value.code == "not_a_worktree"
    assert (repo / "README.md").exists()


@pytest.mark.parametrize("setup", ["sha256", "split index", "sparse", "shallow"])
def test_unusual_repositories_are_checked_out_and_merged_with_a_commit(bench, setup):
    repo = bench.folder / "repo"
    write_files(repo, {"out/x": "x", **{f"in/{n}": str(n) for n in range(120)}})
    git(repo, "init", "--quiet", "--object-format=" + ("sha256" if setup == "sha256" else "sha1"))
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--message=Start")
    if setup == "split index":
        git(repo, "config", "core.splitIndex", "true")
        git(repo, "update-index", "--split-index")
    elif setup == "sparse":
        git(repo, "sparse-checkout", "set", "--sparse-index", "in")
    elif setup == "shallow":
        git(bench.folder, "clone", "--quiet", "--depth=1", repo.as_uri(), "clone")
        repo = bench.folder / "clone"
    work = bench.checkout(repo)
    assert (on_disk(work), git(work, "status", "--short")) == (on_disk(repo), "")
    write_files(work, {"in/1": "edited"})
    assert merge(bench, repo, work, commit="M")["files"] == ["in/1"]
    assert git(repo, "show", "--format=", "--name-status") == "M\tin/1\n"
    assert git(repo, "status", "--short") == ""


def test_as_before_takes_paths_back_to_the_base_and_a_star_copies_all_ignored_files(bench):
    repo = bench.repository({".gitignore": "*.log\n", "tests/a": "old", "tests/gone": "old", "code": "old"})
    base = bench.measure(repo).tree
    write_files(repo, {"tests/a": "new", "conftest.py": "new", "code": "new", "x.log": "", "docs/page": ""})
    write_files(repo, {"node_modules/p/index.js": "", ".venv/.gitignore": "*", ".venv/lib/m.py": ""})
    (repo / "tests/gone").unlink()
    job = bench.checkout_job(bench.place(repo, "docs"), ["*"])
    job = replace(job, base=base, task=replace(job.task, as_before=("tests/a", "tests/gone", "conftest.py")))

    executor = WorkspaceExecutor(CheckoutExecution, bench.workspaces)
    endings = [execute(executor, job), executor.open(job, print).collect()]

    assert endings == [Returned({"tree": bench.measure(job.task.worktree).tree})] * 2
    expected = {path: content for path, (_, content) in on_disk(repo).items() if path != "conftest.py"}
    found = {path: content for path, (_, content) in on_disk(job.task.worktree.root).items()}
    assert found == expected | {"tests/a": b"old", "tests/gone": b"old"}


def test_staging_has_the_commit_and_the_worktrees_ignored_files_less_those_left_out(bench):
    repo = bench.repository({".gitignore": ".env\nbuild/\n*.log\n", "a": "a\n"})
    write_files(repo, {".env": "user", "uncopied.log": ""})
    work = bench.checkout(repo, [".env"])
    write_files(work, {".env": "agent", "build/made": "", "build/planted": "", "node_modules/p/i.js": ""})
    write_files(work, {"a": "b\n", "forced.log": ""})
    git(work, "add", "--force", "forced.log")
    commit = git(repo, "commit-tree", "-m", "Draft", "-p", "HEAD", "HEAD^{tree}").strip()

    staging = bench.stage(repo, work, commit=commit, leave_out=[b".env", b"build/planted"])

    assert bench.measure(bench.worktree(staging)) == Revision(bench.measure(bench.worktree(work)).tree, commit)
    assert on_disk(staging).keys() == on_disk(work).keys() - {"build/planted"}
    assert (staging / ".env").read_text() == "user"
    assert (staging / "build/made").stat().st_mtime_ns == (work / "build/made").stat().st_mtime_ns
