"""Keeping what a worktree's set-up wrote out of the work: new files are ignored, and edits are put back."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable

from graphx.adapters.host.workspace.disk import folders_above, parents, read_if_present
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.adapters.host.workspace.trees import Change, Difference, Trees, is_unreadable
from graphx.protocol.workspace import Place

_RULES, _OWN_RULES = b"/info/exclude", b"/info/graphx-exclude"
# A new folder is ignored whole only if it is clearly a tool's. In any other, an agent may yet put its work.
_INSTALLED = re.compile(rb"(?:^|/)(?:node_modules|\.?venv|__pycache__|[^/]+\.(?:egg|dist)-info)$")
_MANY_FILES = 500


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
    files, folders = trees.compare(before, present.tree)
    new = [path for path, each in files.items() if not each.old]
    _exclude(present.repositories, _by_folder(new, {path for path, each in folders.items() if not each.old}))


def hide_copies(trees: Trees, before: Survey, copies: Collection[bytes]) -> None:
    """A copy such as `.env` must never be committed, though the base lacks its rule or the work removes it."""
    new_folders = {folder for folder in folders_above(copies) if not trees.at(before.tree, folder)}
    _exclude(before.repositories, _by_folder(copies, new_folders))


def _by_folder(files: Collection[bytes], new_folders: Collection[bytes]) -> set[bytes]:
    sizes = Counter(folder for path in files for folder in parents(path) if folder in new_folders)
    installed = set(filter(_INSTALLED.search, sizes))
    whole = installed | (
        {folder for folder, size in sizes.items() if size > _MANY_FILES} - folders_above(installed)
    )
    return {min(whole.intersection(parents(path)), key=len, default=path) for path in files}


def _exclude(repositories: dict[bytes, Repository], paths: Iterable[bytes]) -> None:
    """Have a worktree ignore these files. Each repository is given by its prefix."""
    for path in paths:
        prefix = max((each for each in repositories if path.startswith(each)), key=len)
        rule = re.sub(rb"[*?[\\ ]", rb"\\\g<0>", path[len(prefix) :]).replace(b"\n", b"?")
        _add_rules(repositories[prefix], b"\n/" + rule)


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
