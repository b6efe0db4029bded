"""Workflows that end in a commit, and what is said of that commit."""

import json
import subprocess

import graphx
from tests.support.repository import git

EDIT = {"type": "command", "run": "echo new > new.txt"}


def verifier(run="test -e new.txt", needs="edit", **keys):
    return {"type": "verifier", "run": run, "needs": [needs], **keys}


def workflow(*, head="", done=None, **nodes):
    """It succeeds after its last node, unless `done` says what else the terminal waits for."""
    terminal = {"type": "terminal", "outcome": "success", **(done or {"needs": [[*nodes][-1]]})}
    return f"{head}\nnodes: {json.dumps({**nodes, 'done': terminal})}\n"


CHECKED = workflow(edit=EDIT, check=verifier())
MERGED = workflow(
    work={"type": "worktree", "nodes": {"edit": EDIT, "check": verifier()}},
    land={"type": "merge", "from": "work", "commit": "Add a file"},
)


def verify(local, revision="topic", **files):
    return graphx.verify(revision, directory=local.repository, **files)


def said(report):
    return graphx.receipt(report["run"]).to_dict()["predicate"]


def verdicts(report, section="checks"):
    return [(each["path"], each["verdict"], each["exact"]) for each in said(report)[section]]


def saved(local, document, name="receipt.json"):
    (file := local.outside / name).write_text(json.dumps(document))
    return file


def make_key(local, name="key", passphrase=""):
    """The key's file, and a file of allowed signers that has only it."""
    key, signers = local.outside / name, local.outside / f"{name}.signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", key], check=True)
    signers.write_text(f"dev@example.com {key.with_suffix('.pub').read_text()}")
    return key, signers


def sign_with(local, key):
    git(local.repository, "config", "gpg.format", "ssh")
    git(local.repository, "config", "user.signingKey", str(key))
