"""Keeping what a worktree's set-up wrote out of the work: new files are ignored, and edits are put back."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec import Struct, msgpack
from msgspec.structs import replace

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.checkouts import delete_folder
from graphx.adapters.host.workspace.disk import folders_above, parents, read_if_present, shown, write_file
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.ignored import hidden_record, written
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.rules import IGNORE_FILE
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.trees import Change, Difference, Trees, is_unreadable
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import SET_UP, is_manifest
from graphx.protocol.workspace import STAGING, Place, describe_paths

_RULES, _OWN_RULES = b"/info/exclude", b"/info/graphx-exclude"
# A new folder is ignored whole only if it is clearly a tool's. In any other, an agent may yet put its work.
_INSTALLED = re.compile(rb"(?:^|/)(?:node_modules|\.?venv|__pycache__|[^/]+\.(?:egg|dist)-info)$")
_MANY_FILES = 500


class Hidden(Struct):
    """What a worktree has that is no part of the work."""

    copies: set[bytes] = set()
    # The files that the set-up added and that only GraphX has git ignore, each with its content's id.
    added: dict[bytes, bytes] = {}

    @staticmethod
    def of(objects: Objects, worktree: Place) -> "Hidden":
        saved = read_if_present(hidden_record(objects, worktree))
        return msgpack.decode(saved, type=Hidden) if saved else Hidden()

    def save(self, objects: Objects, worktree: Place) -> None:
        write_durably(hidden_record(objects, worktree), msgpack.encode(self))


def set_aside(workspaces: GitWorkspaces, objects: Objects, place: Place, before: bytes) -> None:
    """Safe to repeat."""
    trees = Trees(objects)
    files, folders = trees.compare(before, workspaces.survey(objects, place).tree)
    edits = {path: each for path, each in files.items() if each.old and not any(map(is_unreadable, each))}
    back = {path: Change(each.new, each.old) for path, each in edits.items()}
    lost = {path: Change(each.new, each.old) for path, each in folders.items() if each.old}
    if back or lost:
        Files(objects, os.fsencode(place.root)).apply(Difference(back, lost))
    # Measured anew, since a `.gitignore` may be among what went back.
    present = workspaces.survey(objects, place)
    new = {
        path: now.oid
        for path, (old, now) in trees.compare(before, present.tree).files.items()
        if now and not old
    }
    if not place.root.endswith(STAGING):
        hidden = Hidden.of(objects, place)
        alone = _by_folder(trees, before, new)
        hidden.added |= {path: new[path] for path in new.keys() & alone}
        hidden.save(objects, place)
    # What is ignored now must stay so, whatever the work does to the rules.
    others = {path for path, writers in written(objects, place).items() if not _only_set_up(writers.others)}
    made = _by_folder(trees, before, {*new, *present.ignored_files().keys() - others})
    _exclude(present.repositories, made.union(_untracked_packages(workspaces, trees, place, before)))


def clear(workspaces: GitWorkspaces, objects: Objects, place: Place, *, packages: bool) -> None:
    """Many set-ups pass over what is there, or fail on it. Safe to repeat."""
    worktree = replace(place, root=place.root.removesuffix(STAGING))
    present, root = workspaces.survey(objects, place), os.fsencode(place.root) + b"/"
    copies, record = Hidden.of(objects, worktree).copies, written(objects, worktree)
    for path in record.keys() & present.ignored_files().keys() - copies:
        # An agent's version is kept in the worktree. A merge's checkout never has that.
        if _only_set_up(record[path].others) and not (record[path].agent and place == worktree):
            os.unlink(root + path)
            for folder in sorted(parents(path), key=len, reverse=True):
                with suppress(OSError):
                    os.rmdir(root + folder)
    if packages:
        installed = _untracked_packages(workspaces, Trees(objects), place, present.tree)
        for folder in installed - folders_above(copies):
            delete_folder(root + folder)


def _only_set_up(nodes: Collection[str]) -> bool:
    return {node.rpartition("/")[2] for node in nodes} == {SET_UP}


def _untracked_packages(workspaces: GitWorkspaces, trees: Trees, place: Place, tree: bytes) -> set[bytes]:
    return {folder for folder in workspaces.dependency_folders(place) if not trees.at(tree, folder)}


def reveal_lock_files(workspaces: GitWorkspaces, objects: Objects, place: Place) -> None:
    """Any other file of the set-up may hold secrets or be generated, so it stays out."""
    hidden, files = Hidden.of(objects, place), Files(objects, os.fsencode(place.root))
    for path, oid in list(hidden.added.items()):
        if is_manifest(shown(path)) and (now := files.entry(path)) and now.oid != oid:
            repositories = workspaces.survey(objects, place).repositories
            prefix, rule = _rule_for(repositories, path)
            for file in (repositories[prefix].directory + name for name in (_RULES, _OWN_RULES)):
                write_file(
                    file, b"\n".join(each for each in read_if_present(file).split(b"\n") if each != rule)
                )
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
