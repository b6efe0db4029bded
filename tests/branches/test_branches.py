"""A run on a branch leaves the user's checkout alone, and moves the branch only to a checked commit."""

import os
from pathlib import Path

import pytest

import graphx
from graphx.protocol.branches import BranchRequest
from graphx.protocol.decisions import Answer
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Rerun
from tests.branches.scenes import branches, checked, files_on, install_hook, on_branch, own_state, subjects
from tests.recovery.scenes import finish, gated, ledger, open_gate, start, wait_for_ledger
from tests.support.product import kill
from tests.support.repository import git, make_repository, write_files

ADD = checked("echo new > new.txt", "test -e new.txt")
COMMITS = "echo 1 > a; git add a; git commit -qnm First; echo 2 > b; git add b; git commit -qnm Second"
TO_UPPER_CASE = (
    "for f in $(git diff --cached --name-only --diff-filter=d); do sed -i 's/.*/\\U&/' $f; git add $f; done"
)


def commit(repository, files, message="More"):
    write_files(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", f"--message={message}")


def rerun(local, report, **request):
    return local.follow(local.client.rerun(Rerun(report["run"], **request)))


def test_a_success_makes_a_branch_without_the_users_uncommitted_work(product):
    repository = product.repository
    write_files(repository, {"README.md": "staged\n"})
    git(repository, "add", "README.md")
    write_files(repository, {"README.md": "unstaged\n", "notes.txt": "mine\n"})
    before = own_state(repository)
    workflow = product.workflow(checked("echo more >> README.md", "test ! -e notes.txt"))
    done = product.cli("run", workflow, "--branch", "topic", "-i", "task=Say more\n\nAt length.")
    assert "without your uncommitted work in README.md, notes.txt" in done.stderr
    assert "git switch topic" in done.stdout
    assert (files_on(repository), subjects(repository)) == ({"README.md": "scratch\nmore\n"}, ["Say more"])
    assert own_state(repository) == before
    assert not list((product.home / "worktrees").glob("*/*"))
    git(repository, "worktree", "add", "--quiet", str(product.outside / "free"), "topic")
    git(repository, "fsck", "--strict")


def test_a_base_is_checked_out_as_git_would(local):
    repository = local.repository
    commit(repository, {".gitattributes": "*.bat eol=crlf\n", "run.bat": "old\n", "local.cfg": "shared\n"})
    git(repository, "tag", "old")
    commit(repository, {"later.txt": "x"})
    git(repository, "update-index", "--skip-worktree", "local.cfg")
    check = "test ! -e later.txt && grep -q shared local.cfg && test $(git branch --show-current) = topic"
    report = on_branch(local, checked("printf 'new\\r\\n' >> run.bat", check), base="old")
    assert report["branch"]["commit"] == git(repository, "rev-parse", "topic").strip()
    assert git(repository, "diff", "--numstat", "old", "topic").split() == ["1", "0", "run.bat"]


def test_a_submodule_is_at_the_commit_that_the_base_names(local):
    inner = make_repository(local.outside / "inner", {"version": "1\n"})
    git(local.repository, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(inner), "lib")
    git(local.repository, "commit", "--quiet", "--message=Library")
    commit(local.repository / "lib", {"version": "2\n"})
    assert on_branch(local, checked("touch new", "grep -q 1 lib/version"))["outcome"] == "success"
    assert git(local.repository, "diff", "--name-only", "main", "topic") == "new\n"


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (BranchRequest("main"), "branch_taken"),
        (BranchRequest("ahead"), "branch_taken"),
        (BranchRequest("ahead/more"), "branch_taken"),
        (BranchRequest("group"), "branch_taken"),
        (BranchRequest("a b"), "invalid_branch"),
        (BranchRequest("--force"), "invalid_branch"),
        (BranchRequest(""), "invalid_branch"),
        (BranchRequest("topic", "--all"), "invalid_branch"),
        (BranchRequest("topic", "nowhere"), "invalid_branch"),
    ],
)
def test_a_branch_that_cannot_be_had_is_refused_before_anything_is_stored(local, request_, code):
    git(local.repository, "branch", "group/one")
    git(local.repository, "branch", "ahead")
    commit(local.repository, {"x": ""})
    with pytest.raises(GraphXError) as refusal:
        local.start(ADD, branch=request_)
    assert refusal.value.code == code
    assert not local.product.sql("SELECT 1 FROM v_runs") and not list(local.product.home.glob("worktrees/*"))


