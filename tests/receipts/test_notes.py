"""A receipt is kept as a git note, signed if git has a key, and speaks only for its own commit's files."""

import base64
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import graphx
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place
from tests.branches.scenes import on_branch
from tests.receipts.scenes import CHECKED, MERGED, make_key, saved, sign_with, verify
from tests.recovery.scenes import gated, open_gate, start, wait_for_ledger
from tests.support.product import kill
from tests.support.repository import git, write_files


def note(local, revision="topic"):
    return json.loads(git(local.repository, "notes", "--ref=graphx", "show", revision))


def test_a_bare_clone_verifies_without_a_store_once_it_has_the_notes(local):
    key, signers = make_key(local)
    sign_with(local, key)
    run, product, clone = on_branch(local, CHECKED)["run"], local.product, local.outside / "clone"
    git(local.outside, "clone", "--quiet", "--bare", str(local.repository), "clone")
    (file := local.outside / "signed.json").write_text(product.cli("receipt", run, "--signed").stdout)
    command = ("verify", "topic", "-C", str(clone), "--allowed-signers", str(signers))
    no_store = {"GRAPHX_HOME": str(local.outside / "none")}
    advice = product.cli(*command, code=1, env=no_store).stdout.split("`")[1]
    assert verify(local, receipt=file, allowed_signers=signers).signer == "dev@example.com"
    git(clone, "config", "user.name", "Ann")
    git(clone, "config", "user.email", "ann@example.com")
    git(clone, "notes", "--ref=graphx", "add", "--message=Her own", "topic~1")
    for step in advice.split(" && "):
        git(clone, *step.split()[1:])
    assert "Signed by dev@example.com" in product.cli(*command, env=no_store).stdout
    assert not (local.outside / "none").exists()


def test_only_an_unchanged_receipt_by_an_allowed_signer_is_good(local):
    (key, signers), (_, strangers) = make_key(local), make_key(local, "other")
    sign_with(local, key)
    statement = graphx.receipt(on_branch(local, CHECKED)["run"]).to_dict()
    assert verify(local, receipt=saved(local, statement), allowed_signers=signers)
    assert "not an allowed signer" in verify(local, allowed_signers=strangers).reason
    strangers.write_text(signers.read_text().replace(" ", ' namespaces="git" ', 1))
    assert "not an allowed signer" in verify(local, allowed_signers=strangers).reason

    statement["predicate"]["checks"][0]["command"] = "make test"
    envelope = note(local) | {"payload": base64.b64encode(json.dumps(statement).encode()).decode()}
    for edited, reason in ((statement, "not the one that was signed"), (envelope, "was changed")):
        found = verify(local, receipt=saved(local, edited), allowed_signers=signers)
        assert not found and reason in found.reason


def test_a_locked_key_leaves_the_note_unsigned_until_an_agent_holds_it(local, monkeypatch, tmp_path_factory):
    key, signers = make_key(local, passphrase="a passphrase")
    sign_with(local, key)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    report = on_branch(local, CHECKED)
    assert report["outcome"] == "success" and "ssh-add" in report["nodes"]["keep-receipt"]["value"]["warning"]
    assert verify(local) and verify(local, allowed_signers=signers).reason == "the receipt is not signed"

    subprocess.run(["ssh-keygen", "-q", "-p", "-P", "a passphrase", "-N", "", "-f", key], check=True)
    monkeypatch.setenv("SSH_AUTH_SOCK", socket := str(tmp_path_factory.mktemp("a") / "s"))
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", key], check=True)
            key.unlink()
            sign_with(local, f"key::{key.with_suffix('.pub').read_text().strip()}")
            assert local.client.keep_receipt(report["run"]).signed
        finally:
            agent.terminate()
    # Without the agent, the signed note stays.
    local.client.keep_receipt(report["run"])
    assert verify(local, allowed_signers=signers)


