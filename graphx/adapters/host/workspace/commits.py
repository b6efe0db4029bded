"""Making a commit of a merge's changes, and nothing else, on no branch.

The change is turned into the repository's form (line ends, LFS pointers) and merged into HEAD. It is merged
into the index separately, so staged and unstaged work stay what they were.
"""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from graphx.adapters.host.workspace.disk import folders_above, parents, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Git, as_fields, fields, require_trust
from graphx.adapters.host.workspace.repository import Head, Repository
from graphx.adapters.host.workspace.threeway import FileMerger
from graphx.adapters.host.workspace.trees import Change, Difference, Entry, Trees, as_file
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import describe_paths

_NO_ONE = {"name": "GraphX", "email": "graphx@localhost"}
_OPERATIONS = (b"MERGE_HEAD", b"CHERRY_PICK_HEAD", b"REVERT_HEAD", b"rebase-merge", b"rebase-apply")
_ATTRIBUTES = b".gitattributes"
GITLINK = 0o160000
# Settings for a private index, whose every entry is to be in reach.
WHOLE_INDEX = ("core.sparseCheckout=false", "index.sparse=false")

type GitListing = dict[bytes, Entry]
# None removes a path.
type Updates = dict[bytes, Entry | None]


def refusal(cause: str, fix: str) -> GraphXError:
    return GraphXError(
        "commit_refused", f"cannot commit the merge: {cause}", f"{fix}, or merge without `commit`"
    )


class DraftCommit(NamedTuple):
    """A commit that is on no branch yet."""

    onto: Head
    commit: str


class RepositoryBlobs(NamedTuple):
    git: Git

    def read(self, oid: bytes) -> bytes:
        return self.git("cat-file", "blob", oid.hex())

    def add(self, data: bytes) -> bytes:
        return bytes.fromhex(self.git("hash-object", "-w", "--stdin", "--no-filters", stdin=data).decode())


def index_listing(git: Git) -> GitListing:
    return _listing(git("ls-files", "--stage", "-z"), oid_column=1)


def tree_listing(git: Git, tree: str) -> GitListing:
    return _listing(git("ls-tree", "-r", "-z", tree), oid_column=2)


def update_index(git: Git, updates: Updates) -> None:
    if removed := as_fields(path for path, entry in updates.items() if not entry):
        git("update-index", "--force-remove", "-z", "--stdin", stdin=removed)
    added = [b"%o %s\t%s\0" % (e.mode, e.oid.hex().encode(), path) for path, e in updates.items() if e]
    git("update-index", "-z", "--index-info", stdin=b"".join(added))


def identity_of(git: Git) -> dict[str, str]:
    """The author and the committer, as variables. Missing a name is no reason to lose the work."""
    variables: dict[str, str] = {}
    for role in ("GIT_AUTHOR_", "GIT_COMMITTER_"):
        identity = os.fsdecode(git("var", role + "IDENT", allow=[128]))
        name, _, rest = identity.partition(" <")
        for part, value in (("name", name), ("email", rest.partition(">")[0])):
            if not identity:
                known = os.fsdecode(git("config", f"user.{part}", allow=[1]).strip())
                value = os.getenv(role + part.upper()) or known or _NO_ONE[part]
            variables[role + part.upper()] = value
    return variables


