"""The notary port: comparing a commit with a snapshot, and keeping its receipt as a git note."""

import os
import random
import stat
import time

from graphx.adapters.host import signing
from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.branches import unlock_ref
from graphx.adapters.host.workspace.commits import GITLINK, CommitMaker, RepositoryBlobs, Updates
from graphx.adapters.host.workspace.disk import faults, locked, read_if_present, shown
from graphx.adapters.host.workspace.git import Git, start_program
from graphx.adapters.host.workspace.repository import Head, Repository, repository_at
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.trees import Entry, Trees, as_folder, is_unreadable
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.receipts import FETCHED_NOTES_REF, NOTES_REF, Commit, Mismatch
from graphx.protocol.workspace import Place
lazy from graphx.adapters.host.publishing.planning import remote_of

# `git replace` could make one commit read as another.
_AS_STORED = {"GIT_NO_REPLACE_OBJECTS": "1"}
# How often a note is tried while the ref stands still, as under another's lock.
_LOCKED_TRIES = 10


class GitNotary:
    def __init__(self, workspaces: GitWorkspaces) -> None:
        self._workspaces = workspaces

    def commit(self, directory: str, revision: str) -> Commit | None:
        git = _git_in(directory)
        # In two steps, as a suffix would become part of a revision such as `:/text`.
        commit = (named := _parse(git, revision)) and _parse(git, f"{named}^{{commit}}")
        return Commit(commit, _parse(git, f"{commit}^{{tree}}")) if commit else None

    def differences(self, place: Place, snapshot: str, commit: str) -> dict[str, Mismatch]:
        with self._workspaces.open(place, "compare a commit with snapshots of") as objects:
            repository = repository_at(os.fsencode(place.root))
            found = _differences(Trees(objects), repository, objects.snapshot(snapshot), commit)
            return {shown(path): how for path, how in sorted(found.items())}

    def note(self, directory: str, commit: str) -> bytes | None:
        return _note(_git_in(directory), NOTES_REF, commit)

    def fetched_notes(self, directory: str, commit: str) -> list[bytes]:
        git = _git_in(directory)
        refs = git("for-each-ref", "--format=%(refname)", FETCHED_NOTES_REF.format(remote="**")).split()
        return [note for ref in refs if (note := _note(git, os.fsdecode(ref), commit))]

    def send_note(self, directory: str, commit: str, branch: Branch | None) -> str:
        with faults("push the receipt"):
            remote = remote_of(repository_at(os.fsencode(directory)), branch)
            remote.send_note(commit, replaces=True)
        return remote.name

    def keep_note(self, place: Place, commit: str, note: bytes, files: str) -> None:
        """`git notes add` would drop a note that another process adds meanwhile, so this compares and swaps."""
        repository, trace = repository_at(os.fsencode(place.root)), os.fsencode(files)
        os.makedirs(os.path.dirname(trace), 0o700, exist_ok=True)
        with self._workspaces.open(place, "keep a receipt in") as objects, locked(trace + b".lock") as lock:
            if earlier := read_if_present(trace).decode():
                unlock_ref(repository.common + b"/" + NOTES_REF.encode(), earlier, trace)
            tries = 0
            while True:
                tip = _parse(repository.git, NOTES_REF)
                try:
                    return _add_note(
                        CommitMaker(Trees(objects), repository, Head(tip), lock), commit, note, trace
                    )
                except GraphXError:
                    tries += _parse(repository.git, NOTES_REF) == tip
                    if tries == _LOCKED_TRIES:
                        raise
                    time.sleep(random.uniform(0, 0.1))

    def sign(self, directory: str, message: bytes) -> bytes | None:
        git = _git_in(directory)

        def setting(name: str, *options: str) -> str:
            return os.fsdecode(git("config", *options, "--get", name, allow=[1])).strip()

        if setting("gpg.format") != "ssh" or not (key := setting("user.signingKey", "--type=path")):
            return None
        with faults("sign the receipt"):
            return signing.sign(
                message, key, setting("gpg.ssh.program", "--type=path") or "ssh-keygen", directory
            )

    def signer(self, message: bytes, signature: bytes, allowed_signers: bytes) -> str:
        with faults("check the signature"):
            return signing.signer(message, signature, allowed_signers)


