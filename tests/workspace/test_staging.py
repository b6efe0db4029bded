"""Making a merge off to the side, and landing exactly that."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from graphx.adapters.host.processes.stopping import system
from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.merges import MergeExecution
from graphx.adapters.host.workspace.staging import StageExecution
from graphx.protocol.execution import Returned, Stopped
from graphx.protocol.workspace import staging_of
from tests.support.repository import git, write_files
from tests.support.waiting import wait_for
from tests.workspace.conftest import on_disk
from tests.workspace.merging import land, land_job, lines, merge, stage, stage_job, write_script


def edited(bench, files=None):
    repo = bench.repository({"f": lines(), **(files or {})})
    work = bench.checkout(repo)
    write_files(work, {"f": lines(l1="agent")})
    return repo, work


def test_staging_changes_neither_workspace_and_lands_as_it_was_checked_out(bench):
    repo, work = edited(bench)
    write_files(repo, {"f": lines(l15="user")})
    source, index = bench.worktree(work), (repo / ".git/index").read_bytes()
    before = bench.measure(repo), bench.measure(source)

    staged = stage(bench, repo, work, commit="M", checkout=True)

    assert (bench.measure(repo), bench.measure(source)) == before
    assert (repo / ".git/index").read_bytes() == index
    side = staging_of(source)
    assert Path(side.root, "f").read_text() == lines(l1="agent", l15="user")
    assert (bench.measure(side).tree, bench.measure(side).head) == (staged.tree, staged.commit)

    assert land(bench, repo, work, staged) == {"files": ["f"], "conflicts": []}
    landed = bench.measure(repo)
    assert (landed.tree, landed.head) == (staged.tree, f"{staged.commit} refs/heads/main")
    assert not os.path.exists(side.root)


def test_conflict_is_staged_as_no_change_and_replaces_the_earlier_checkout(bench):
    repo, work = edited(bench)
    stage(bench, repo, work, checkout=True)
    write_files(repo, {"f": lines(l1="user")})
    staged = stage(bench, repo, work, commit="M", checkout=True)
    assert (staged.tree, staged.conflicts, staged.commit) == (staged.onto.tree, ("f",), None)
    assert not os.path.exists(f"{work}.merged")


@pytest.mark.parametrize("change", ["file", "commit", "branch", "prune"])
def test_landing_on_a_target_that_moved_on_writes_nothing(bench, change):
    repo, work = edited(bench)
    staged = stage(bench, repo, work, commit="M")
    if change == "file":
        write_files(repo, {"other": "o"})
    elif change == "prune":
        git(repo, "prune", "--expire=now")
    else:
        git(repo, *(("commit", "--allow-empty", "-mx") if change == "commit" else ("switch", "-c", "release")))
    before = bench.measure(repo)
    assert land(bench, repo, work, staged).failure.code == "workspace_changed"
    assert bench.measure(repo) == before


def test_ignored_files_of_agents_are_named_and_left_out_of_the_checkout(bench):
    repo, work = edited(bench, {".gitignore": "lib/\nbuilt\n"})
    source, files = bench.worktree(work), str(bench.home / "files/agent")
    write_files(work, {"built": "by a command"})
    bench.measure(source)
    bench.workspaces.note_ignored(source, files)
    write_files(work, {"web/lib/util.sh": "u"})
    bench.measure(source)
    bench.workspaces.ignored_changes(source, files, "edit", by_agent=True)
    assert stage(bench, repo, work, checkout=True).left_out == ("web/lib/util.sh",)
    assert on_disk(f"{work}.merged").keys() == {".gitignore", "built", "f"}


def stopped_while_running(executor, job, pid_file):
    execution = executor.open(job, print)
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(execution.collect)
        wait_for(lambda: pid_file.exists() and pid_file.read_text())
        assert execution.stop()
        assert system.describe(int(pid_file.read_text())) is None
        return ending.result()


def slow_program(path, pid_file):
    return write_script(path, f"sleep 120 & echo $! > {pid_file}; wait")


@pytest.mark.parametrize("slow", ["signer", "hook", "filter"])
def test_stop_ends_a_slow_program_with_its_children(bench, slow):
    repo, work = edited(bench, {".gitattributes": "f filter=slow\n"})
    pid_file, before = bench.folder / "pid", bench.measure(repo)
    program = slow_program(repo / ".git/hooks" / ("pre-commit" if slow == "hook" else "slow"), pid_file)
    if slow != "hook":
        git(repo, "config", "gpg.program" if slow == "signer" else "filter.slow.clean", program)
        git(repo, "config", "commit.gpgSign", "true")
    job = stage_job(bench, repo, work, commit="M")
    assert (
        stopped_while_running(WorkspaceExecutor(StageExecution, bench.workspaces), job, pid_file) == Stopped()
    )
    assert bench.measure(repo) == before
    assert not [*repo.glob(".git/**/*.lock"), *work.parent.glob("*.merged")]


def test_stop_during_a_slow_filter_undoes_the_landing(bench):
    repo, work = edited(bench, {".gitattributes": "f filter=slow\n"})
    pid_file, before = bench.folder / "pid", bench.measure(repo)
    job = land_job(bench, repo, work, stage(bench, repo, work, commit="M"))
    git(repo, "config", "filter.slow.clean", slow_program(bench.folder / "slow", pid_file))
    assert (
        stopped_while_running(WorkspaceExecutor(MergeExecution, bench.workspaces), job, pid_file) == Stopped()
    )
    assert bench.measure(repo) == before
    assert not [name for name in os.listdir(repo / ".git") if "graphx" in name or "lock" in name]


def test_stop_during_a_slow_post_commit_hook_leaves_the_merge_landed(bench):
    repo, work = edited(bench)
    slow_program(repo / ".git/hooks/post-commit", pid_file := bench.folder / "pid")
    job = land_job(bench, repo, work, stage(bench, repo, work, commit="M"))
    assert isinstance(
        stopped_while_running(WorkspaceExecutor(MergeExecution, bench.workspaces), job, pid_file), Returned
    )
    assert git(repo, "log", "--format=%s") == "M\nStart\n"


def test_hook_that_refuses_is_quoted_and_logged_unless_hooks_are_off(bench):
    repo, work = edited(bench)
    write_script(repo / ".git/hooks/pre-commit", "! git diff --cached | grep '^+agent'")
    write_script(repo / ".git/hooks/post-commit", "touch posted")
    job, before = stage_job(bench, repo, work, commit="M"), bench.measure(repo)
    failure = WorkspaceExecutor(StageExecution, bench.workspaces).open(job, print).collect().failure
    assert (failure.code, failure.message[-6:]) == ("commit_refused", "+agent")
    assert Path(job.log).read_text() == "+agent\n"
    assert bench.measure(repo) == before

    merge(bench, repo, work, commit="M", hooks=False)
    assert git(repo, "log", "--format=%s") == "M\nStart\n"
    assert git(repo, "status", "--short") == ""


def test_hooks_see_what_git_commit_would_show_them_and_post_commit_runs_once(bench):
    repo, work = edited(bench)
    seen = bench.folder / "seen"
    look = "$(basename $0) $PWD $(git branch --show-current) $(git diff --cached --name-only) $2 $GIT_DIR"
    for name, then in {
        "pre-commit": "",
        "prepare-commit-msg": 'sed -i "1s/^/T-1 /" "$1"',
        "commit-msg": 'printf "\\nChange-Id: 7\\n\\n\\n" >> "$1"',
        "post-commit": "exit 1",
    }.items():
        write_script(repo / ".git/hooks" / name, f"echo {look} >> {seen}\n{then}")
    job = land_job(bench, repo, work, stage(bench, repo, work, commit="M"))
    for _ in range(2):
        assert isinstance(
            WorkspaceExecutor(MergeExecution, bench.workspaces).open(job, print).collect(), Returned
        )
    assert seen.read_text().splitlines() == [
        f"pre-commit {work}.merged main f",
        f"prepare-commit-msg {work}.merged main f message",
        f"commit-msg {work}.merged main f",
        f"post-commit {repo} main",
    ]
    assert git(repo, "cat-file", "commit", "HEAD").endswith("\n\nT-1 M\n\nChange-Id: 7\n")


def test_ignored_hooks_folder_runs_with_tools_that_only_the_checkout_has(bench):
    repo = bench.repository({".husky/pre-commit": "node_modules/.bin/lint\n", ".gitignore": "node_modules\n"})
    write_files(repo, {".husky/_/.gitignore": "*\n"})
    write_script(repo / ".husky/_/pre-commit", 'sh -e "$(dirname "$0")/../pre-commit"')
    write_script(repo / "node_modules/.bin/lint", "echo bad: $(cat new); exit 1")
    git(repo, "config", "core.hooksPath", ".husky/_")
    work = bench.checkout(repo)
    write_files(work, {"new": "style"})
    assert merge(bench, repo, work, commit="M").failure.message.endswith("bad: style")


def test_what_a_hook_stages_lands_but_not_the_users_work_that_it_sweeps_up(bench):
    repo, work = edited(bench, {"config": "none\n", "old": "o\n"})
    write_files(repo, {"f": lines(l15="user"), "config": "password\n", "notes": "n\n"})
    fix = "sed -i s/agent/fixed/ f; mkdir d; echo g > d/made; rm old; git add --all; echo x > unstaged"
    write_script(repo / ".git/hooks/pre-commit", fix)

    staged = stage(bench, repo, work, commit="M", checkout=True)
    checked = on_disk(f"{work}.merged")
    assert land(bench, repo, work, staged)["files"] == ["d/made", "f", "old"]

    assert on_disk(repo) == checked
    assert (repo / "f").read_text() == lines(l1="fixed", l15="user")
    assert git(repo, "show", "HEAD:f") == lines(l1="fixed")
    assert git(repo, "show", "--format=", "--name-status") == "A\td/made\nM\tf\nD\told\n"
    assert git(repo, "status", "--short") == " M config\n M f\n?? notes\n"


def test_fix_that_a_hook_makes_only_in_the_index_reaches_the_file(bench):
    repo, work = edited(bench)
    fix = "git update-index --cacheinfo 100644,$(echo fixed | git hash-object -w --stdin),f"
    write_script(repo / ".git/hooks/pre-commit", fix)
    merge(bench, repo, work, commit="M")
    assert (repo / "f").read_text() == git(repo, "show", "HEAD:f") == "fixed\n"


def test_file_that_a_hook_unstages_lands_uncommitted(bench):
    repo, work = edited(bench)
    write_files(work, {"new": "n"})
    write_script(repo / ".git/hooks/pre-commit", "git reset --quiet -- f")
    merge(bench, repo, work, commit="M")
    assert (repo / "f").read_text() == lines(l1="agent")
    assert git(repo, "status", "--short") == " M f\n"


def test_users_lines_stay_out_of_the_commit_if_a_hook_edits_after_it_stages(bench):
    repo, work = edited(bench)
    write_files(repo, {"f": lines(l15="password")})
    write_script(repo / ".git/hooks/pre-commit", "git add f; sed -i s/agent/later/ f")
    merge(bench, repo, work, commit="M")
    assert git(repo, "show", "HEAD:f") == lines(l1="agent")


def test_hook_finds_the_merged_code_through_a_path_into_the_users_checkout(bench, monkeypatch):
    repo, work = edited(bench, {"src/code": "old\n"})
    write_files(work, {"src/code": "new\n"})
    monkeypatch.setenv("PYTHONPATH", f"{repo}/src")
    write_script(repo / ".git/hooks/pre-commit", 'cat "$PYTHONPATH/code"; exit 1')
    assert merge(bench, repo, work, commit="M").failure.message.endswith("\nnew")


def test_fix_of_a_hook_that_fails_is_committed_without_the_users_lines(bench):
    repo, work = edited(bench)
    write_files(repo, {"f": lines(l15="user")})
    write_script(repo / ".git/hooks/pre-commit", "! grep -q agent f || { sed -i s/agent/fixed/ f; exit 1; }")
    merge(bench, repo, work, commit="M")
    assert git(repo, "show", "HEAD:f") == lines(l1="fixed")
    assert (repo / "f").read_text() == lines(l1="fixed", l15="user")


def test_merge_that_deletes_a_tracked_hook_must_still_pass_it(bench):
    repo = bench.repository({"f": lines()})
    write_script(repo / ".githooks/pre-commit", "! grep agent f")
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--message=Hook")
    git(repo, "config", "core.hooksPath", ".githooks")
    work = bench.checkout(repo)
    os.unlink(f"{work}/.githooks/pre-commit")
    write_files(work, {"f": lines(l1="agent")})
    assert merge(bench, repo, work, commit="M").failure.code == "commit_refused"
    write_files(work, {"f": lines(l1="good")})
    merge(bench, repo, work, commit="M")
    assert git(repo, "show", "--format=", "--name-status") == "D\t.githooks/pre-commit\nM\tf\n"
    assert git(repo, "status", "--short") == ""
