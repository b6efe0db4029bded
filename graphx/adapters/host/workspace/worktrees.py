"""The checkout that a `worktree` node begins with."""

import os
import stat
import threading
from collections.abc import Callable, Collection, Iterable
from functools import partial

from msgspec.structs import replace

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.builds import holds_code
from graphx.adapters.host.workspace.checkouts import Checkouts
from graphx.adapters.host.workspace.contradictions import FullPaths
from graphx.adapters.host.workspace.disk import folders_above, key_of, locked, parents, read_if_present, shown
from graphx.adapters.host.workspace.executor import WorkspaceExecution
from graphx.adapters.host.workspace.extras import Extras, copy_patterns
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import Git, as_fields
from graphx.adapters.host.workspace.pointing import pointed
from graphx.adapters.host.workspace.redirects import check_environment, environment_of_node
from graphx.adapters.host.workspace.repointing import check_links, inherit_layers, repoint_copies
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.set_ups import exclude_likewise, hide_copies
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.adapters.host.workspace.trees import Change, Difference, Entry, Trees, as_file, is_unreadable
from graphx.adapters.host.workspace.twins import Twins
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Failed,
    Presence,
    Returned,
    Stopped,
)
from graphx.protocol.tasks import CheckoutTask, CommandTask, Job
from graphx.protocol.workspace import Place, describe_paths


class CheckoutExecution(WorkspaceExecution[CheckoutTask]):
    def __init__(self, workspaces: GitWorkspaces, job: Job) -> None:
        super().__init__(workspaces, job)
        self._finished = os.fsencode(job.files) + b".checkout"
        self._working = threading.Lock()
        self._stopped = False

    def probe(self) -> Presence:
        """Nothing has run in a half-made checkout, so it can be made again."""
        return "ended" if os.path.exists(self._finished) else "never_started"

    def collect(self) -> Ending:
        with self._working:
            if self.probe() != "ended":
                if self._stopped:
                    return Stopped()
                try:
                    if self._task.copies_late:
                        self._workspaces.copy_into_branch(self._job.place, self._task.copy)
                    with self._workspaces.open(self._job.place, "make a worktree of") as objects:
                        self._make(objects)
                except GraphXError as error:
                    return Failed(error.failure)
            tree = read_if_present(self._finished).decode()
            return Returned({"tree": tree} if tree else None)

    def stop(self) -> bool:
        self._stopped = True
        with self._working:
            return True

    def _make(self, objects: Objects) -> None:
        job, task = self._job, self._task
        copy = copy_patterns(task.copy)
        as_before = [os.fsencode(path) for path in task.as_before]
        with locked(self._finished + b".lock") as lock:
            before = job.before or self._workspaces.survey(objects, job.place).revision
            tree = objects.snapshot(before.tree)
            if as_before:
                tree = _taken_back(Trees(objects), tree, objects.snapshot(job.base or before.tree), as_before)
                tree = _with_relative_links(Trees(objects), tree, job.place.origin)
            make_checkout(
                self._workspaces,
                objects,
                job.place,
                task.worktree,
                tree,
                directory=job.directory,
                copy=copy,
                lock=lock,
                leave_out=as_before,
                unpatched=self._workspaces.patched_by_agents(objects, job.place) if as_before else (),
                commands=task.commands,
            )
            write_durably(self._finished, tree.hex().encode() if as_before else b"")


def _taken_back(trees: Trees, tree: bytes, base: bytes, paths: Collection[bytes]) -> bytes:
    """`tree` with these files, or directories, as `base` has them."""
    named = {path.rstrip(b"/") for path in paths}
    changes = trees.compare(tree, base).files
    chosen = {path for path in changes if not named.isdisjoint([path, *parents(path)])}
    # A file that comes back displaces a file where its directory was, and a directory where it was.
    coming = [path for path in chosen if changes[path].new]
    chosen |= {path for path in folders_above(coming) if as_file(trees.at(tree, path))}
    entries = {path: changes[path].new for path in chosen}
    return trees.keep(trees.edit(tree, entries, trees.folder_modes(base, coming)))


def _with_relative_links(trees: Trees, tree: bytes, origin: str) -> bytes:
    """`tree` with its absolute links to the code in `origin` made relative."""
    entries: dict[bytes, Entry | None] = {}
    for path, entry in trees.files(tree).items():
        if stat.S_ISLNK(entry.mode) and os.path.isabs(written := os.fsdecode(trees.objects.read(entry.oid))):
            target, folder = os.path.realpath(written), os.path.dirname(f"{origin}/{os.fsdecode(path)}")
            inner = os.fsencode(target[len(origin) + 1 :])
            if is_within(target, origin) and (not inner or trees.at(tree, inner) or holds_code(target)):
                relative = os.fsencode(os.path.relpath(target, folder))
                entries[path] = Entry(entry.mode, trees.objects.add(relative))
    return trees.keep(trees.edit(tree, entries, {})) if entries else tree


