"""A git directory of its own for a checkout.

A linked worktree shares its configuration, hooks and refs with the user's repository, so any `git config` in
it changes them. This one starts with copies of those, and only reads the user's objects, as alternates.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from msgspec import DecodeError, msgpack

from graphx.adapters.host.workspace.disk import read_if_present, write_file
from graphx.adapters.host.workspace.git import Git, fields
from graphx.adapters.host.workspace.repository import Repository
from graphx.protocol.values import Record
from graphx.protocol.workspace import Place

# A key, and its value unless it stands alone.
type _Setting = tuple[bytes, bytes | None]

HEAD_LOG = b"/logs/HEAD"
_START_FILE = b"/graphx-start"
# The last two hold the keys of git-crypt and the filters of transcrypt.
_SHARED_FILES = (b"info/exclude", b"info/attributes", b"info/grafts", b"shallow", b"git-crypt", b"crypt")
_UNSHARED_REFS = (b"refs/stash", b"refs/bisect/", b"refs/rewritten/", b"refs/worktree/")
# These describe the other directory's layout, or would let a command here write to it.
_UNSHARED_KEYS = re.compile(
    rb"core\.(bare|worktree|repositoryformatversion)|include(if)?\..*"
    rb"|extensions\.(refstorage|worktreeconfig|relativeworktrees)"
)
_PATH_KEYS = re.compile(rb"core\.(excludesfile|hookspath)|remote\..*\.(push)?url")


class StartingPoint(Record, frozen=True):
    """What a checkout began with, to tell later what was done in it."""

    # Its branch, if it had no commit to be detached at.
    branch: bytes = b""
    # What its refs named, and the parents of that, which outlast an amended commit.
    tips: tuple[bytes, ...] = ()
    # For the outermost only: the prefixes of the repositories within, and each submodule's commit.
    nested: tuple[bytes, ...] = ()
    submodules: dict[bytes, str] = {}

    @property
    def commit(self) -> str:
        """The commit that it began on, if there was one."""
        return self.tips[-1].decode() if self.tips and not self.branch else ""


def start_of(repository: Repository) -> StartingPoint | None:
    """None unless GraphX made this git directory."""
    with suppress(DecodeError):
        return msgpack.decode(read_if_present(repository.directory + _START_FILE), type=StartingPoint)
    return None


def own_git_directory(place: Place) -> bytes | None:
    """None for the user's checkout, and for a linked worktree of an earlier release."""
    directory = os.fsencode(place.root) + b"/.git"
    return directory if place.is_worktree and os.path.isfile(directory + _START_FILE) else None


def record_start(directory: bytes, start: StartingPoint) -> None:
    write_file(directory + _START_FILE, msgpack.encode(start))


def make_git_directory(root: bytes, source: Repository, commit: str) -> None:
    """Make `root` a repository like `source`, with its index, and detached at `commit` if there is one."""
    directory = root + b"/.git"
    # The configuration may hold tokens.
    os.mkdir(directory, 0o700)
    for folder in (b"objects/info", b"objects/pack", b"refs/heads", b"refs/tags", b"info", b"hooks", b"logs"):
        os.makedirs(directory + b"/" + folder)
    # Git adds to a reflog that exists, whatever its settings say.
    write_file(directory + HEAD_LOG, b"")
    branch = b"" if commit else os.fsencode(source.head().branch) or b"refs/heads/main"
    write_file(directory + b"/HEAD", (commit.encode() or b"ref: " + branch) + b"\n")
    settings: list[_Setting] = []
    tips: tuple[bytes, ...] = ()
    if source.is_git:
        settings = _settings(source, root)
        tips = _copy_refs(source, directory)
        _borrow_objects(source, directory)
        _copy_hooks(source, root)
        for name in _SHARED_FILES:
            _copy(source.common + b"/" + name, directory + b"/" + name)
        # The index says what is staged, and which ignored files are tracked.
        shared_indexes = (name for name in os.listdir(source.directory) if name.startswith(b"sharedindex."))
        for name in (b"index", b"info/sparse-checkout", *shared_indexes):
            _copy(source.directory + b"/" + name, directory + b"/" + name)
    version = b"1" if any(key.startswith(b"extensions.") for key, _ in settings) else b"0"
    settings = [(b"core.repositoryformatversion", version), (b"core.bare", b"false"), *settings]
    write_file(directory + b"/config", as_config(settings))
    record_start(directory, StartingPoint(branch, (*tips, commit.encode()) if commit else tips))


