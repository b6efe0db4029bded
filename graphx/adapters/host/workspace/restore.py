"""Bringing back a snapshot without losing anything that is not saved."""

from graphx.adapters.host.workspace.disk import parents, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.rules import IGNORE_FILE, Ignored, Rules
from graphx.adapters.host.workspace.trees import Change, Difference, Entry, Trees, is_unreadable
from graphx.protocol.errors import GraphXError


def restore(trees: Trees, rules: Rules, present: bytes, target: bytes) -> bytes:
    """Go from snapshot `present` to `target`. Returns a snapshot of all that there was."""
    files = Files(trees.objects, rules.root)
    changes, folders = trees.compare(present, target)
    coming = {path: change for path, change in changes.items() if change.new and not is_unreadable(change.new)}
    ignored_now = Ignored(rules)
    # What the snapshot could not see may have been there all along.
    unseen = trees.objects.ignored_beside(target)
    unseen |= {path for path, change in changes.items() if is_unreadable(change.new)}
    leaving = {
        path: change
        for path, change in changes.items()
        if not (change.new or is_unreadable(change.old) or ignored_now(path))
        and unseen.isdisjoint((path, *parents(path)))
    }
    aliases = files.aliases(changes)
    saved = _save_overwritten(trees, files, present, coming, leaving, aliases)

    # Nor is anything deleted that the restored rules ignore. So deletions come last, once the rules are
    # back, except of what is in the way.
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
    return saved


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
                f"cannot restore {shown(path)}: {shown(obstacle)} is in the way, and it is ignored or "
                "unreadable, so no snapshot has it; nothing was changed; move it away and try again",
            )
    if not unsaved:
        return present
    modes = {
        parent: mode for path in unsaved for parent in parents(path) if (mode := files.folder_mode(parent))
    }
    saved = trees.edit(present, unsaved, modes)
    trees.objects.keep(saved)
    return saved