def test_a_receipt_serves_another_commit_only_with_the_same_tree(local):
    statement, repository = graphx.receipt(on_branch(local, CHECKED)["run"]).to_dict(), local.repository
    file = saved(local, statement)
    assert "other files" in verify(local, "main", receipt=file).reason
    git(repository, "switch", "--quiet", "--detach", "topic")
    git(repository, "commit", "--quiet", "--amend", "--message=Reworded")
    assert "no receipt" in verify(local, "HEAD").reason and verify(local, "HEAD", receipt=file)

    write_files(repository, {"new.txt": "changed\n"})
    git(repository, "commit", "--quiet", "--amend", "--all", "--no-edit")
    git(repository, "notes", "--ref=graphx", "copy", "topic", "HEAD")
    git(repository, "replace", "HEAD", "topic")
    assert not (found := verify(local, "HEAD")) and "other files" in found.reason

    statement["subject"][0]["digest"]["gitCommit"] = "topic"
    assert not verify(local, receipt=saved(local, statement))


@pytest.mark.parametrize("text", ["", "## GraphX receipt", "[]", "{}", '{"payload": "!"}', "[" * 100_000])
def test_what_is_no_receipt_verifies_nothing(local, text):
    (file := local.outside / "receipt").write_text(text)
    assert not (found := verify(local, "HEAD", receipt=file)) and "not a GraphX receipt" in found.reason


def test_a_bad_revision_file_or_folder_is_an_error(local):
    for revision in ("nothing", "--all", "^HEAD", "HEAD^{tree}", ""):
        with pytest.raises(GraphXError, match="names no commit"):
            verify(local, revision)
    with pytest.raises(GraphXError, match="cannot read the allowed signers"):
        verify(local, "HEAD", allowed_signers=local.outside / "missing")
    with pytest.raises(GraphXError, match="no repository"):
        graphx.verify("HEAD", directory=local.outside)


def test_notes_that_are_written_at_once_are_all_kept_and_replace_those_of_git(local):
    repository, notary = local.repository, local.services.notary()
    commits = [git(repository, "commit-tree", "-m", str(each), "HEAD^{tree}").strip() for each in range(6)]
    git(repository, "notes", "--ref=graphx", "add", "-m", "old", commits[0])

    def keep(commit):
        place = Place(str(repository), str(repository))
        notary.keep_note(place, commit, json.dumps(commit).encode(), str(local.outside / commit))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(keep, commits))
    tip = git(repository, "rev-parse", "refs/notes/graphx")
    keep(commits[0])
    assert [note(local, each) for each in commits] == commits
    assert git(repository, "rev-parse", "refs/notes/graphx") == tip


def test_a_note_that_cannot_be_written_fails_the_run_and_keeps_the_branch(local):
    write_files(local.repository, {".git/refs/notes/graphx.lock": "another's"})
    report = on_branch(local, CHECKED)
    assert report["status"] == "failed" and "graphx.lock" in report["error"]["message"]
    os.unlink(local.repository / ".git/refs/notes/graphx.lock")
    local.client.keep_receipt(report["run"])
    assert verify(local)


def test_a_merges_note_that_a_crash_left_unwritten_is_written_by_resume(local):
    run = local.run(MERGED)["run"]
    git(local.repository, "update-ref", "-d", "refs/notes/graphx")
    graphx.resume(run)
    assert verify(local, "HEAD")


@pytest.mark.slow
def test_a_host_that_is_killed_while_it_signs_is_followed_by_one_note(local):
    product, (key, signers) = local.product, make_key(local)
    sign_with(local, key)
    (program := local.outside / "signer").write_text(f'#!/bin/sh\n{gated("sign")}\nexec ssh-keygen "$@"\n')
    program.chmod(0o755)
    git(local.repository, "config", "gpg.ssh.program", str(program))
    run, host = start(product, CHECKED, "--branch", "topic")
    wait_for_ledger(product, "sign")
    kill(*product.processes())
    host.communicate()
    open_gate(product, "sign")
    assert product.json("resume", run)["outcome"] == "success"
    assert verify(local, allowed_signers=signers)
    assert git(local.repository, "rev-list", "--count", "refs/notes/graphx") == "1\n"
