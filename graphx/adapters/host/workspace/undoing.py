"""Finding the user's own work that a merge would take back.

A worktree begins with the user's commits and uncommitted files. A `git reset --hard`, `git clean` or
`git checkout` in it removes them there, and to a merge that looks like any other edit.
"""

import stat
from collections import Counter
from collections.abc import Mapping

from graphx.adapters.host.workspace.commits import GITLINK, GitListing, index_listing, tree_listing
from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.gitdirs import start_of
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.trees import Change, Entry, Trees, is_unreadable
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import describe_paths


def uncommitted_losses(
    trees: Trees, repositories: Mapping[bytes, Repository], changes: Mapping[bytes, Change]
) -> dict[bytes, Change]:
    """The files whose uncommitted content `changes` take away, each with git's version if that came back."""
    moved = {new.oid for old, new in changes.values() if new and not old}
    remaining = {path: (old, new) for path, (old, new) in changes.items() if old and not is_unreadable(old)}
    lost: dict[bytes, Change] = {}
    for prefix, repository in sorted(repositories.items(), reverse=True):
        if not (inside := [path for path in remaining if path.startswith(prefix)]):
            continue
        commit = repository.head().commit
        head = tree_listing(repository.git, commit) if commit else {}
        index = index_listing(repository.git) if repository.is_git else {}
        for path in inside:
            (old, new), name = remaining.pop(path), path[len(prefix) :]
            if name in head and head[name].oid == old.oid:
                continue
            was, now = _content(trees, old), _content(trees, new)
            if new is None:
                if old.oid not in moved and was != _checked_out(repository, head, name):
                    lost[path] = Change(old, None)
                continue
            for stored in (_checked_out(repository, listing, name) for listing in (head, index)):
                if stored is not None and _takes_back(stored, was, now):
                    lost[path] = Change(old, Entry(new.mode, trees.objects.add(stored)))
                    break
    return lost


def check_head(trees: Trees, worktree: Repository, changes: Mapping[bytes, Change]) -> None:
    """Refuse the changes if they undo commits that the worktree began with and has left."""
    start, head = start_of(worktree), worktree.head().commit
    if not start or not start.commit or head in ("", start.commit):
        return
    status, output = worktree.git.run("merge-base", start.commit, head, allow=[1, 128])
    fork = output.decode().strip()
    # 128: the user has pruned the first commit, and so does not want it any more.
    if status == 128 or fork == start.commit:
        return
    shared, began = tree_listing(worktree.git, fork) if fork else {}, tree_listing(worktree.git, start.commit)
    undone = [
        shown(path)
        for path, (old, new) in sorted(changes.items())
        if shared.get(path) != began.get(path)
        and _takes_back(_checked_out(worktree, shared, path), _content(trees, old), _content(trees, new))
    ]
    if undone:
        raise GraphXError(
            "head_moved",
            f"cannot merge: the worktree began on commit {start.commit[:12]} and is now on {head[:12]}, which "
            f"does not descend from it, so the merge would undo committed work in {describe_paths(undone)}",
            f"in {shown(worktree.root)}, bring the work back onto {start.commit[:12]} and merge again",
        )


def _takes_back(original: bytes | None, edited: bytes | None, result: bytes | None) -> bool:
    """Whether `result` has nothing of the edit from `original` to `edited`. None is a file that is absent."""
    if edited == original or result == original:
        return edited != original
    if original is None or edited is None or result is None:
        return edited is None or result is None
    first, second, third = (Counter(each.splitlines()) for each in (original, edited, result))
    added, removed = second - first, first - second
    return bool(added or removed) and not added & (third - first) and not removed & (first - third)


def _content(trees: Trees, entry: Entry | None) -> bytes | None:
    return trees.objects.read(entry.oid) if entry and not is_unreadable(entry) else None


def _checked_out(repository: Repository, listing: GitListing, path: bytes) -> bytes | None:
    """A file of a commit or an index as git would write it, through line-end rules and filters."""
    entry = listing.get(path)
    if entry is None or entry.mode == GITLINK:
        return None
    how = ("blob",) if stat.S_ISLNK(entry.mode) else ("--filters", b"--path=" + path)
    status, content = repository.git.run("cat-file", *how, entry.oid.hex(), allow=[128])
    # A filter may fail, as when Git LFS lacks the file.
    return None if status else content