class CommitMaker:
    """Makes trees and commits on top of `head`, in a repository whose index and refs it only reads."""

    def __init__(self, trees: Trees, repository: Repository, head: Head, lock: int | None = None) -> None:
        require_trust(repository.directory, repository.root)
        self._trees = trees
        self._repository = repository
        self._lock = lock
        self.head = head
        self.git = self.git_with()
        self.merge = FileMerger(trees.objects, RepositoryBlobs(self.git))

    @cached_property
    def head_tree(self) -> str:
        if self.head.commit:
            return self.git("rev-parse", self.head.commit + "^{tree}").decode().strip()
        return self.git("mktree").decode().strip()

    def check_ready(self) -> None:
        if any(os.path.exists(self._repository.directory + b"/" + name) for name in _OPERATIONS):
            raise refusal("a merge, rebase or cherry-pick is in progress", "finish or abort it")
        if self.git("ls-files", "--unmerged"):
            raise refusal("the index has unresolved conflicts", "resolve them")

    def tree_for(self, changes: Mapping[bytes, Change], before: bytes, after: bytes) -> str:
        """HEAD's tree with the `changes` that lead from snapshot `before` to `after`."""
        self.check_ready()
        old = self.stored({path: change.old for path, change in changes.items()}, before)
        new = self.stored({path: change.new for path, change in changes.items()}, after)
        spelled = self._spellings(new)
        change = {spelled[path]: Change(old[path], new[path]) for path in changes if old[path] != new[path]}
        return self.tree_with(self.updates(self.listing(self.head_tree), change), self.head_tree)

    def tree_with(self, updates: Updates, tree: str) -> str:
        git = self._with_index_of(tree)
        update_index(git, updates)
        # A partial clone lacks the blobs of files that were never checked out.
        return git("write-tree", "--missing-ok").decode().strip()

    def listing(self, tree: str) -> GitListing:
        return tree_listing(self.git, tree)

    def change_to(self, tree: str, start: str | None = None) -> dict[bytes, Change]:
        options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
        listing = fields(self.git("diff-tree", *options, start or self.head_tree, tree))
        change: dict[bytes, Change] = {}
        for summary, path in zip(listing[::2], listing[1::2], strict=True):
            old_mode, new_mode, old_oid, new_oid, _ = summary[1:].split()
            change[path] = Change(_entry(old_mode, old_oid), _entry(new_mode, new_oid))
        return change

    def index_updates(self, tree: str) -> Updates:
        """What the index needs once HEAD has that tree."""
        self.check_ready()
        return self.updates(index_listing(self.git), self.change_to(tree))

    def cleaned(self, message: bytes) -> bytes:
        """A message as `git commit --message` would record it."""
        mode = self.git("config", "commit.cleanup", allow=[1]).strip()
        options = ["--strip-comments"] if mode == b"strip" else []
        return message if mode == b"verbatim" else self.git("stripspace", *options, stdin=message)

    def commit(self, tree: str, message: bytes) -> DraftCommit:
        self.index_updates(tree)
        return DraftCommit(self.head, self.record(tree, message, filter(None, [self.head.commit])))

    def record(self, tree: str, message: bytes, parents: Iterable[str], author: Mapping[str, str] = {}) -> str:
        """Make a commit, whatever the index holds."""
        if not (message := self.cleaned(message)):
            raise refusal("its message is empty", "give it one")
        arguments = [tree, *(word for parent in parents for word in ("-p", parent))]
        if self.signs:
            arguments.append("-S")
        git = self.git_with(environment={**self.identity, **author})
        return git("commit-tree", *arguments, stdin=message).decode().strip()

    @cached_property
    def signs(self) -> bool:
        return self.git("config", "--type=bool", "commit.gpgSign", allow=[1]).strip() == b"true"

    @cached_property
    def identity(self) -> dict[str, str]:
        return identity_of(self.git)

    def stored(self, files: Updates, snapshot: bytes) -> Updates:
        """These files in the form in which `git add` would store them, by the attributes in a snapshot."""
        present = {path: entry for path, entry in files.items() if entry}
        if not present:
            return files
        git = self._with_index_of(self.head_tree, work_tree := self._work_tree(present, snapshot))
        filters = fields(git("check-attr", "-z", "--stdin", "filter", stdin=as_fields(present)))[2::3]
        if not {b"unspecified", b"unset"}.issuperset(filters):
            self._link_the_rest(work_tree, present)
        git("update-index", "--add", "--replace", "-z", "--stdin", stdin=as_fields(present))
        listing = index_listing(git)
        return {path: entry and listing.get(path) for path, entry in files.items()}

    def git_with(
        self,
        work_tree: bytes | None = None,
        index: bytes | None = None,
        environment: Mapping[str, str] | None = None,
        settings: tuple[str, ...] = (),
    ) -> Git:
        variables = {**(environment or {}), **({"GIT_INDEX_FILE": os.fsdecode(index)} if index else {})}
        # The journal will say that the commit is made, so it must survive a power cut.
        settings = ("core.fsync=all", *settings)
        repository = self._repository
        return Git(repository.directory, work_tree or repository.root, variables, self._lock, settings)

    def _with_index_of(self, tree: str, work_tree: bytes | None = None) -> Git:
        git = self.git_with(work_tree, self._trees.objects.scratch() + b"/index", settings=WHOLE_INDEX)
        git("read-tree", tree)
        return git

    def _work_tree(self, files: GitListing, snapshot: bytes) -> bytes:
        """A folder with these files and their attributes."""
        objects = self._trees.objects
        changes = {path: Change(None, entry) for path, entry in files.items()}
        for path in (os.path.join(folder, _ATTRIBUTES) for folder in {b"", *folders_above(files)}):
            if entry := as_file(self._trees.at(snapshot, path)):
                changes.setdefault(path, Change(None, entry))
        work_tree = objects.scratch()
        Files(objects, work_tree).apply(Difference(changes, {}), durable=False, fresh=True)
        return work_tree

    def _link_the_rest(self, work_tree: bytes, files: GitListing) -> None:
        """A filter may be a script in the checkout, and git stores a file unfiltered if it cannot run one."""
        root = self._repository.root
        for folder in (b"", *filter(Files(self._trees.objects, root).is_folder, folders_above(files))):
            for name in set(os.listdir(os.path.join(root, folder))) - {b".git", _ATTRIBUTES}:
                if not os.path.lexists(link := os.path.join(work_tree, folder, name)):
                    os.symlink(os.path.join(root, folder, name), link)

    def _spellings(self, files: Updates) -> dict[bytes, bytes]:
        """Where case is ignored, git goes on spelling a path as it is tracked, until that is deleted."""
        spelled = {path: path for path in files}
        if not self._repository.settings().ignore_case:
            return spelled
        tracked = {**index_listing(self.git), **self.listing(self.head_tree)}
        staying = [path for path in tracked if files.get(path, True)]
        known = {part.lower(): part for path in staying for part in (path, *parents(path))}
        for path in sorted(files.keys() - tracked.keys()):
            name = b""
            for part in path.split(b"/"):
                name = os.path.join(name, part)
                name = known.setdefault(name.lower(), name)
            # Two files on disk stay two.
            spelled[path] = path if name != path and files.get(name) else name
        return spelled

    def updates(self, present: GitListing, change: Mapping[bytes, Change]) -> Updates:
        """Merge a change into a listing of HEAD or of the index."""
        updates: Updates = {}
        tangled: list[bytes] = []
        for path, (old, new) in change.items():
            entry, clean = self.merge(old, present.get(path), new)
            if not clean:
                tangled.append(path)
            elif entry != present.get(path):
                updates[path] = entry
        if added := [path for path, entry in updates.items() if entry and path not in present]:
            # Git would silently drop a file that is in the way of a directory, and the other way round.
            staying = {path for path in present if updates.get(path, True)}
            folders = {path.rpartition(b"/")[0] for path in staying}
            folders = folders.union(*map(parents, folders))
            tangled += [path for path in added if path in folders or not staying.isdisjoint(parents(path))]
        if tangled:
            raise builds_on_uncommitted(tangled)
        return updates


def builds_on_uncommitted(paths: list[bytes]) -> GraphXError:
    named = describe_paths([shown(path) for path in sorted(paths)])
    return refusal(f"its changes build on uncommitted work in {named}", "commit that work first")


def _listing(output: bytes, oid_column: int) -> GitListing:
    rows = ((columns.split(), path) for columns, _, path in (line.partition(b"\t") for line in fields(output)))
    return {path: entry for columns, path in rows if (entry := _entry(columns[0], columns[oid_column]))}


def _entry(mode: bytes, oid: bytes) -> Entry | None:
    return Entry(int(mode, 8), bytes.fromhex(oid.decode())) if int(mode, 8) else None
