"""Planning a merge on snapshots. Nothing here changes a workspace."""

import os
from typing import NamedTuple

from graphx.adapters.host.workspace.commits import CommitMaker, refusal
from graphx.adapters.host.workspace.disk import folders_above, shown
from graphx.adapters.host.workspace.edits import Sides, check_submodules, real_edits
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.adapters.host.workspace.threeway import TreeMerge, merge_trees
from graphx.adapters.host.workspace.trees import Change, Entry, Trees, as_file, as_folder, is_unreadable
from graphx.adapters.host.workspace.undoing import check_head
from graphx.protocol.tasks import MergeTask, StageTask
from graphx.protocol.workspace import Place, describe_paths


class Planned(NamedTuple):
    ours: Survey
    # The target's snapshot after the merge.
    tree: bytes
    conflicts: list[str]
    # What a commit would hold. It includes files that sparse checkout keeps off the disk.
    changes: dict[bytes, Change]
    # For each file that both sides changed: the worktree's change, and the target's version.
    shared: dict[bytes, tuple[Change, Entry | None]]


def plan_merge(
    workspaces: GitWorkspaces,
    trees: Trees,
    target: Place,
    task: StageTask | MergeTask,
    ours: Survey | None = None,
) -> Planned:
    """Into the target as it is, or as `ours` has it."""
    objects = trees.objects
    ours, source = ours or workspaces.survey(objects, target), workspaces.survey(objects, task.source)
    check_submodules(target, task.source)
    files = Files(objects, os.fsencode(target.root))
    sides = Sides(objects.snapshot(task.base), ours.tree, objects.snapshot(task.tip))
    sides, wanted = real_edits(trees, sides, ours, source)
    merge = merge_trees(trees, *sides, wanted)
    changes = merge.changes.copy()
    check_head(trees, source.repositories[b""], changes)
    for path, (_, new) in changes.items():
        merge.changes[path] = Change(as_file(trees.at(ours.tree, path)), new)
        # Only a commit can delete a file that is not checked out.
        if not any(merge.changes[path]) and task.commit is None:
            merge.conflicts.add(path)
    spare_unsaved(files, merge)
    conflicts = [shown(path) for path in sorted(merge.conflicts)]
    if conflicts and not task.markers:
        return Planned(ours, ours.tree, conflicts, {}, {})

    written = {path: new for path, (_, new) in merge.changes.items()}
    modes: dict[bytes, int] = {}
    for folder in folders_above(path for path, new in written.items() if new):
        theirs = as_folder(trees.at(sides.tip, folder))
        modes[folder] = files.folder_mode(folder) or (theirs.mode if theirs else 0o40755)
    for folder, (old, new) in trees.compare(sides.base, sides.tip).folders.items():
        if old and new and files.folder_mode(folder) == old.mode:
            modes[folder] = new.mode
    after = trees.edit(ours.tree, written, modes)
    objects.keep(after)
    nested = _nested_repositories(ours)
    shared = {
        path: (change, own)
        for path, change in wanted.items()
        if (own := as_file(trees.at(sides.ours, path))) != change.old and bool(own) == bool(change.new)
        if not is_unreadable(own) and not path.startswith(nested)
    }
    return Planned(ours, after, conflicts, {path: changes[path] for path in written}, shared)


def _nested_repositories(survey: Survey) -> tuple[bytes, ...]:
    return tuple(prefix for prefix in survey.repositories if prefix)


def tree_to_commit(committer: CommitMaker, planned: Planned) -> str:
    """It has the worktree's whole change, also what the target has already and has not committed."""
    changes, before = planned.changes.copy(), planned.ours.tree
    if planned.shared:
        present = committer.stored({path: own for path, (_, own) in planned.shared.items()}, before)
        head = committer.listing(committer.head_tree)
        changes |= {
            path: change for path, (change, _) in planned.shared.items() if present[path] != head.get(path)
        }
    return committer.tree_for(changes, before, planned.tree)


def check_committable(planned: Planned) -> None:
    ours = planned.ours
    if not ours.repositories[b""].is_git:
        raise refusal(f"{shown(ours.rules.root)} is not a git repository", "run `git init` there")
    nested = _nested_repositories(ours)
    if inside := [shown(path) for path in sorted(planned.changes) if path.startswith(nested)]:
        raise refusal(f"a nested repository holds {describe_paths(inside)}", "commit there with a command")


def strays(trees: Trees, root: bytes, before: bytes, after: bytes) -> str:
    """Names the files that are neither as a merge found them nor as it will leave them."""
    changes = trees.compare(before, after).files
    files = Files(trees.objects, root)
    aliases = files.aliases(changes)
    found = [
        shown(path)
        for path, change in sorted(changes.items())
        if (path not in aliases and files.entry(path) not in change)
        or (change.new and files.obstacle(path, changes))
    ]
    return describe_paths(found)


def spare_unsaved(files: Files, merge: TreeMerge) -> None:
    """Turn into conflicts the writes that would replace an ignored file, or a file with a directory."""
    leaving = {path for path, (_, new) in merge.changes.items() if not new}
    aliases = files.aliases(merge.changes)
    for path, (old, new) in list(merge.changes.items()):
        if not new:
            continue
        ignored = None if old or path in aliases else files.entry(path)
        if ignored or files.obstacle(path, leaving):
            del merge.changes[path]
            if not ignored or ignored.oid != new.oid:
                merge.conflicts.add(path)
