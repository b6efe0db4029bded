"""Runs to undo, and the files by which an undo is judged."""

import json
import os
import stat

import pytest

from graphx.protocol.decisions import Answer
from graphx.protocol.errors import GraphXError
from tests.support.repository import git, write_files

LINES = "".join(f"line {number}\n" for number in range(1, 21))
TOUCH_ITEM = {"type": "command", "run": ["touch", "{{ item }}"]}
ASK = {"type": "approval", "prompt": "Go on?"}


def in_turn(**nodes):
    """Nodes, of which each needs the one before. Text stands for a command."""
    chained, before = {}, []
    for name, node in nodes.items():
        chained[name] = ({"type": "command", "run": node} if isinstance(node, str) else node) | {
            "needs": before
        }
        before = [name]
    return chained


def workflow(**nodes):
    return f"nodes: {json.dumps(in_turn(**nodes, done={'type': 'terminal', 'outcome': 'success'}))}\n"


def worktree(**nodes):
    return {"type": "worktree", "nodes": in_turn(**nodes)}


def change(number, text, name="text"):
    return f"sed -i '{number}s/.*/{text}/' {name}"


def commit(repository, files):
    write_files(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message=More")


def edit(repository, old, new, name="text"):
    path = repository / name
    assert f"{old}\n" in path.read_text()
    path.write_text(path.read_text().replace(f"{old}\n", f"{new}\n"))


def approve(local, run, until=None):
    """An approval is asked again once the files have changed, so this says yes until `until` is asked."""
    report = local.report(run)
    while asked := [each["path"] for each in report["attention"] if each["path"] != until]:
        report = local.decide(run, Answer(asked[0], True))
    return report


def files_in(folder):
    """Each path's mode, with its bytes or the target of its link."""
    found = {}
    for inner, folders, names in os.walk(folder):
        folders[:] = [each for each in folders if each != ".git"]
        for path in (os.path.join(inner, each) for each in (*folders, *names) if each != ".git"):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = (mode, content)
    return found


def refusal(call, *arguments, **options):
    with pytest.raises(GraphXError) as raised:
        call(*arguments, **options)
    return raised.value
