"""Telling a worktree's edits from the other ways in which a file enters or leaves its snapshots.

A file may become ignored, sparse checkout may hide or show it, and a submodule may be checked out or put away.
"""

import os
from typing import NamedTuple

from graphx.adapters.host.workspace.checkouts import moved_submodules
from graphx.adapters.host.workspace.commits import (
    GITLINK,
    WHOLE_INDEX,
    GitListing,
    index_listing,
    tree_listing,
    update_index,
)
from graphx.adapters.host.workspace.disk import parents, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Git, as_fields
from graphx.adapters.host.workspace.gitdirs import start_of
from graphx.adapters.host.workspace.repository import Repository, left_out_by_sparse, repository_at
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.adapters.host.workspace.trees import Change, Trees, is_unreadable
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place, describe_paths


class Sides(NamedTuple):
    """The three snapshots of a merge."""

    base: bytes
    ours: bytes
    tip: bytes


def real_edits(trees: Trees, sides: Sides, target: Survey, source: Survey) -> tuple[Sides, dict[bytes, Change]]:
    """The snapshots to merge, and those changes from `base` to `tip` that are edits."""
    hidden: set[bytes] = set()
    for prefix, theirs in source.repositories.items():
        left_out = left_out_by_sparse(theirs)
        hidden |= {prefix + path for path in left_out}
        if (ours := target.repositories.get(prefix)) and ours.is_git:
            sides = _with_sparse_files(trees, sides, prefix, ours, theirs, left_out)
    changes = trees.compare(sides.base, sides.tip).files
    files = Files(trees.objects, source.rules.root)
    unread = {path for path, (_, new) in changes.items() if is_unreadable(new)}
    aliases = files.aliases(changes)
    put_away = tuple(_submodules_only_in(target, source))
    checked_out = _submodules_only_in(source, target)
    for prefix in checked_out:
        if source.repositories[prefix].git("--no-optional-locks", "status", "--porcelain", "-unormal"):
            raise GraphXError(
                "submodule_changed",
                f"cannot merge: the worktree edited the submodule {shown(prefix[:-1])}, "
                f"which is not checked out in {shown(target.rules.root)}",
                "run `git submodule update --init` there and merge again",
            )

    def is_edit(path: bytes, change: Change) -> bool:
        if path.startswith(tuple(checked_out)):
            return False
        if change.new:
            return True
        if is_unreadable(change.old) or not unread.isdisjoint(parents(path)):
            return False
        if path in hidden or path.startswith(put_away):
            return False
        # A file that is still there became ignored, or is a verifier's report.
        return path in aliases or not files.status(path) or files.is_folder(path)

    return sides, {path: change for path, change in changes.items() if is_edit(path, change)}


def check_submodules(target: Place, source: Place) -> None:
    """A snapshot has a submodule's files but not its commit, so a merge would lose the pointer."""

    def is_followed(path: bytes, commit: str) -> bool:
        root = os.fsencode(target.root) + b"/" + path
        return repository_at(root).head().commit == commit if commit else not os.path.lexists(root)

    moves = [
        f"{shown(path)} ({f'now at {commit}' if commit else 'removed'})"
        for path, commit in sorted(moved_submodules(source).items())
        if not is_followed(path, commit)
    ]
    if moves:
        raise GraphXError(
            "submodule_changed",
            f"cannot merge: the worktree {source.root} changed the pointer of the submodule "
            f"{describe_paths(moves)}, which a merge cannot carry",
            f"do the same in {target.root} and merge again",
        )


def _submodules_only_in(one: Survey, other: Survey) -> list[bytes]:
    """The prefixes of the submodules of `other` that only `one` has checked out."""
    if not (missing := one.repositories.keys() - other.repositories.keys()):
        return []
    listings = ((prefix, index_listing(each.git)) for prefix, each in other.repositories.items() if each.is_git)
    known = {prefix + path + b"/" for prefix, each in listings for path in each if each[path].mode == GITLINK}
    return sorted(missing & known)


def _with_sparse_files(
    trees: Trees, sides: Sides, prefix: bytes, ours: Repository, theirs: Repository, they_hide: set[bytes]
) -> Sides:
    """Add to each side the files that sparse checkout kept out of it, where they may hold an edit."""
    we_hide = left_out_by_sparse(ours)
    if not we_hide and not they_hide:
        return sides
    start = start_of(theirs)
    commit = (start and start.commit) or ours.head().commit
    began, index = tree_listing(theirs.git, commit) if commit else {}, index_listing(theirs.git)
    edited = {path: index[path] for path in they_hide if index[path] != began.get(path)}
    in_question = (we_hide - they_hide) | edited.keys()
    base = _with_files(trees, sides.base, prefix, theirs, {p: began[p] for p in in_question if p in began})
    tip = _with_files(trees, sides.tip, prefix, theirs, edited)
    changes = trees.compare(base, tip).files
    needed = {
        path: e for path, e in index_listing(ours.git).items() if path in we_hide and prefix + path in changes
    }
    return Sides(base, _with_files(trees, sides.ours, prefix, ours, needed), tip)


def _with_files(
    trees: Trees, snapshot: bytes, prefix: bytes, repository: Repository, stored: GitListing
) -> bytes:
    """A snapshot with those of these files that it lacks, as git would check them out."""
    lacking = {p: e for p, e in stored.items() if e.mode != GITLINK and not trees.at(snapshot, prefix + p)}
    if not lacking:
        return snapshot
    scratch = trees.objects.scratch()
    environment = {"GIT_INDEX_FILE": os.fsdecode(scratch + b"/index")}
    git = Git(repository.directory, repository.root, environment, settings=WHOLE_INDEX)
    # The rest of the index is there for its .gitattributes files.
    update_index(git, {**index_listing(repository.git), **lacking})
    git(
        "checkout-index", b"--prefix=%s/files/%s" % (scratch, prefix), "-z", "--stdin", stdin=as_fields(lacking)
    )
    return Files(trees.objects, scratch + b"/files").saved_over(snapshot, [prefix + path for path in lacking])
