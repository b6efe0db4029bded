"""`undo` on disk: planning on snapshots how to take changes back, writing that, and moving a branch back."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.branch_checkouts import is_checked_out, tip_of
from graphx.adapters.host.workspace.branches import unlock_ref
from graphx.adapters.host.workspace.disk import locked, parents, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Git
from graphx.adapters.host.workspace.plans import spare_unsaved, strays
from graphx.adapters.host.workspace.reports import comparable
from graphx.adapters.host.workspace.repository import repository_at
from graphx.adapters.host.workspace.restore import without_change
from graphx.adapters.host.workspace.threeway import TreeMerge
from graphx.adapters.host.workspace.trees import Trees, as_file
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.undo import BranchMove, BranchStanding, Delta, Split, UndoPlan
from graphx.protocol.workspace import Place


class _Step(NamedTuple):
    before: bytes
    after: bytes
    optional: str = ""


class Planner:
    """With `own`, the deltas are an undo's own writes: they are exact, and may have been cut short."""

    def __init__(self, trees: Trees, place: Place, present: bytes, own: bool) -> None:
        self._trees, self._place, self._present, self._own = trees, place, present, own
        self._files = Files(trees.objects, os.fsencode(place.root))

    def plan(self, deltas: Sequence[Delta]) -> UndoPlan:
        trees, present, steps = self._trees, self._present, [*map(self._step, deltas)]
        needed = [each for each in steps if not each.optional]
        ignored = {path for each in needed if not self._own for path in self._only_seemingly_changed(each)}
        tree, conflicts = self._without(needed)
        in_the_way = conflicts - ignored
        if in_the_way and len(needed) < len(steps):
            tree, conflicts = self._without([self._only(s, in_the_way) if s.optional else s for s in steps])
        tree = self._with_files_of(present, tree, ignored)
        merge = TreeMerge(trees.compare(present, tree).files, conflicts - ignored)
        spare_unsaved(self._files, merge)
        splits = {each.optional: self._split(each, in_the_way) for each in steps if each.optional}
        files = tuple(trees.compare(present, tree).paths())
        return UndoPlan(present.hex(), tree.hex(), files, _shown(merge.conflicts), _shown(ignored), splits)

    def _split(self, step: _Step, taken: set[bytes]) -> Split:
        paths = set(self._paths(step))
        return Split(_shown(paths & taken), _shown(paths - taken), self._only(step, taken).before.hex())

    def _step(self, delta: Delta) -> _Step:
        trees = self._trees
        before, after = trees.objects.snapshot(delta.before), trees.objects.snapshot(delta.after)
        if not self._own:
            before = trees.keep(comparable(trees, self._place, before, after), like=before)
        return _Step(before, after, delta.optional)

    def _paths(self, step: _Step) -> Collection[bytes]:
        return self._trees.compare(step.before, step.after).files.keys()

    def _only_seemingly_changed(self, step: _Step) -> list[bytes]:
        """When an ignore rule goes, a file such as `.env` looks added. When one comes, it looks deleted."""
        trees = self._trees
        was, now = (trees.objects.ignored_beside(tree) for tree in (step.before, step.after))
        return [
            path
            for path, (old, new) in trees.compare(step.before, step.after).files.items()
            if (not old and not was.isdisjoint((path, *parents(path))))
            or (not new and not now.isdisjoint((path, *parents(path))) and self._files.status(path))
        ]

    def _only(self, step: _Step, paths: Collection[bytes]) -> _Step:
        return _Step(self._with_files_of(step.before, step.after, paths), step.after)

    def _with_files_of(self, source: bytes, tree: bytes, paths: Collection[bytes]) -> bytes:
        trees = self._trees
        entries = {path: as_file(trees.at(source, path)) for path in paths}
        modes = trees.folder_modes(source, paths) | trees.folder_modes(tree, paths)
        return trees.keep(trees.edit(tree, entries, modes))

    def _without(self, steps: list[_Step]) -> tuple[bytes, set[bytes]]:
        trees, tree, conflicts = self._trees, self._present, set[bytes]()
        for before, after, _ in reversed(self._joined(steps)):
            # Half of a rename would look like somebody's deletion.
            changes = trees.compare(after, before).files if self._own else {}
            done = {path for path, (_, new) in changes.items() if as_file(trees.at(tree, path)) == new}
            tree, more = without_change(trees, before, after, tree, done)
            conflicts |= more
        return tree, conflicts

    def _joined(self, steps: list[_Step]) -> list[_Step]:
        """Steps are one unless others changed their files between them, so what came and went is no clash."""
        joined = steps[:1]
        for step in steps[1:]:
            last = joined[-1]
            between = set(self._paths(_Step(last.after, step.before)))
            if last.after == step.before:
                joined[-1] = _Step(last.before, step.after)
                continue
            if between.isdisjoint(self._paths(last)):
                before, conflicts = without_change(self._trees, last.before, last.after, step.before)
                if not conflicts:
                    joined[-1] = _Step(before, step.after)
                    continue
            joined.append(step)
        return joined


def _shown(paths: Collection[bytes]) -> tuple[str, ...]:
    return tuple(map(shown, sorted(paths)))


def write(trees: Trees, place: Place, plan: UndoPlan) -> None:
    root = os.fsencode(place.root)
    before, after = trees.objects.snapshot(plan.before), trees.objects.snapshot(plan.after)
    if changed := strays(trees, root, before, after):
        raise GraphXError("workspace_changed", f"{changed} changed while the undo was planned", "try again")
    Files(trees.objects, root).apply(trees.compare(before, after))


def branch_standing(origin: str, name: str, commit: str) -> BranchStanding:
    repository, branch = repository_at(os.fsencode(origin)), Branch(name, commit)
    is_in_head = not repository.git.run("merge-base", "--is-ancestor", commit, "HEAD", allow=[1, 128])[0]
    overlaps = False
    if not is_in_head:
        # After a squash or a rebase, a merge of the commit would change nothing. Git 2.38 brought this option.
        code, merged = repository.git.run("merge-tree", "--write-tree", "HEAD", commit, allow=[1, 128, 129])
        is_in_head = not code and merged == repository.git("rev-parse", "HEAD^{tree}")
        overlaps = code == 1 and bool(merged)
    return BranchStanding(tip_of(repository, branch), is_checked_out(repository, branch), is_in_head, overlaps)


def move_branch(origin: str, move: BranchMove, files: str) -> None:
    repository, ref = repository_at(os.fsencode(origin)), f"refs/heads/{move.name}"
    # A git that outlived its caller still holds this.
    with locked((note := os.fsencode(files) + b".branch") + b".lock") as lock:
        for commit in (move.before, move.after):
            unlock_ref(repository.common + b"/" + os.fsencode(ref), commit, note)
        write_durably(note, b"")
        git = Git(repository.directory, repository.root, lock=lock, settings=["core.fsync=all"])
        # The reflog keeps the commit from `git gc`.
        git("update-ref", "--create-reflog", "-m", "graphx: undo", ref, move.after, move.before)