def _settings(source: Repository, root: bytes) -> list[_Setting]:
    """The settings that git would not find by itself at `root`.

    They are copied because an included file cannot be overridden: after `git remote set-url`, a push would go
    to both addresses.
    """
    local, outer = _listed(source.git)
    if any(key.startswith(b"includeif.") for key in outer):
        # A condition such as `gitdir:~/work/` holds only for the user's directory.
        _, here = _listed(Git(root + b"/.git", root))
        missed = {key: values for key, values in outer.items() if values != here.get(key)}
        local = [(key, value) for key, values in missed.items() for value in values] + local
    return [
        (key, _relocated(key, value, source, root) if value and _PATH_KEYS.fullmatch(key) else value)
        for key, value in local
        if not _UNSHARED_KEYS.fullmatch(key)
    ]


def _listed(git: Git) -> tuple[list[_Setting], dict[bytes, list[bytes | None]]]:
    """The repository's settings in order, and the values of the user's and the system's."""
    local: list[_Setting] = []
    outer: dict[bytes, list[bytes | None]] = defaultdict(list)
    listing = fields(git("config", "--list", "--show-scope", "-z"))
    for scope, setting in zip(listing[::2], listing[1::2], strict=True):
        key, has_value, value = setting.partition(b"\n")
        if scope in (b"local", b"worktree"):
            local.append((key, value if has_value else None))
        elif scope in (b"system", b"global"):
            outer[key].append(value if has_value else None)
    return local, outer


def _relocated(key: bytes, value: bytes, source: Repository, root: bytes) -> bytes:
    """A value that means in the checkout at `root` what it meant in `source`."""
    path = os.path.normpath(os.path.join(source.root, os.path.expanduser(value)))
    if key == b"core.hookspath":
        for old, new in ((source.common, root + b"/.git"), (source.root, root)):
            if (path + b"/").startswith(old + b"/"):
                return new + path[len(old) :]
    return path if os.path.exists(path) else value


def as_config(settings: Iterable[_Setting]) -> bytes:
    def quoted(text: bytes) -> bytes:
        return b'"%s"' % re.sub(rb'[\\"]', rb"\\\g<0>", text).replace(b"\n", rb"\n")

    lines: list[bytes] = []
    last = None
    for key, value in settings:
        group, _, name = key.rpartition(b".")
        if group != last:
            section, dot, subsection = group.partition(b".")
            lines.append(b"[%s %s]\n" % (section, quoted(subsection)) if dot else b"[%s]\n" % section)
            last = group
        lines.append(b"\t%s\n" % name if value is None else b"\t%s = %s\n" % (name, quoted(value)))
    return b"".join(lines)


def _copy_refs(source: Repository, directory: bytes) -> tuple[bytes, ...]:
    """All in one file, however many they are. Returns what they name, and the parents of that."""
    packed: dict[bytes, bytes] = {}
    parents: set[bytes] = set()
    for line in source.git(
        "for-each-ref", "--format=%(objectname) %(refname) %(symref) %(parent)"
    ).splitlines():
        tip, name, target, before = line.split(b" ", 3)
        parents.update(before.split())
        if target:
            os.makedirs(os.path.dirname(directory + b"/" + name), exist_ok=True)
            write_file(directory + b"/" + name, b"ref: %s\n" % target)
        elif not name.startswith(_UNSHARED_REFS):
            packed[name] = tip
    write_file(directory + b"/packed-refs", b"".join(b"%s %s\n" % (tip, name) for name, tip in packed.items()))
    return tuple(parents.union(packed.values()))


def _borrow_objects(source: Repository, directory: bytes) -> None:
    """Git LFS too finds the user's store through the alternates."""
    if start_of(source):
        # Another checkout may be removed before this one. It has few objects of its own.
        for name in (b"/objects", b"/lfs/objects"):
            _copy(source.common + name, directory + name)
    else:
        write_file(directory + b"/objects/info/alternates", source.common + b"/objects\n")


def _copy_hooks(source: Repository, root: bytes) -> None:
    hooks = source.common + b"/hooks/"
    for name in os.listdir(hooks) if os.path.isdir(hooks) else ():
        copy = root + b"/.git/hooks/" + name
        script = os.path.realpath(hooks + name).removeprefix(source.root + b"/")
        if os.path.islink(hooks + name) and script in source.tracked():
            os.symlink(b"../../" + script, copy)
        elif not name.endswith(b".sample"):
            _copy(hooks + name, copy)


def _copy(old: bytes, new: bytes) -> None:
    """Links are followed, so that nothing written to the copy reaches the original."""
    if os.path.isdir(old):
        shutil.copytree(os.fsdecode(old), os.fsdecode(new), dirs_exist_ok=True, ignore_dangling_symlinks=True)
    elif os.path.isfile(old):
        shutil.copy2(old, new)
