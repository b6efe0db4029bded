"""Runs on a branch, and what they must leave alone."""

import json
import os

from graphx.protocol.branches import BranchRequest
from tests.support.repository import git


def checked(edit, check="true", **keys):
    """A workflow that edits, and then verifies."""
    nodes = {
        "edit": {"type": "command", "run": edit, **keys},
        "check": {"type": "verifier", "run": check, "needs": ["edit"]},
        "done": {"type": "terminal", "outcome": "success", "needs": ["check"]},
        "bad": {"type": "terminal", "outcome": "failure", "when": "not check.passed"},
    }
    return f"inputs: {{task: {{type: string, default: Add a thing}}}}\nnodes: {json.dumps(nodes)}\n"


def on_branch(local, text, name="topic", inputs=None, **request):
    return local.run(text, inputs, branch=BranchRequest(name, **request))


def own_state(repository):
    """The user's files, index and HEAD, to the byte."""
    files = [each for each in repository.rglob("*") if each.is_file() and ".git" not in each.parts]
    files += [repository / ".git" / name for name in ("index", "HEAD", "config")]
    return {each: each.read_bytes() for each in files}, git(repository, "rev-parse", "HEAD")


def branches(repository):
    return git(repository, "branch", "--format=%(refname:short)").split()


def subjects(repository, branch="topic"):
    return git(repository, "log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


def files_on(repository, branch="topic"):
    names = git(repository, "ls-tree", "-r", "--name-only", branch).splitlines()
    return {name: git(repository, "show", f"{branch}:{name}") for name in names}


def install_hook(repository, name, script):
    hook = repository / ".git" / "hooks" / name
    hook.write_text(f"#!/bin/sh\n{script}\n")
    os.chmod(hook, 0o755)
