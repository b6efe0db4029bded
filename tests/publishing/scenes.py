"""Runs that end in a pull request."""

import os

from graphx.protocol.branches import BranchRequest
from graphx.protocol.requests import Rerun
from tests.branches.scenes import checked, on_branch
from tests.support.repository import git

ADDS_A_FILE = checked("echo new > new.txt")
NOTES = "--ref=refs/notes/graphx"


def publish(local, text=ADDS_A_FILE, name="topic", inputs=None, **request):
    return on_branch(local, text, name, inputs, pull_request=True, **request)


def start(local, name="topic", **request):
    return local.start(ADDS_A_FILE, branch=BranchRequest(name, pull_request=True, **request))


def rerun(local, report, **options):
    return local.follow(local.client.rerun(Rerun(report["run"], **options)))


def refs(repository):
    return git(repository, "for-each-ref", "--format=%(refname)").split()


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def put_on_path(local, name, text):
    folder = script(local.outside / "bin" / name, text).parent
    local.product.environment["PATH"] = os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"


def commit(repository, name):
    (repository / name).write_text(name)
    git(repository, "add", name)
    git(repository, "commit", "--quiet", "--message", name)