def test_a_run_goes_on_from_a_branch_that_is_its_own_base(local):
    on_branch(local, ADD)
    on_branch(local, checked("touch more"), base="topic", title="And more")
    assert subjects(local.repository) == ["Add a thing", "And more"]


def test_a_run_that_changes_nothing_makes_no_branch(local):
    report = on_branch(local, checked("true"))
    assert (report["outcome"], report["branch"]["commit"]) == ("success", None)
    assert branches(local.repository) == ["main"]


def test_a_failure_keeps_the_work_and_a_rerun_lands_it_without_repeating_it(local):
    text = checked("echo once >> new.txt", "test -e $OUTSIDE/mended")
    failed = on_branch(local, text)
    worktree = Path(failed["branch"]["worktree"])
    assert (failed["outcome"], branches(local.repository)) == ("failure", ["main"])
    assert local.client.gc(0).kept == {failed["run"]: [str(worktree)]}
    shown = local.product.cli("status", failed["run"]).stdout
    assert f"graphx rerun {failed['run']}" in shown and str(worktree) in shown
    (local.outside / "mended").touch()
    (worktree / "by-hand.txt").write_text("mine\n")
    assert rerun(local, failed)["outcome"] == "success"
    assert files_on(local.repository) == {
        "README.md": "scratch\n",
        "by-hand.txt": "mine\n",
        "new.txt": "once\n",
    }
    assert not worktree.exists() and len(local.client.gc(0).removed) == 2


def test_the_checks_must_pass_on_what_a_hook_made_of_the_commit(local):
    install_hook(local.repository, "pre-commit", TO_UPPER_CASE)
    refused = on_branch(local, checked("echo new > new.txt", "grep -q new new.txt"))
    assert (refused["outcome"], refused["error"]["code"]) == (None, "stale_evidence")
    assert branches(local.repository) == ["main"] and os.path.exists(f"{refused['branch']['worktree']}/new.txt")
    assert on_branch(local, checked("echo new > new.txt", "grep -qi new new.txt"))["outcome"] == "success"
    assert files_on(local.repository)["new.txt"] == "NEW\n"


def test_the_worktrees_commits_stay_as_they_are_and_one_more_has_the_rest(local):
    on_branch(local, checked(f"{COMMITS}; git rev-parse HEAD > $OUTSIDE/second; rm a"))
    assert subjects(local.repository) == ["First", "Second", "Add a thing"]
    assert git(local.repository, "rev-parse", "topic^") == (local.outside / "second").read_text()
    assert set(files_on(local.repository)) == {"README.md", "b"}


def test_each_commit_passes_the_users_hooks_though_the_worktree_dodged_its_own(local):
    install_hook(local.repository, "pre-commit", TO_UPPER_CASE)
    install_hook(local.repository, "commit-msg", 'echo "\\nChecked: $(git branch --show-current)" >> "$1"')
    edit = COMMITS.replace("echo 1", "rm -r .git/hooks; echo one").replace("echo 2", "echo two")
    on_branch(local, checked(f"export GIT_AUTHOR_NAME=Agent; {edit}"))
    log = git(local.repository, "log", "--format=%an %s %(trailers:separator=)", "main..topic").splitlines()
    assert log == ["Agent Second Checked: topic", "Agent First Checked: topic"]
    assert files_on(local.repository, "topic^") == {"README.md": "scratch\n", "a": "ONE\n"}
    assert files_on(local.repository) == {"README.md": "scratch\n", "a": "ONE\n", "b": "TWO\n"}


def test_a_hook_refuses_a_commit_whose_fault_a_later_one_hides(local):
    install_hook(local.repository, "pre-commit", "! git diff --cached --diff-filter=A --name-only | grep -x a")
    report = on_branch(local, checked(f"{COMMITS}; git rm -q a; git commit -qnm Third"))
    assert (report["error"]["code"], branches(local.repository)) == ("commit_refused", ["main"])
    assert '"First"' in report["error"]["message"] and "hooks: false" not in report["error"]["message"]


def test_work_that_has_left_its_base_does_not_land(local):
    commit(local.repository, {"x": ""})
    report = on_branch(local, checked("git reset -q --hard HEAD^; touch new"))
    assert (report["error"]["code"], branches(local.repository)) == ("head_moved", ["main"])


