"""Keeping what a worktree's set-up wrote out of the work: new files are ignored, and edits are put back."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct, msgpack
from msgspec.structs import replace

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.disk import folders_above, parents, read_if_present, shown, write_file
from graphx.adapters.host.workspace.displaced import displaced_note
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.ignored import IgnoredFiles, hidden_record, outside_tagged_caches, written
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.routine import note_routine
from graphx.adapters.host.workspace.rules import IGNORE_FILE
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Change, Difference, Trees, is_unreadable
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import SAVED_IGNORED_BYTES
from graphx.protocol.output import in_build_folder
from graphx.protocol.project import SET_UP, is_manifest
from graphx.protocol.workspace import STAGING, Place, describe_paths, during_set_up

_RULES, _OWN_RULES = b"/info/exclude", b"/info/graphx-exclude"
# A new folder is ignored whole only if it is clearly a tool's. In any other, an agent may yet put its work.
_INSTALLED = re.compile(rb"(?:^|/)(?:node_modules|\.?venv|__pycache__|[^/]+\.(?:egg|dist)-info)$")
_MANY_FILES = 500


class Hidden(Struct):
    """What a worktree has that is no part of the work."""

    copies: set[bytes] = set()
    # The files that the set-up added and that only GraphX has git ignore, each with its content's id.
    added: dict[bytes, bytes] = {}
    # When the set-up last ended, in nanoseconds.
    set_up_at: int = 0

    @staticmethod
    def of(objects: Objects, worktree: Place) -> Hidden:
        saved = read_if_present(hidden_record(objects, worktree))
        return msgpack.decode(saved, type=Hidden) if saved else Hidden()

    def save(self, objects: Objects, worktree: Place) -> None:
        write_durably(hidden_record(objects, worktree), msgpack.encode(self))


def set_aside(workspaces: GitWorkspaces, objects: Objects, place: Place, before: bytes, attempt: str) -> None:
    """A person may have written any of it, so it is put aside first. Safe to repeat."""
    trees, present = Trees(objects), workspaces.survey(objects, place)
    is_staging = place.root.endswith(STAGING)
    files, folders = trees.compare(before, present.tree)
    edits = {path: each for path, each in files.items() if each.old and not any(map(is_unreadable, each))}
    back = {path: Change(each.new, each.old) for path, each in edits.items()}
    lost = {path: Change(each.new, each.old) for path, each in folders.items() if each.old}
    if back or lost:
        if not is_staging:
            # A file may be where a folder comes back.
            in_the_way = {path: Change(files[path].new, None) for path in files.keys() & lost.keys()}
            _put_aside(trees, attempt, before, present.tree, back | in_the_way)
        Files(objects, os.fsencode(place.root)).apply(Difference(back, lost))
        # A `.gitignore` may be among what went back.
        present = workspaces.survey(objects, place)
        files = trees.compare(before, present.tree).files
    new = {path: now for path, (old, now) in files.items() if now and not old}
    if not is_staging:
        alone = {path: new[path] for path in new.keys() & _by_folder(trees, before, new)}
        _put_aside(trees, attempt, before, present.tree, {path: Change(it, None) for path, it in alone.items()})
        hidden = Hidden.of(objects, place)
        hidden.added |= {path: entry.oid for path, entry in alone.items()}
        hidden.set_up_at = time.time_ns()
        hidden.save(objects, place)
    # What is ignored now must stay so, whatever the work does to the rules.
    others = {path for path, writers in written(objects, place).items() if not only_set_up(writers.others)}
    made = _by_folder(trees, before, {*new, *present.ignored_files().keys() - others})
    _exclude(present.repositories, made.union(untracked_packages(workspaces, trees, place, before)))
    if is_staging:
        _note_made_again(trees, place, before, present.ignored_files(), new)


def _note_made_again(
    trees: Trees, staging: Place, before: bytes, ignored: IgnoredFiles, new: Collection[bytes]
) -> None:
    """No person writes in a staging checkout, which was cleared of the set-up's files. So it made these."""
    worktree = replace(staging, root=staging.root.removesuffix(STAGING))
    record, files = written(trees.objects, worktree), Files(trees.objects, os.fsencode(staging.root))
    again = {*new, *outside_tagged_caches(ignored)}.intersection(record)
    own = (path for path in again if only_set_up(record[path].others) and not in_build_folder(shown(path)))
    sizes = {path: status.st_size for path in own if (status := files.status(path))}
    if sum(sizes.values()) <= SAVED_IGNORED_BYTES:
        note_routine(trees, worktree, before, files, {path: it for path in sizes if (it := files.entry(path))})


def _put_aside(trees: Trees, attempt: str, before: bytes, present: bytes, changes: dict[bytes, Change]) -> None:
    """Adds to what is there, since an earlier try may have put some files back already."""
    if changes := {path: each for path, each in changes.items() if each.old and not is_unreadable(each.old)}:
        name = displaced_note(during_set_up(attempt))
        _, old, new = trees.objects.store.noted(name) or (None, None, None)
        modes = trees.folder_modes(present, changes)
        old = trees.keep(trees.edit(old, {path: each.old for path, each in changes.items()}, modes))
        new = trees.keep(trees.edit(new, {path: each.new for path, each in changes.items()}, modes))
        trees.objects.note(name, (before, old, new))


