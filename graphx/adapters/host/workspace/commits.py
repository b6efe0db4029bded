"""Committing a merge's changes, and nothing else, on the user's branch.

The change is turned into the repository's form (line ends, LFS pointers) and merged into HEAD and into the
index separately, so staged and unstaged work stay what they were. Under the index's lock, the new index is
written beside the old one, the commit is noted, the branch moves, and the new index takes its place.
"""

import os
import shutil
import time
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from graphx.adapters.host.durable import sync, write_durably
from graphx.adapters.host.workspace.disk import parents, read_if_present, shown
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Git, fields
from graphx.adapters.host.workspace.repository import Head, Repository
from graphx.adapters.host.workspace.snapshots import key_of
from graphx.adapters.host.workspace.threeway import FileMerger
from graphx.adapters.host.workspace.trees import Change, Difference, Entry, Trees, as_file
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import describe_paths

_IDENTITY = ("GIT_AUTHOR_", "GIT_COMMITTER_")
_NO_ONE = {
    role + part: value
    for role in _IDENTITY
    for part, value in (("NAME", "GraphX"), ("EMAIL", "graphx@localhost"))
}
# Editors run `git status` all the time, and it takes the index's lock for a moment.
_LOCK_PATIENCE = 2.0
_OPERATIONS = (b"MERGE_HEAD", b"CHERRY_PICK_HEAD", b"REVERT_HEAD", b"rebase-merge", b"rebase-apply")


def refusal(cause: str, fix: str) -> GraphXError:
    return GraphXError("commit_refused", f"cannot commit the merge: {cause}; {fix}, or merge without `commit`")


class Draft(NamedTuple):
    """A commit that is on no branch yet."""

    onto: Head
    commit: str


class _RepositoryBlobs(NamedTuple):
    git: Git

    def read(self, oid: bytes) -> bytes:
        return self.git("cat-file", "blob", oid.hex())

    def add(self, data: bytes) -> bytes:
        return bytes.fromhex(self.git("hash-object", "-w", "--stdin", "--no-filters", stdin=data).decode())


class CommitTraces:
    """What one attempt's commit leaves in a repository while it is under way."""

    def __init__(self, repository: Repository, files: str) -> None:
        self.repository = repository
        self.token = b"graphx-" + key_of(files)
        self.note = os.fsencode(files) + b".commit"
        self.new_index = repository.directory + b"/" + self.token
        self.index_lock = repository.index + b".lock"

    def noted(self) -> Head:
        """The commit that this attempt was about to put on a branch, if any."""
        return Head(*os.fsdecode(read_if_present(self.note)).split(" "))

    def lock_index(self) -> None:
        """Take git's own lock. As a link it names its owner from the first instant."""
        deadline = time.monotonic() + _LOCK_PATIENCE
        while True:
            try:
                return os.symlink(self.token, self.index_lock)
            except FileExistsError:
                if time.monotonic() > deadline:
                    cause = f"{shown(self.index_lock)} exists"
                    raise refusal(cause, "let the other git finish, or delete that file if none runs") from None
                time.sleep(0.02)

    def unlock(self) -> None:
        """Remove this attempt's lock files. No git that it started may be alive."""
        if not os.path.islink(self.index_lock) or os.readlink(self.index_lock) != self.token:
            return
        commit, branch = self.noted()
        if commit and os.path.exists(self.new_index):
            # A killed `update-ref` leaves locks made just after the note, empty or with our commit in them.
            noted_at = os.stat(self.note).st_mtime
            for ref in (
                self.repository.directory + b"/HEAD",
                self.repository.common + b"/" + os.fsencode(branch),
            ):
                with suppress(FileNotFoundError):
                    is_recent = 0 <= os.stat(ref + b".lock").st_mtime - noted_at < _LOCK_PATIENCE
                    content = read_if_present(ref + b".lock").strip()
                    if content == commit.encode() or (is_recent and not content):
                        os.unlink(ref + b".lock")
        with suppress(FileNotFoundError):
            os.unlink(self.new_index + b".lock")
        os.unlink(self.index_lock)