@pytest.mark.parametrize("deed", ["git branch topic", "git switch -qc topic"])
def test_a_branch_that_was_taken_meanwhile_stays_and_a_rerun_lands_on_another(local, deed):
    run = local.start(checked("echo once >> new.txt"), branch=BranchRequest("topic"))
    git(local.repository, *deed.split()[1:])
    report = local.follow(run)
    assert report["error"]["code"] == "branch_taken" and subjects(local.repository) == []
    assert rerun(local, report, branch="other")["outcome"] == "success"
    assert files_on(local.repository, "other")["new.txt"] == "once\n"


NESTED = """
nodes:
  each:
    type: map
    over: "['a', 'b']"
    sequential: true
    nodes:
      work:
        type: worktree
        nodes:
          edit: {type: command, run: [touch, "{{ item }}"]}
          check: {type: verifier, run: [test, -e, "{{ item }}"], needs: [edit]}
      land: {type: merge, from: work, commit: "Add {{ item }}"}
  ok: {type: approval, needs: [each]}
  done: {type: terminal, outcome: success, needs: [ok]}
  no: {type: terminal, outcome: failure, when: not ok.passed}
"""


def test_merges_and_approvals_work_within_the_branch(local):
    before = own_state(local.repository)
    waiting = on_branch(local, NESTED)
    assert "b/b" in local.diff(waiting["run"], "ok")
    assert local.decide(waiting["run"], Answer("ok", True))["outcome"] == "success"
    assert (subjects(local.repository), own_state(local.repository)) == (["Add a", "Add b"], before)


def test_runs_on_branches_go_on_beside_each_other_and_beside_a_run_in_the_checkout(product):
    hosts = [start(product, checked(gated("own", after="touch own")))[1]]
    for name in "ab":
        hosts.append(start(product, checked(gated(name, after=f"touch {name}")), "--branch", name)[1])
    for name in ("own", "a", "b"):
        wait_for_ledger(product, name)
    taken = product.cli("run", product.workflow(ADD), "--branch", "a", code=2)
    assert "is working towards the branch a" in taken.stderr
    open_gate(product, "own", "a", "b")
    assert [finish(host)["outcome"] for host in hosts] == ["success"] * 3
    assert [set(files_on(product.repository, name)) for name in "ab"] == [{"README.md", name} for name in "ab"]


def test_a_host_that_dies_in_a_hook_leaves_one_commit_to_the_next(product):
    install_hook(product.repository, "pre-commit", gated("hook"))
    run, host = start(product, checked("echo edit >> $OUTSIDE/ledger; touch new"), "--branch", "topic")
    wait_for_ledger(product, "hook")
    kill(*product.processes())
    host.communicate()
    assert branches(product.repository) == ["main"]
    open_gate(product, "hook")
    assert product.json("resume", run)["outcome"] == "success"
    assert (subjects(product.repository), ledger(product).count("edit")) == (["Add a thing"], 1)


def test_the_library_runs_on_a_branch_and_a_repeated_request_starts_nothing(local):
    workflow = local.product.workflow(checked("echo edit >> $OUTSIDE/ledger; touch new"))
    first, again = (
        graphx.run(workflow, directory=local.repository, branch="topic", request_id="1") for _ in range(2)
    )
    assert (again.run, again.branch.commit) == (first.run, git(local.repository, "rev-parse", "topic").strip())
    assert ledger(local.product) == ["edit"]


def test_a_secret_in_the_task_reaches_no_commit(product):
    text = "secrets: [TOKEN]\n" + ADD
    product.run(text, "--branch", "topic", "-i", "task=Use hunter2hunter2 now", env={"TOKEN": "hunter2hunter2"})
    assert subjects(product.repository) == ["Use *** now"]


WITH_A_FUNCTION = """
nodes:
  edit: {type: command, run: 'echo "RATE = 2" > rates.py'}
  look: {type: function, call: "steps.py:NAME", sideEffect: none, needs: [edit], output: {rate: string}}
  done: {type: terminal, outcome: success, needs: [look], output: {rate: "{{ look.rate }}"}}
"""
STEPS = """
def read():
    return {"rate": open("rates.py").read().split()[-1]}

def imported():
    import rates
    return {"rate": str(rates.RATE)}
"""