def only_set_up(nodes: Collection[str]) -> bool:
    return {node.rpartition("/")[2] for node in nodes} == {SET_UP}


def untracked_packages(workspaces: GitWorkspaces, trees: Trees, place: Place, tree: bytes) -> set[bytes]:
    return {folder for folder in workspaces.dependency_folders(place) if not trees.at(tree, folder)}


def reveal_lock_files(workspaces: GitWorkspaces, objects: Objects, place: Place) -> None:
    """Any other file of the set-up may hold secrets or be generated, so it stays out."""
    files = Files(objects, os.fsencode(place.root))

    def is_edited_manifest(path: bytes, oid: bytes) -> bool:
        return bool(is_manifest(shown(path)) and (now := files.entry(path)) and now.oid != oid)

    reveal(workspaces, objects, place, is_edited_manifest)


def reveal(
    workspaces: GitWorkspaces, objects: Objects, place: Place, is_wanted: Callable[[bytes, bytes], bool]
) -> None:
    """Make some of `Hidden.added` part of the work."""
    hidden = Hidden.of(objects, place)
    if not (paths := [path for path, oid in hidden.added.items() if is_wanted(path, oid)]):
        return
    repositories = workspaces.survey(objects, place).repositories
    for path in paths:
        prefix, rule = _rule_for(repositories, path)
        for file in (repositories[prefix].directory + name for name in (_RULES, _OWN_RULES)):
            write_file(file, b"\n".join(each for each in read_if_present(file).split(b"\n") if each != rule))
        del hidden.added[path]
    hidden.save(objects, place)


def hide_copies(
    trees: Trees, worktree: Place, tree: bytes, repositories: dict[bytes, Repository], copies: Collection[bytes]
) -> None:
    """A copy such as `.env` must never be committed, though the base lacks its rule or the work removes it."""
    if copies := [path for path in copies if not trees.at(tree, path)]:
        hidden = Hidden.of(trees.objects, worktree)
        hidden.copies.update(copies)
        hidden.save(trees.objects, worktree)
        if repositories[b""].is_git:
            _exclude(repositories, _by_folder(trees, tree, copies))


def refuse_copies(objects: Objects, worktree: Place, added: Iterable[bytes]) -> None:
    """No ignore rule holds against `git add --force`, or against `!.env` in a `.gitignore`."""
    copies = Hidden.of(objects, worktree).copies.intersection(added)
    if found := sorted(shown(path) for path in copies if os.path.basename(path) != IGNORE_FILE):
        raise GraphXError(
            "commit_refused",
            f"the work holds {describe_paths(found)}, which `copy` brought from your ignored files",
            f"have git ignore that in {worktree.root} and take it out of every commit, then `graphx rerun`",
        )


def _by_folder(trees: Trees, before: bytes, files: Collection[bytes]) -> set[bytes]:
    new_folders = {folder for folder in folders_above(files) if not trees.at(before, folder)}
    sizes = Counter(folder for path in files for folder in parents(path) if folder in new_folders)
    installed = set(filter(_INSTALLED.search, sizes))
    whole = installed | (
        {folder for folder, size in sizes.items() if size > _MANY_FILES} - folders_above(installed)
    )
    return {min(whole.intersection(parents(path)), key=len, default=path) for path in files}


def _exclude(repositories: dict[bytes, Repository], paths: Iterable[bytes]) -> None:
    """Have a worktree ignore these files. Each repository is given by its prefix."""
    rules: dict[bytes, set[bytes]] = {prefix: set() for prefix in repositories}
    for path in paths:
        prefix, rule = _rule_for(repositories, path)
        rules[prefix].add(rule)
    for prefix, repository in repositories.items():
        if new := rules[prefix].difference(read_if_present(repository.directory + _OWN_RULES).split(b"\n")):
            _add_rules(repository, b"\n".join([b"", *sorted(new)]))


def _rule_for(prefixes: Iterable[bytes], path: bytes) -> tuple[bytes, bytes]:
    """The prefix of the repository that has a path, and the rule with which that ignores it."""
    prefix = max((each for each in prefixes if path.startswith(each)), key=len)
    return prefix, b"/" + re.sub(rb"[*?[\\ ]", rb"\\\g<0>", path[len(prefix) :]).replace(b"\n", b"?")


def exclude_likewise(made: dict[bytes, Repository], others: dict[bytes, Repository]) -> None:
    """Have a checkout ignore all that was hidden in the worktree whose ignored files it gets."""
    for prefix in made.keys() & others.keys():
        if others[prefix].is_git and (rules := read_if_present(others[prefix].directory + _OWN_RULES)):
            _add_rules(made[prefix], rules)


def _add_rules(repository: Repository, rules: bytes) -> None:
    os.makedirs(repository.directory + b"/info", exist_ok=True)
    for name in (_RULES, _OWN_RULES):
        with open(repository.directory + name, "ab") as file:
            file.write(rules)
