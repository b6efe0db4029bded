"""Reading the commits that were made in a worktree, to make them again in another repository."""

import os
import shutil
from collections.abc import Collection
from typing import NamedTuple

from graphx.adapters.host.workspace.commits import CommitMaker
from graphx.adapters.host.workspace.git import Git
from graphx.adapters.host.workspace.gitdirs import start_of
from graphx.adapters.host.workspace.repository import Repository
from graphx.protocol.branches import Work
from graphx.protocol.errors import GraphXError

_AUTHOR: tuple[str, ...] = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")


class Step(NamedTuple):
    """A commit that is to be made: one of the worktree's, or the last."""

    tree: str
    message: bytes
    author: dict[str, str] = {}
    commit: str = ""
    parents: tuple[str, ...] = ()


def replay(own: Repository, committer: CommitMaker, paths: Collection[bytes]) -> tuple[str, str]:
    """Put a worktree's commits on top of the committer's HEAD, and return the last commit and its tree.

    Only their changes to `paths` count, as they may also hold uncommitted work that the worktree began with.
    Those from the first that does not apply are left to the commit that follows.
    """
    commit, tree = committer.head.commit, committer.head_tree
    base, head = start.commit if (start := start_of(own)) else "", own.head().commit
    if (
        not (base and head)
        or base == head
        or own.git.run("merge-base", "--is-ancestor", base, head, allow=[1])[0]
    ):
        return commit, tree
    send(own, committer.git, head, f"^{base}")
    for step in commits_between(committer.git, base, head):
        if not step.parents:
            break
        change = committer.change_to(step.tree, step.parents[0])
        try:
            updates = committer.updates(
                committer.listing(tree), {path: change[path] for path in change.keys() & paths}
            )
            if updates:
                made = committer.tree_with(updates, tree)
                commit, tree = committer.record(made, step.message, [commit], step.author), made
        except GraphXError as error:
            if error.code != "commit_refused":
                raise
            break
    return commit, tree


def commits_between(git: Git, base: str, head: str) -> list[Step]:
    """Oldest first. One that merges another line keeps that parent."""
    return [
        _read(git, each) for each in git("rev-list", "--first-parent", "--reverse", head, f"^{base}").split()
    ]


def commits_since(committer: CommitMaker, head: str, landed: Work | None) -> tuple[str, list[Step]]:
    """After a landing, which made the committer's HEAD: the tree to go on from, and the commits that are new.

    Each changes only its own files in the tree before it, so that what landed uncommitted stays.
    """
    git, tip = committer.git, committer.head.commit
    steps = commits_between(git, tip, head)
    if head == tip or (steps and steps[0].parents[:1] == (tip,)):
        return committer.head_tree, steps
    # No ref keeps these, so `git gc` may have removed them.
    if not landed or any(
        git.run("cat-file", "-e", each, allow=[1])[0] for each in (landed.commit, landed.tree)
    ):
        return committer.head_tree, []
    old = set(git("rev-list", landed.commit, f"^{tip}").decode().split())
    # An amended or rebased commit has another id.
    rewritten = [(each.author, each.message) for each in commits_between(git, head, landed.commit)]
    tree, new = landed.tree, list[Step]()
    for step in steps:
        if step.commit in old or not step.parents or (step.author, step.message) in rewritten:
            continue
        change = committer.change_to(step.tree, step.parents[0])
        made = committer.tree_with({path: entry for path, (_, entry) in change.items()}, tree)
        # A line that grew from a landed commit would bring that a second time.
        merged = [
            each
            for each in step.parents[1:]
            if old.isdisjoint(git("rev-list", each, f"^{tip}").decode().split())
        ]
        if made != tree or merged or not change:
            new.append(step._replace(tree=made, parents=(step.parents[0], *merged)))
        tree = made
    return landed.tree, new


def side_commits(own: Git, base: str, steps: list[Step]) -> list[Step]:
    """Those that were made in the worktree on another line, which `steps` merge. Oldest first."""
    if not (merged := [parent for step in steps for parent in step.parents[1:]]):
        return []
    listed = {step.commit.encode() for step in steps}
    made = own("rev-list", "--reverse", *merged, "--not", base, "--remotes", "--alternate-refs").split()
    return [_read(own, each) for each in made if each not in listed]


def _read(git: Git, commit: bytes) -> Step:
    options = ("--no-walk", "--no-commit-header", "--date=raw", "--format=%T%x00%P%x00%an%x00%ae%x00%ad%x00%B")
    *parts, message = git("rev-list", *options, commit).split(b"\0", 5)
    tree, parents, *author = map(os.fsdecode, parts)
    who = dict(zip(_AUTHOR, author, strict=True))
    return Step(tree, message.removesuffix(b"\n"), who, commit.decode(), tuple(parents.split()))


def send(checkout: Repository, to: Git, *revisions: str) -> None:
    """Copy the objects that a checkout has not borrowed, and its Git LFS files. No ref changes."""
    wanted = "".join(f"{each}\n" for each in revisions).encode()
    to(
        "unpack-objects",
        "-q",
        stdin=checkout.git("pack-objects", "-q", "--revs", "--local", "--stdout", stdin=wanted),
    )
    if os.path.isdir(files := checkout.common + b"/lfs/objects"):
        common = os.fsdecode(to("rev-parse", "--path-format=absolute", "--git-common-dir").rstrip(b"\n"))
        shutil.copytree(
            os.fsdecode(files), f"{common}/lfs/objects", copy_function=_copy_if_new, dirs_exist_ok=True
        )


def _copy_if_new(source: str, copy: str) -> None:
    if not os.path.exists(copy):
        os.replace(shutil.copy2(source, f"{copy}.graphx"), copy)
