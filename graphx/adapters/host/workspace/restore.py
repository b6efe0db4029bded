"""Bringing back a snapshot, or taking back one change, without losing anything that is not saved."""

from collections.abc import Collection

from graphx.adapters.host.workspace.disk import parents, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.repository import git_directory
from graphx.adapters.host.workspace.rules import IGNORE_FILE, Ignored, Rules
from graphx.adapters.host.workspace.threeway import merge_trees
from graphx.adapters.host.workspace.trees import Change, Difference, Entry, Trees, as_file, is_unreadable
from graphx.protocol.errors import GraphXError


class Restore:
    """One try at bringing back snapshot `to`. A later try with the same `name` finishes it.

    Before any file changes, the store notes what was saved and what is to come. A later try finds some files
    gone back already, and learns from the note what they were.
    """

    def __init__(self, trees: Trees, rules: Rules, name: bytes, to: bytes) -> None:
        self._trees, self._rules, self._name, self._to = trees, rules, name, to
        noted = trees.objects.store.noted(name)
        self._first_saved = noted[1] if noted else None
        self._begun = trees.compare(noted[1], noted[2]).files if noted else {}

    def whole(self, present: bytes, spared: Collection[bytes]) -> bytes:
        """Bring back all of `to` but the paths `spared`. Returns a snapshot of all that there was."""
        objects, finished = self._trees.objects, self._name + b".finished"
        if not self._first_saved and present == self._to and (noted := objects.store.noted(finished)):
            return noted[1]
        saved = self._go(present, self._to, spared)
        # From here on, a tree that differs from `to` holds new work, and calls for a restore of its own.
        objects.note(finished, (self._to, saved))
        objects.store.drop_note(self._name)
        return saved

    def one_change(self, present: bytes, after: bytes, spared: Collection[bytes]) -> bytes:
        """As `whole`, but take back only the change from `to` to `after`."""
        return self._go(present, self._undoing(present, after), spared)

    def _undoing(self, present: bytes, after: bytes) -> bytes:
        """A file whose later edits clash with the change goes back whole."""
        trees = self._trees
        done = {path for path, change in self._begun.items() if as_file(trees.at(present, path)) == change.new}
        return without_change(trees, self._to, after, present, done)[0]

    def _go(self, present: bytes, target: bytes, spared: Collection[bytes]) -> bytes:
        trees = self._trees
        files = Files(trees.objects, self._rules.root)
        changes, folders = trees.compare(present, trees.without(target, spared))
        coming = {path: each for path, each in changes.items() if each.new and not is_unreadable(each.new)}
        ignored_now = Ignored(self._rules)
        # What the snapshot could not see may have been there all along.
        unseen = trees.objects.ignored_beside(self._to)
        _require_repositories(trees, self._rules.root, self._to, unseen)
        unseen |= {path for path, change in changes.items() if is_unreadable(change.new)}
        leaving = {
            path: change
            for path, change in changes.items()
            if not (change.new or is_unreadable(change.old) or ignored_now(path))
            and unseen.isdisjoint((path, *parents(path)))
        }
        aliases = files.aliases(changes)
        saved = _save_overwritten(trees, files, present, coming, leaving, aliases)
        if self._first_saved:
            gone = {path: change.old for path, change in self._begun.items() if path not in changes}
            saved = trees.keep(trees.edit(saved, gone, trees.folder_modes(self._first_saved, gone)))
        if changes:
            trees.objects.note(self._name, (self._to, saved, target))
        _apply(files, self._rules, Difference(coming, folders), leaving, aliases)
        return saved


def without_change(
    trees: Trees, before: bytes, after: bytes, present: bytes, done: Collection[bytes] = ()
) -> tuple[bytes, set[bytes]]:
    """`present` less the change from `before` to `after`, and the paths that clash, which go back whole."""
    files, folders = trees.compare(after, before)
    wanted = {path: change for path, change in files.items() if path not in done}
    changes, conflicts = merge_trees(trees, after, present, before, wanted)
    edits = {path: change.new for path, change in changes.items()}
    edits |= {path: as_file(trees.at(before, path)) for path in conflicts}
    modes = trees.folder_modes(before, edits) | trees.folder_modes(present, edits)
    for path, (old, new) in folders.items():
        if old and new and (now := trees.at(present, path)) and now.mode == old.mode:
            modes[path] = new.mode
    tree = trees.keep(trees.edit(present, edits, modes))
    # Where a file and a folder want one name, one of them is pushed out.
    conflicts |= trees.compare(present, tree).files.keys() - edits.keys()
    return tree, conflicts | {path for path, entry in edits.items() if as_file(trees.at(tree, path)) != entry}


def _require_repositories(trees: Trees, root: bytes, to: bytes, unseen: Collection[bytes]) -> None:
    """Files without their history would pass for the repository that was there."""
    for folder in sorted(path.removesuffix(b"/.git") for path in unseen if path.endswith(b"/.git")):
        if trees.at(to, folder) and not git_directory(root + b"/" + folder):
            raise GraphXError(
                "restore_blocked",
                f"cannot restore the repository {shown(folder)}: its .git is gone, and no snapshot has that; "
                "nothing was changed",
                "clone it again, or `git init` it to get only its files, and try again",
            )


def _apply(
    files: Files, rules: Rules, difference: Difference, leaving: dict[bytes, Change], aliases: set[bytes]
) -> None:
    coming, folders = difference
    # Nothing is deleted that the restored rules ignore. So deletions come last, once the rules are back,
    # except of what is in the way.
    needed = aliases.union(*map(parents, coming))
    in_the_way = [path for path in leaving if path in needed or not coming.keys().isdisjoint(parents(path))]
    early = {path: leaving.pop(path) for path in in_the_way}
    made = {path: change for path, change in folders.items() if change.new}
    files.apply(Difference(early | coming, made))
    extra_rules = [path for path in leaving if path.rpartition(b"/")[2] == IGNORE_FILE]
    ignored = Ignored(rules)
    gone = {path: leaving.pop(path) for path in extra_rules if not ignored(path)}
    files.apply(Difference(gone, {}))
    ignored = Ignored(rules)
    gone = {path: change for path, change in leaving.items() if not ignored(path)}
    files.apply(Difference(gone, {path: change for path, change in folders.items() if not change.new}))


def _save_overwritten(
    trees: Trees,
    files: Files,
    present: bytes,
    coming: dict[bytes, Change],
    leaving: dict[bytes, Change],
    aliases: set[bytes],
) -> bytes:
    """Add to `present` the files, ignored by now, that the restore will replace. Refuse if it must do more."""
    unsaved: dict[bytes, Entry | None] = {}
    for path, (old, _) in coming.items():
        if not old and path not in aliases and (old := files.entry(path)):
            unsaved[path] = old
        if obstacle := path if is_unreadable(old) else files.obstacle(path, leaving):
            raise GraphXError(
                "restore_blocked",
                f"cannot restore {shown(path)}: {shown(obstacle)} is in the way, "
                "and it is ignored or unreadable, so no snapshot has it; nothing was changed",
                "move it away and try again",
            )
    if not unsaved:
        return present
    return trees.keep(trees.edit(present, unsaved, files.folder_modes(unsaved)))
