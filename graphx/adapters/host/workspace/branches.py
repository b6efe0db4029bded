"""Putting a commit on the user's branch.

Under the index's lock, the new index is written beside the old one, the commit is noted, the branch moves,
and the new index takes its place. A later host can tell from those files how far this got.
"""

import os
import shutil
import time
from contextlib import suppress

from graphx.adapters.host.durable import sync, write_durably
from graphx.adapters.host.workspace.commits import CommitMaker, DraftCommit, Updates, refusal, update_index
from graphx.adapters.host.workspace.disk import key_of, read_if_present, shown
from graphx.adapters.host.workspace.git import Git, Stopper, as_fields, fields
from graphx.adapters.host.workspace.repository import Head, Repository
from graphx.protocol.errors import GraphXError

# Editors run `git status` all the time, and it takes the index's lock for a moment.
_LOCK_PATIENCE = 2.0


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
            unlock_ref(self.repository.directory + b"/HEAD", commit, self.note)
            unlock_ref(self.repository.common + b"/" + os.fsencode(branch), commit, self.note)
        with suppress(FileNotFoundError):
            os.unlink(self.new_index + b".lock")
        os.unlink(self.index_lock)

    def has_landed(self) -> bool:
        commit, branch = self.noted()
        test = ("merge-base", "--is-ancestor", commit, branch or "HEAD")
        return bool(commit) and not self.repository.git.run(*test, allow=[1, 128])[0]


def unlock_ref(ref: bytes, commit: str, note: bytes) -> None:
    """A killed `update-ref` leaves a lock that has its commit, or is empty and made just after the `note`."""
    with suppress(FileNotFoundError):
        is_recent = 0 <= os.stat(ref + b".lock").st_mtime - os.stat(note).st_mtime < _LOCK_PATIENCE
        content = read_if_present(ref + b".lock").strip()
        if content == commit.encode() or (is_recent and not content):
            os.unlink(ref + b".lock")


def land(committer: CommitMaker, traces: CommitTraces, draft: DraftCommit, stopper: Stopper) -> None:
    """Move the branch to `draft` and update the index, or do whichever of these is left."""
    has_landed, repository = traces.has_landed(), traces.repository
    if has_landed and not os.path.exists(traces.new_index):
        return
    traces.lock_index()
    try:
        git = _write_new_index(committer, traces, draft)
        if not has_landed:
            # This runs the user's filters, which may be slow.
            with stopper.watching():
                git("update-index", "-q", "--ignore-submodules", "--refresh", allow=[1])
            stopper.check()
            if repository.head() != draft.onto:
                raise GraphXError("workspace_changed", "HEAD moved while the merge landed", "try again")
            subject = committer.git("cat-file", "commit", draft.commit).partition(b"\n\n")[2].split(b"\n")[0]
            write_durably(traces.note, os.fsencode(f"{draft.commit} {draft.onto.branch}"))
            committer.git("update-ref", "-m", b"commit: " + subject, "HEAD", draft.commit, draft.onto.commit)
        os.replace(traces.new_index, repository.index)
        sync(repository.directory, device=True)
    except GraphXError, OSError:
        if not traces.has_landed():
            with suppress(FileNotFoundError):
                os.unlink(traces.new_index)
        raise
    finally:
        traces.unlock()


def _write_new_index(committer: CommitMaker, traces: CommitTraces, draft: DraftCommit) -> Git:
    git = committer.git_with(index=traces.new_index)
    if os.path.exists(traces.repository.index):
        # Git compares an index's time with its entries', so that is copied too.
        shutil.copy2(traces.repository.index, traces.new_index)
    else:
        git("read-tree", "--empty")
    _update_keeping_flags(git, committer.index_updates(draft.commit))
    return git


def _update_keeping_flags(git: Git, updates: Updates) -> None:
    """Replacing an entry clears its flags, which may be all that keeps a local password out of a commit."""
    # The tag is S for skip-worktree, and in lower case for assume-unchanged.
    tags = {line[2:]: line[:1] for line in fields(git("ls-files", "-v", "-z")) if updates.get(line[2:])}
    update_index(git, updates)
    for option, paths in (
        ("--skip-worktree", [path for path, tag in tags.items() if tag.upper() == b"S"]),
        ("--assume-unchanged", [path for path, tag in tags.items() if tag.islower()]),
    ):
        if paths:
            git("update-index", option, "-z", "--stdin", stdin=as_fields(paths))
