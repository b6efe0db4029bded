"""What changed in the files, file by file."""

import hashlib
from collections.abc import Mapping
from typing import Literal

from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Record

# Whether only others changed a file, or the run did too.
type Outside = Literal["only", "also"]


class FileChange(Record, frozen=True, omit_defaults=True):
    path: str
    how: Literal["added", "modified", "deleted", "renamed"]
    # Git's modes before and after, such as `100644`. A file that is not there has `000000`.
    modes: tuple[str, str]
    renamed_from: str | None = None
    is_binary: bool = False
    added: int = 0
    removed: int = 0
    hunks: str = ""
    outside: Outside | None = None


class Span(Record, frozen=True):
    """Two snapshots of a workspace."""

    root: str
    old: str
    new: str
    # Each change between them that no node made, as the trees before and after it.
    drifts: tuple[tuple[str, str], ...] = ()
    # Those of `drifts` that may hold a node's work too, and the like in worktrees that were merged into it.
    mixed: tuple[tuple[str, str], ...] = ()
    # The nodes that are changing it now. What a person edits meanwhile looks like their work.
    at_work: tuple[str, ...] = ()


class WorktreeNode(Record, frozen=True):
    path: str
    is_merged: bool


class Changes(Record, frozen=True):
    """What a run, a node or an attempt changed, or what an approval is about. Its files are read apart."""

    run: str
    # Names the files as they are in `spans`, as `Answer.tree` and `Resolve.tree` do.
    tree: str
    spans: tuple[Span, ...]
    # Whether it can change with no event of the run.
    is_live: bool
    # For a whole run: those that have work, or may come to.
    worktrees: tuple[WorktreeNode, ...]
    # Why no file's content can be shown, if that is so.
    hidden: str | None


def files_changed(path: str) -> GraphXError:
    cause = f"the files have changed since you saw what {path} left, so nothing was done"
    return GraphXError("files_changed", cause, "look at them again")


def name_of_trees(by_workspace: Mapping[str, str]) -> str:
    """The tree, or a digest of several."""
    trees = [tree for _, tree in sorted(by_workspace.items())]
    return trees[0] if len(trees) == 1 else hashlib.sha1(" ".join(trees).encode()).hexdigest()