def make_checkout(
    workspaces: GitWorkspaces,
    objects: Objects,
    source: Place,
    worktree: Place,
    tree: bytes,
    *,
    directory: str,
    copy: bytes,
    lock: int,
    commit: str | None = None,
    ignored_from: Place | None = None,
    leave_out: Collection[bytes] = (),
    unpatched: Collection[bytes] = (),
    commands: Iterable[tuple[str, CommandTask]] = (),
) -> None:
    """Make `worktree` a checkout of snapshot `tree`, in place of whatever is there. A failure leaves nothing.

    It has the HEAD and the index of `source`, or those of `commit`. Of the ignored files it has those of
    `source` that `copy` matches, and all of `ignored_from`, less `leave_out`. With `ignored_from`, a file that
    is left out is as `source` has it. The files `unpatched` are as the user's checkout has them. `directory`
    is where work runs in `source`. `commands` are to run in it, each with its node's name, and one that would
    test the user's checkout is refused now.
    """
    root = os.fsencode(worktree.root)
    checkouts = Checkouts(objects, worktree, key_of(worktree.root))
    workspaces.remove_worktree_in(objects, worktree)
    try:
        ours = workspaces.survey(objects, source)
        other = ignored_from and workspaces.survey(objects, ignored_from)
        trees = Trees(objects)
        files, folders = trees.compare(None, tree)
        made = {b"": checkouts.add(b"", ours.repositories[b""], commit)}
        for prefix, repository in sorted(((other.repositories if other else {}) | ours.repositories).items()):
            if prefix and (prefix[:-1] in folders or not (other or trees.at(tree, prefix[:-1]))):
                made[prefix] = checkouts.add(prefix, repository)

        exclude_likewise(made, (other or ours).repositories)
        readable = {path: change for path, change in files.items() if not is_unreadable(change.new)}
        spares = workspaces.pool.draw(objects, worktree)
        Files(objects, root).apply(Difference(readable, folders), fresh=True, reuse=spares.place)
        extras_of = partial(Extras, objects, worktree=root, copy=spares.copy)
        brought = _bring_extras(extras_of, ours, other, [b"", *folders], copy, {*leave_out, *unpatched})
        if unpatched:
            originals = Extras(objects, workspaces.survey(objects, source.checkout), root)
            originals.bring_ignored(unpatched)
            brought |= originals.brought
        twins = Twins(worktree, [place.root for place in (source, ignored_from) if place])
        # What the user asked to copy must work. Other files may never be used, so a bad one is no error.
        strict = not ignored_from and copy != b"*"
        redirect(twins, trees.compare(None, ours.tree), ignored_from or source, brought, strict)
        inside = worktree.root + (directory[len(source.root) :] if is_within(directory, source.root) else "")
        require_own_code(twins, worktree, readable, inside, commands)
        checkouts.record(filter(None, made))
        # Otherwise each `git status` in a sandbox, which cannot save the index, would read every file.
        if os.path.exists(made[b""].index):
            refresh = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
            Git(made[b""].directory, made[b""].root, lock=lock)(*refresh, allow=[1, 128])

        # A merge takes every difference from `tree` for the worktree's own work.
        def strays(written: dict[bytes, Change]) -> list[bytes]:
            found = trees.compare(tree, workspaces.survey(objects, worktree, written).tree).files
            return [path for path, change in sorted(found.items()) if not is_unreadable(change.old)]

        if found := strays(readable):
            _reconcile(root, made, set(found).intersection(brought), readable.keys() & found)
            if found := strays({}):
                paths = describe_paths([shown(path) for path in found])
                raise GraphXError(
                    "workspace_changed",
                    f"the new worktree differs from {source.root} in {paths}, "
                    "as if files or ignore rules changed while it was made",
                    "try again",
                )
        if copy and not ignored_from:
            hide_copies(trees, worktree, tree, made, brought)
        spares.record(workspaces.scanned(worktree))
    except GraphXError, OSError:
        checkouts.remove()
        raise


def _bring_extras(
    extras_of: Callable[..., Extras],
    source: Survey,
    other: Survey | None,
    folders: list[bytes],
    copy: bytes,
    leave_out: Collection[bytes],
) -> dict[bytes, bytes]:
    """Copy what is no part of a revision, and return each copy's original. The first copy of a file stays."""
    brought: dict[bytes, bytes] = {}
    extras = extras_of(source, leave_out=() if other else leave_out)
    if other:
        theirs = extras_of(other, leave_out=leave_out)
        theirs.bring_matching(b"*")
        brought |= theirs.brought
        extras.bring_ignored(leave_out)
    extras.bring_ignore_files(folders)
    extras.bring_tracked()
    if copy:
        extras.bring_matching(copy)
    return brought | extras.brought


def require_own_code(
    twins: Twins,
    worktree: Place,
    files: dict[bytes, Change],
    directory: str,
    commands: Iterable[tuple[str, CommandTask]],
) -> None:
    """Refuse a link among its files, or a command that is to run in `directory`, that leads to the checkout."""
    links = (path for path, (_, new) in files.items() if new and stat.S_ISLNK(new.mode))
    check_links(twins, (f"{worktree.root}/{os.fsdecode(path)}" for path in links))
    # The run's directory may hold nothing that a revision has.
    os.makedirs(directory, exist_ok=True)
    uses = FullPaths()
    for name, command in commands:
        variables = environment_of_node(worktree, os.environ, command.env)
        pointed(worktree, replace(command, env=variables), directory, name, uses)


def redirect(
    twins: Twins, sources: Difference, parent: Place, brought: dict[bytes, bytes], strict: bool
) -> None:
    modules = (path for path in sources.files if path.endswith(b".py"))
    twins.install_hook(map(os.fsdecode, [*sources.folders, *modules]))
    copies = {f"{twins.root}/{os.fsdecode(path)}": os.fsdecode(old) for path, old in brought.items()}
    repoint_copies(twins, copies | inherit_layers(twins, parent.root), strict=strict)
    if strict:
        check_environment(twins, os.environ)


def _reconcile(root: bytes, made: dict[bytes, Repository], surplus: set[bytes], hidden: set[bytes]) -> None:
    """Where the checkout ignores other files than its source, drop copies that count and track hidden files."""
    for path in surplus:
        os.unlink(root + b"/" + path)
    for prefix, repository in sorted(made.items(), reverse=True):
        if inside := {path for path in hidden if path.startswith(prefix)}:
            hidden -= inside
            names = as_fields(path[len(prefix) :] for path in inside)
            repository.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=names)
