"""Lending a worktree's git directory to an agent for one turn, so that it can commit.

A commit needs the directory itself to be writable, and so a sandbox cannot keep new files out of it. What
git would obey there is therefore saved before the turn and put back after it, before GraphX next runs git.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from msgspec import msgpack

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.commits import identity_of
from graphx.adapters.host.workspace.disk import faults, read_if_present, write_file
from graphx.adapters.host.workspace.git import Git
from graphx.adapters.host.workspace.gitdirs import as_config, own_git_directory
from graphx.protocol.tasks import Job

# These name programs, settings, ignore rules, other repositories, or objects that stand in for others.
_GUARDED = (
    b"config", b"config.worktree", b"commondir", b"gitdir", b"hooks", b"info", b"objects/info", b"refs/replace",
    b"git-crypt", b"crypt", b"graphx-start", b"graphx/python", b"graphx/programs",
)  # fmt: skip
# Like a venv among the worktree's files, the layers here are the agent's to install into.
_LAYERS = b"graphx"
# A sandbox has no signing key, and upkeep in the background would be killed halfway when the turn ends.
_QUIET = ((b"commit.gpgsign", b"false"), (b"gc.auto", b"0"), (b"maintenance.auto", b"false"))

# A mode, and a file's contents or a link's target.
type _Entries = dict[bytes, tuple[int, bytes]]


def lend(job: Job) -> None:
    if not (directory := own_git_directory(job.place)):
        return
    take_back(job)
    with faults(f"prepare {job.place.root} for commits"):
        # git-config(1) spells GIT_AUTHOR_NAME as author.name.
        identity = [
            (name.removeprefix("GIT_").lower().replace("_", ".").encode(), os.fsencode(value))
            for name, value in identity_of(Git(directory, os.fsencode(job.place.root))).items()
        ]
        write_durably(_saved_for(job), msgpack.encode(_entries(directory)))
        with open(directory + b"/config", "ab") as config:
            config.write(b"\n" + as_config([*identity, *_QUIET]))


def take_back(job: Job) -> None:
    """Safe to repeat, and without `lend`."""
    directory = os.fsencode(job.place.root) + b"/.git"
    with faults(f"put back the git settings of {job.place.root}"):
        if not (encoded := read_if_present(_saved_for(job))):
            return
        if os.path.isdir(directory) and not os.path.islink(directory):
            _put_back(directory, msgpack.decode(encoded, type=dict[bytes, tuple[int, bytes]]))
        os.unlink(_saved_for(job))


def _saved_for(job: Job) -> bytes:
    return os.fsencode(job.files) + b".git-settings"


def _put_back(directory: bytes, saved: _Entries) -> None:
    present = _entries(directory)
    for name in (name for name, entry in present.items() if saved.get(name) != entry):
        path = directory + b"/" + name
        with suppress(FileNotFoundError):
            (shutil.rmtree if stat.S_ISDIR(present[name][0]) else os.unlink)(path)
    for name, (mode, data) in saved.items():
        if os.path.lexists(path := directory + b"/" + name):
            continue
        os.makedirs(path if stat.S_ISDIR(mode) else os.path.dirname(path), exist_ok=True)
        if stat.S_ISLNK(mode):
            os.symlink(data, path)
            continue
        if stat.S_ISREG(mode):
            write_file(path, data)
        os.chmod(path, stat.S_IMODE(mode))


def _entries(directory: bytes) -> _Entries:
    """What is guarded, with every link, which could lead a write elsewhere, and the locks of a killed git."""
    entries: _Entries = {}
    for name, mode in _walk(directory, b""):
        path = directory + b"/" + name
        if stat.S_ISLNK(mode):
            entries[name] = mode, os.readlink(path)
        elif _is_guarded(name) or name.endswith(b".lock"):
            entries[name] = (
                mode,
                read_if_present(path) if stat.S_ISREG(mode) and os.access(path, os.R_OK) else b"",
            )
    return entries


def _is_guarded(name: bytes) -> bool:
    return any((name + b"/").startswith(each + b"/") for each in _GUARDED)


def _walk(directory: bytes, prefix: bytes) -> Iterator[tuple[bytes, int]]:
    for entry in list(os.scandir(directory + b"/" + prefix)):
        name, mode = prefix + entry.name, entry.stat(follow_symlinks=False).st_mode
        yield name, mode
        if stat.S_ISDIR(mode) and (prefix != _LAYERS + b"/" or _is_guarded(name)):
            # Taking away a folder's permissions must not hide what is in it.
            if mode & stat.S_IRWXU != stat.S_IRWXU:
                os.chmod(entry.path, mode | stat.S_IRWXU)
            yield from _walk(directory, name + b"/")