def _git_in(directory: str) -> Git:
    """The repository as git finds it, which may be bare."""
    with (
        faults("run git"),
        start_program(["rev-parse", "--absolute-git-dir"], os.fsencode(directory), {}) as process,
    ):
        found, errors = process.communicate()
    if process.returncode:
        cause = f"git finds no repository in {directory} ({' '.join(shown(errors).split())})"
        raise GraphXError("workspace_missing", cause, "go to one, or name it with `-C`")
    return Git(found.removesuffix(b"\n"), None, _AS_STORED)


def _note(git: Git, ref: str, commit: str) -> bytes | None:
    blob = git("notes", f"--ref={ref}", "list", commit, allow=[1]).strip()
    return git("cat-file", "blob", blob) if blob else None


def _parse(git: Git, revision: str) -> str:
    if "\0" in revision or revision.startswith("^"):
        return ""
    code, found = git.run("rev-parse", "--quiet", "--verify", "--end-of-options", revision, allow=[1, 128])
    return "" if code else found.decode().strip()


def _add_note(notes: CommitMaker, commit: str, note: bytes, trace: bytes) -> None:
    # Git reads a note at any depth, and joins those that it finds for one commit.
    flat, shallow, deep = (
        "/".join([*(commit[at : at + 2] for at in range(0, cut, 2)), commit[cut:]]).encode()
        for cut in (0, 2, 4)
    )
    entry = Entry(0o100644, RepositoryBlobs(notes.git).add(note))
    tree, tip = notes.tree_with({flat: None, deep: None, shallow: entry}, notes.head_tree), notes.head.commit
    if tree != notes.head_tree:
        git, parents = notes.git_with(environment=notes.identity), ("-p", tip) if tip else ()
        made = git("commit-tree", "--no-gpg-sign", *parents, "-m", f"Receipt for {commit}", tree).strip()
        write_durably(trace, made)
        git("update-ref", NOTES_REF, made, tip)


def _differences(trees: Trees, repository: Repository, snapshot: bytes, commit: str) -> dict[bytes, Mismatch]:
    """A file is the same if `git add` would store it as the commit has it."""
    maker, found = CommitMaker(trees, repository, Head(commit)), dict[bytes, Mismatch]()
    committed = maker.listing(commit)
    submodules = {path + b"/": entry.oid.hex() for path, entry in committed.items() if entry.mode == GITLINK}
    for prefix, pinned in submodules.items():
        del committed[prefix[:-1]]
        # One that is not checked out is as in a fresh clone.
        if folder := as_folder(trees.at(snapshot, prefix[:-1])):
            inner = repository_at(repository.root + b"/" + prefix[:-1])
            if inner.is_git and _parse(inner.git, f"{pinned}^{{commit}}"):
                for path, how in _differences(trees, inner, folder.oid, pinned).items():
                    found[prefix + path] = how
            else:
                found[prefix] = "differs"
    inside = tuple(submodules)
    seen = {path: entry for path, entry in trees.files(snapshot).items() if not path.startswith(inside)}
    both = {path for path in committed.keys() & seen.keys() if not is_unreadable(seen[path])}
    unlike: Updates = {path: seen[path] for path in both if _in_git(seen[path]) != committed[path]}
    changed = {path for path, entry in maker.stored(unlike, snapshot).items() if entry != committed[path]}
    for path in changed | (seen.keys() - both) | (committed.keys() - seen.keys()):
        found[path] = "differs" if path in seen else "unmeasured"
    return found


def _in_git(file: Entry) -> Entry:
    """Of its permissions, git keeps only whether the owner may execute it."""
    if stat.S_ISLNK(file.mode):
        return file
    return Entry(0o100755 if file.mode & stat.S_IXUSR else 0o100644, file.oid)
