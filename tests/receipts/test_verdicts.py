"""A commit verifies only if a verifier passed on exactly its files, and nothing that guards them said no."""

import pytest

import graphx
from graphx.protocol.decisions import Answer, Resolve
from graphx.protocol.requests import Rerun
from tests.branches.scenes import install_hook, on_branch
from tests.receipts.scenes import CHECKED, EDIT, MERGED, said, saved, verdicts, verifier, verify, workflow
from tests.support.repository import git, make_repository, write_files

ASK = {"type": "approval", "needs": ["edit"]}
UPPER_CASE = "sed -i s/new/NEW/ new.txt; git add new.txt"


def commit(repository, files):
    write_files(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message=More")


def test_a_checked_branch_verifies_and_its_receipt_is_a_statement_about_the_commit(local):
    report = on_branch(local, CHECKED)
    statement = graphx.receipt(report["run"]).to_dict()
    commit_id, tree = git(local.repository, "rev-parse", "topic", "topic^{tree}").split()
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [{"name": "commit", "digest": {"gitCommit": commit_id, "gitTree": tree}}]
    assert statement["predicate"]["workflow"]["digest"] == graphx.load(local.product.workflow(CHECKED)).digest
    assert verdicts(report) == [("check", "passed", True)]
    assert statement["predicate"]["checks"][0]["command"] == "test -e new.txt"
    assert verify(local) and verify(local, receipt=saved(local, statement))


def test_a_merges_commit_verifies(local):
    local.run(MERGED)
    assert verify(local, "HEAD")


@pytest.mark.parametrize("mine", ["README.md", "untracked.txt"])
def test_a_merge_beside_uncommitted_work_was_checked_on_other_files(local, mine):
    write_files(local.repository, {mine: "mine\n"})
    assert local.run(MERGED)["outcome"] == "success"
    found = verify(local, "HEAD")
    assert not found and f"differ from the commit's in {mine}" in found.reason


def test_a_run_without_a_verifier_does_not_verify(local):
    on_branch(local, workflow(edit=EDIT))
    assert (bool(found := verify(local)), found.reason) == (False, "no verifier ran")


def test_a_run_that_fails_after_its_commit_does_not_verify(local):
    work = {"type": "worktree", "nodes": {"edit": EDIT, "check": verifier()}}
    land = {"type": "merge", "from": "work", "commit": "Add"}
    report = local.run(
        workflow(work=work, land=land, late={"type": "command", "run": "exit 1", "needs": ["land"]})
    )
    assert "no receipt" in verify(local, "HEAD").reason
    found = verify(local, "HEAD", receipt=saved(local, graphx.receipt(report["run"]).to_dict()))
    assert not found and "did not succeed" in found.reason


def test_a_run_without_a_commit_has_a_receipt_that_verifies_nothing(local):
    receipt = graphx.receipt(local.run(CHECKED)["run"])
    assert receipt.to_dict()["subject"][0]["name"] == "workflow" and "test -e new.txt" in receipt.markdown()
    assert verify(local, "HEAD", receipt=saved(local, receipt.to_dict())).reason == "the run made no commit"


@pytest.mark.parametrize("hook", ["true", UPPER_CASE])
def test_a_no_that_the_workflow_went_past_counts_even_if_a_hook_then_changes_the_files(local, hook):
    install_hook(local.repository, "pre-commit", hook)
    done = {"needs": ["check"], "always": ["lint"]}
    report = on_branch(local, workflow(edit=EDIT, check=verifier(), lint=verifier("false"), done=done))
    assert report["outcome"] == "success"
    assert (bool(found := verify(local)), found.reason) == (False, "lint said no")


def test_a_verifier_that_never_expires_does_not_vouch_for_what_a_hook_changed(local):
    install_hook(local.repository, "pre-commit", UPPER_CASE)
    report = on_branch(local, workflow(edit=EDIT, check=verifier(expires=False)))
    assert verdicts(report) == [("check", "passed", False)] and not verify(local)


def test_an_earlier_rounds_no_on_other_files_does_not_count(local):
    body = {"edit": {"type": "command", "run": "echo x >> n"}, "check": verifier("test $(wc -l < n) = 2")}
    report = on_branch(local, workflow(fix={"type": "loop", "max": 3, "nodes": body}))
    assert verdicts(report) == [("fix[1]/check", "failed", False), ("fix[2]/check", "passed", True)]
    assert verify(local)


def test_an_earlier_rounds_no_on_the_same_files_counts(local):
    body = {"edit": EDIT, "check": verifier(f"! mkdir {local.outside}/once")}
    assert on_branch(local, workflow(fix={"type": "loop", "max": 3, "nodes": body}))["outcome"] == "success"
    assert verify(local).reason == "fix[1]/check said no"


def test_an_override_is_named_and_is_no_pass(local):
    report = on_branch(local, workflow(edit=EDIT, check=verifier("no-such-$0", settles="edit")))
    report = local.decide(report["run"], Resolve("check", "accept"))
    while report["status"] == "blocked":
        report = local.decide(report["run"], Resolve(report["attention"][0]["path"], "accept"))
    assert verdicts(report) == [("check", "overridden", True)]
    assert {(each["path"], bool(each["by"])) for each in said(report)["overrides"]} == {("check", True)}
    assert "no verifier passed" in verify(local).reason


def test_accepting_a_node_that_was_cut_off_is_an_override(local):
    report = on_branch(local, workflow(edit={**EDIT, "run": "touch new.txt; kill -9 $$"}, check=verifier()))
    report = local.decide(report["run"], Resolve("edit", "accept"))
    assert [(each["path"], bool(each["by"])) for each in said(report)["overrides"]] == [("edit", True)]
    assert verify(local)


@pytest.mark.parametrize("rework", ["true", "touch more"])
def test_a_rejection_stands_even_if_the_files_then_change(local, rework):
    more = {"type": "command", "run": rework, "always": ["ask"]}
    report = on_branch(local, workflow(edit=EDIT, ask=ASK, more=more, check=verifier(needs="more")))
    assert local.decide(report["run"], Answer("ask", False))["outcome"] == "success"
    assert verify(local).reason == "ask was rejected"


def test_a_yes_in_a_later_round_replaces_a_rejection(local):
    loop = {"type": "loop", "max": 2, "nodes": {"edit": EDIT, "ask": ASK}}
    run = on_branch(local, workflow(fix=loop, check=verifier(needs="fix")))["run"]
    local.decide(run, Answer("fix[1]/ask", False))
    report = local.decide(run, Answer("fix[2]/ask", True, "fine"))
    assert verdicts(report, "approvals") == [("fix[1]/ask", "failed", True), ("fix[2]/ask", "passed", True)]
    assert all(each["by"] for each in said(report)["approvals"]) and verify(local)


def test_a_no_to_a_question_before_the_work_does_not_count(local):
    text = workflow(ask={"type": "approval"}, edit={**EDIT, "always": ["ask"]}, check=verifier())
    local.decide(on_branch(local, text)["run"], Answer("ask", False))
    assert verify(local)


def test_skipped_checks_are_listed_also_within_a_skipped_block(local):
    block = {"type": "loop", "max": 1, "when": "false", "nodes": {"slow": {"type": "verifier", "run": "true"}}}
    text = workflow(
        edit=EDIT, lint=verifier(when="false"), extra=block, check=verifier(after=["lint", "extra"])
    )
    assert [each["path"] for each in said(on_branch(local, text))["skipped"]] == ["lint", "extra/slow"]
    assert verify(local)


def test_line_ends_and_lfs_files_count_as_git_stores_them(local):
    git(local.repository, "lfs", "install", "--local", "--skip-repo")
    attributes = "*.bat eol=crlf\n*.bin filter=lfs -text\n"
    commit(local.repository, {".gitattributes": attributes, "a.bat": "a\n", "a.bin": "large"})
    edit = {**EDIT, "run": "printf 'b\\r\\n' > b.bat; echo larger > b.bin; ln -s a.bat link; chmod 700 b.bat"}
    on_branch(local, workflow(edit=edit, check=verifier("grep -q large a.bin")))
    assert "git-lfs" in git(local.repository, "show", "topic:b.bin") and verify(local)


def test_an_untouched_tracked_file_that_is_not_measured_is_no_obstacle(local):
    edit = {**EDIT, "run": "touch new.txt run.log"}
    on_branch(local, workflow(head="workspace: {ignore: [README.md, '*.log']}", edit=edit, check=verifier()))
    assert verify(local)


def test_one_items_pass_does_not_answer_for_anothers_no_with_the_same_command(local):
    install_hook(local.repository, "pre-commit", UPPER_CASE)
    good, bad = (verifier("test -e $FILE", env={"FILE": name}) for name in ("new.txt", "none"))
    on_branch(local, workflow(edit=EDIT, good=good, bad=bad, done={"needs": ["good"], "always": ["bad"]}))
    assert verify(local).reason == "bad said no"


def test_an_edited_tracked_file_that_is_not_measured_cannot_be_vouched_for(local):
    edit = {**EDIT, "run": "touch new.txt; echo cheat > README.md"}
    head = "workspace: {ignore: [README.md]}"
    report = on_branch(local, workflow(head=head, edit=edit, check=verifier("grep -q cheat README.md")))
    assert report["outcome"] == "success" and "cheat" not in git(local.repository, "show", "topic:README.md")
    assert not (found := verify(local)) and "README.md" in found.reason


def test_a_sparse_checkout_lacks_files_of_the_commit(local):
    commit(local.repository, {"in/a": "a", "out/b": "b"})
    git(local.repository, "sparse-checkout", "set", "in")
    local.run(MERGED)
    assert not (found := verify(local, "HEAD")) and "out/b" in found.reason


@pytest.mark.parametrize(("version", "verifies"), [("1\n", True), ("mine\n", False)])
def test_a_submodule_must_have_the_files_of_its_pinned_commit(local, version, verifies):
    inner = make_repository(local.outside / "inner", {"version": "1\n"})
    git(local.repository, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(inner), "lib")
    git(local.repository, "commit", "--quiet", "--message=Library")
    write_files(local.repository, {"lib/version": version})
    local.run(MERGED)
    assert bool(verify(local, "HEAD")) == verifies


def test_a_rerun_vouches_with_the_verdicts_and_the_commit_that_it_kept(local):
    work = {"type": "worktree", "nodes": {"edit": EDIT, "check": verifier()}}
    land = {"type": "merge", "from": "work", "commit": "Add"}
    late = {"type": "command", "run": f"! mkdir {local.outside}/once", "needs": ["land"]}
    first = local.run(workflow(work=work, land=land, late=late))
    second = local.follow(local.client.rerun(Rerun(first["run"])))
    assert (bool(found := verify(local, "HEAD")), found.run) == (True, second["run"])


def test_a_receipt_whose_commit_was_swapped_for_one_with_other_files_does_not_verify(local):
    statement = graphx.receipt(on_branch(local, CHECKED)["run"]).to_dict()
    statement["subject"][0]["digest"]["gitCommit"] = git(local.repository, "rev-parse", "HEAD").strip()
    assert (
        not (found := verify(local, "HEAD", receipt=saved(local, statement))) and "other files" in found.reason
    )


@pytest.mark.parametrize(("expires", "reason"), [(True, "tests said no"), (False, "1 verifier passed")])
def test_a_no_stands_though_a_later_step_edits_unless_it_is_about_the_past(local, expires, reason):
    more = {"type": "command", "run": "touch more", "always": ["tests"]}
    tests = verifier("false", expires=expires)
    on_branch(local, workflow(edit=EDIT, tests=tests, more=more, lint=verifier(needs="more")))
    assert verify(local).reason.startswith(reason)


def test_a_run_that_changes_nothing_vouches_for_its_base_and_leaves_a_good_receipt_alone(local):
    only_checks = workflow(check={"type": "verifier", "run": "true"})
    first = on_branch(local, CHECKED)["run"]
    on_branch(local, only_checks, base="topic")
    assert verify(local).run == first
    git(local.repository, "switch", "--quiet", "topic")
    commit(local.repository, {"by-hand": "mended"})
    git(local.repository, "switch", "--quiet", "main")
    git(local.repository, "notes", "--ref=graphx", "copy", "topic^", "topic")
    on_branch(local, workflow(edit={**EDIT, "run": "true"}), base="topic")
    assert "which has other files" in verify(local).reason
    second = on_branch(local, only_checks, base="topic")["run"]
    assert (bool(found := verify(local)), found.run) == (True, second)