class Committer:
    """Commits the change from snapshot `before` to `after`."""

    def __init__(self, trees: Trees, traces: CommitTraces, before: bytes, after: bytes, lock: int) -> None:
        self._trees = trees
        self._traces = traces
        self._repository = traces.repository
        self._before, self._after = before, after
        self._lock = lock
        self._git = self._git_with()

    def draft(self, message: str) -> Draft | None:
        """Make the commit and check that it can land, changing nothing. None if there is nothing to commit."""
        if any(os.path.exists(self._repository.directory + b"/" + name) for name in _OPERATIONS):
            raise refusal("a merge, rebase or cherry-pick is in progress", "finish or abort it")
        head = self._repository.head()
        committed = self._git("ls-tree", "-r", "-z", head.commit) if head.commit else b""
        updates = self._updates(committed, oid_column=2)
        if not updates:
            return None
        self._index_updates()
        git = self._with_head_as_index(head)
        git("update-index", "-z", "--index-info", stdin=updates)
        arguments = [git("write-tree").strip(), *(("-p", head.commit) if head.commit else ())]
        if self._git("config", "--type=bool", "commit.gpgSign", allow=[1]).strip() == b"true":
            arguments.append("-S")
        # Missing a name is no reason to lose the work.
        has_name = not self._git.run("var", "GIT_COMMITTER_IDENT", allow=[128])[0]
        git = self._git if has_name else self._git_with(environment=_NO_ONE)
        text = message.rstrip("\n").encode(errors="replace") + b"\n"
        return Draft(head, git("commit-tree", *arguments, stdin=text).decode().strip())

    def has_landed(self) -> bool:
        commit, branch = self._traces.noted()
        test = ("merge-base", "--is-ancestor", commit, branch or "HEAD")
        return bool(commit) and not self._git.run(*test, allow=[1, 128])[0]

    def land(self, draft: Draft | None) -> None:
        """Move the branch to `draft` and update the index. With None, finish a commit that has landed."""
        traces = self._traces
        if not draft and not os.path.exists(traces.new_index):
            return
        traces.lock_index()
        try:
            self._write_new_index()
            if draft:
                if self._repository.head() != draft.onto:
                    raise refusal("HEAD moved meanwhile", "run the merge again")
                write_durably(traces.note, os.fsencode(f"{draft.commit} {draft.onto.branch}"))
                self._git("update-ref", "-m", "commit: GraphX merge", "HEAD", draft.commit, draft.onto.commit)
            os.replace(traces.new_index, self._repository.index)
            sync(self._repository.directory, device=True)
        except (GraphXError, OSError):
            if not self.has_landed():
                with suppress(FileNotFoundError):
                    os.unlink(traces.new_index)
            raise
        finally:
            traces.unlock()

    def _write_new_index(self) -> None:
        git = self._git_with(index=self._traces.new_index)
        if os.path.exists(self._repository.index):
            # Git compares an index's time with its entries', so that is copied too.
            shutil.copy2(self._repository.index, self._traces.new_index)
        else:
            git("read-tree", "--empty")
        git("update-index", "-z", "--index-info", stdin=self._index_updates())
        git("update-index", "-q", "--ignore-submodules", "--refresh", allow=[1])

    def _index_updates(self) -> bytes:
        if self._git("ls-files", "--unmerged"):
            raise refusal("the index has unresolved conflicts", "resolve them")
        return self._updates(self._git("ls-files", "--stage", "-z"), oid_column=1)

    def _updates(self, listing: bytes, oid_column: int) -> bytes:
        """Merge the change into a listing of HEAD or of the index, as input for `update-index --index-info`."""
        present = {path: columns for columns, _, path in (line.partition(b"\t") for line in fields(listing))}
        merge = FileMerger(self._trees.objects, _RepositoryBlobs(self._git))
        lines: list[bytes] = []
        added: list[bytes] = []
        tangled: list[bytes] = []
        for path, (old, new) in self._change.items():
            columns = present.get(path, b"").split()
            ours = _entry(columns[0], columns[oid_column]) if columns else None
            entry, clean = merge(old, ours, new)
            if not clean:
                tangled.append(path)
            elif entry and entry != ours:
                lines.append(b"%o %s\t%s\0" % (entry.mode, entry.oid.hex().encode(), path))
                added += [] if ours else [path]
            elif ours and not entry:
                lines.insert(0, b"0 %s\t%s\0" % (ours.oid.hex().encode(), path))
                del present[path]
        if added:
            # Git would silently drop a file that is in the way of a directory, and the other way round.
            folders = {path.rpartition(b"/")[0] for path in present}
            folders = folders.union(*map(parents, folders))
            tangled += [
                path for path in added if path in folders or not present.keys().isdisjoint(parents(path))
            ]
        if tangled:
            paths = describe_paths([shown(path) for path in sorted(tangled)])
            raise refusal(f"its changes build on uncommitted work in {paths}", "commit that work first")
        return b"".join(lines)

    @cached_property
    def _change(self) -> dict[bytes, Change]:
        """The change in the form in which `git add` would store it."""
        paths = self._trees.compare(self._before, self._after).files.keys()
        old, new = (self._staged(tree, list(paths)) for tree in (self._before, self._after))
        listing = fields(self._git("diff-tree", "-r", "-z", "--no-renames", old, new))
        change: dict[bytes, Change] = {}
        for summary, path in zip(listing[::2], listing[1::2], strict=True):
            old_mode, new_mode, old_oid, new_oid, _ = summary[1:].split()
            if path in paths:
                change[path] = Change(_entry(old_mode, old_oid), _entry(new_mode, new_oid))
        return change

    def _staged(self, snapshot: bytes, paths: list[bytes]) -> bytes:
        """HEAD's tree with these paths as a snapshot has them."""
        folders = {b""}.union(*map(parents, paths))
        attributes = [(folder + b"/.gitattributes").lstrip(b"/") for folder in folders]
        entries = {path: as_file(self._trees.at(snapshot, path)) for path in (*paths, *attributes)}
        work_tree = self._trees.objects.scratch()
        files = {path: Change(None, entry) for path, entry in entries.items() if entry}
        Files(self._trees.objects, work_tree).apply(Difference(files, {}), durable=False, fresh=True)
        git = self._with_head_as_index(self._repository.head(), work_tree)
        for options, present in ((["--force-remove"], False), (["--add", "--replace"], True)):
            if chosen := b"".join(path + b"\0" for path in paths if (path in files) == present):
                git("update-index", *options, "-z", "--stdin", stdin=chosen)
        return git("write-tree").strip()

    def _with_head_as_index(self, head: Head, work_tree: bytes | None = None) -> Git:
        git = self._git_with(work_tree, self._trees.objects.scratch() + b"/index")
        git("read-tree", head.commit or "--empty")
        return git

    def _git_with(
        self,
        work_tree: bytes | None = None,
        index: bytes | None = None,
        environment: dict[str, str] | None = None,
    ) -> Git:
        variables = (environment or {}) | {k: v for k, v in os.environ.items() if k.startswith(_IDENTITY) and v}
        # The journal will say that the commit is made, so it must survive a power cut.
        variables |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.fsync", "GIT_CONFIG_VALUE_0": "all"}
        if index:
            variables["GIT_INDEX_FILE"] = os.fsdecode(index)
        return Git(self._repository.directory, work_tree or self._repository.root, variables, self._lock)


def _entry(mode: bytes, oid: bytes) -> Entry | None:
    return Entry(int(mode, 8), bytes.fromhex(oid.decode())) if int(mode, 8) else None