def test_an_uncommitted_function_sees_the_branch_and_never_the_checkout(product):
    commit(product.repository, {"rates.py": "RATE = 1\n"})
    reports = []
    for name in ("read", "imported"):
        text = f"version: 1\nname: look\n{WITH_A_FUNCTION.replace('NAME', name)}"
        write_files(product.repository, {"steps.py": STEPS, "look.yaml": text})
        reports.append(product.json("run", "look.yaml", "--branch", name, code=None))
    assert (reports[0]["output"], reports[1]["error"]["code"]) == ({"rate": "2"}, "outside_worktree")


def test_a_replacement_for_the_base_brings_no_unchecked_file_to_the_branch(local):
    swap = "git replace HEAD $(git commit-tree -m Other $(git write-tree))"
    edit = f"touch unchecked; git add unchecked; {swap}; git rm -qf unchecked; touch new"
    assert on_branch(local, checked(edit, "test ! -e unchecked"))["outcome"] == "success"
    assert set(files_on(local.repository)) == {"README.md", "new"}


def test_a_title_with_no_spaces_is_cut_and_not_dropped(local):
    on_branch(local, ADD, inputs={"task": "修正" * 50})
    assert "修正" * 20 in subjects(local.repository)[0] and len(subjects(local.repository)[0]) <= 72


def test_a_hook_sees_the_commits_of_a_side_branch_but_not_those_of_the_user(local):
    repository = local.repository
    git(repository, "switch", "-qc", "mine")
    commit(repository, {"x": ""}, "Sloppy")
    git(repository, "switch", "-q", "main")
    install_hook(repository, "commit-msg", '! grep Sloppy "$1"')
    assert on_branch(local, checked("git merge -q --no-ff -m Join mine"))["outcome"] == "success"
    side = "git switch -qc side; git commit -qnm Sloppy --allow-empty; git switch -q other"
    report = on_branch(local, checked(f"{side}; git merge -q --no-ff -m Join side"), "other")
    assert report["outcome"] is None and report["error"]["code"] == "commit_refused"


@pytest.mark.parametrize("then", ["true", "git add --all; git commit -qm Tidy"])
def test_a_copied_file_stays_out_of_every_commit_when_its_ignore_rule_goes(local, then):
    commit(local.repository, {".gitignore": ".env\n", ".graphx/config.toml": 'copy = [".env"]\n'})
    write_files(local.repository, {".env": "KEY=hunter2\n"})
    report = on_branch(local, checked(f"echo dist > .gitignore; {then}", "test -e .env"))
    assert report["outcome"] == "success"
    assert git(local.repository, "log", "--format=", "--name-only", "main..topic") == ".gitignore\n"


WITH_A_COPY = """
inputs: {more: {type: string, default: local.cfg}}
nodes:
  work:
    type: worktree
    copy: [.env, "{{ inputs.more }}"]
    nodes:
      edit: {type: command, run: cat .env local.cfg > seen}
  land: {type: merge, from: work}
  done: {type: terminal, outcome: success, needs: [land]}
"""


def test_a_worktree_node_gets_the_files_that_it_copies_from_the_checkout(local):
    commit(local.repository, {".gitignore": ".env\n*.cfg\n"})
    write_files(local.repository, {".env": "1\n", "local.cfg": "2\n"})
    assert on_branch(local, WITH_A_COPY)["outcome"] == "success"
    files = files_on(local.repository)
    assert (files["seen"], set(files)) == ("1\n2\n", {".gitignore", "README.md", "seen"})


def test_the_first_text_of_a_list_gives_the_title(local):
    text = ADD.replace("{type: string, default: Add a thing}", "{type: array}")
    on_branch(local, text, inputs={"task": [1, " ", "Plan it", "Build it"]})
    assert subjects(local.repository) == ["Plan it"]


def test_a_worktree_node_gets_the_files_that_another_nodes_output_names(local):
    commit(local.repository, {".gitignore": ".env\n*.cfg\n"})
    write_files(local.repository, {".env": "1\n", "local.cfg": "2\n"})
    text = WITH_A_COPY.replace("inputs.more", "pick.stdout")
    report = on_branch(local, f"{text}  pick: {{type: command, run: printf local.cfg}}\n")
    assert report["outcome"] == "success", report["error"]
    files = files_on(local.repository)
    assert (files["seen"], set(files)) == ("1\n2\n", {".gitignore", "README.md", "seen"})
