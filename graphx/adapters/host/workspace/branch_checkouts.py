"""The worktree in which a run on a branch works: a commit as git checks it out, and nothing uncommitted."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from graphx.adapters.host.durable import PARTIAL
from graphx.adapters.host.workspace.checkouts import Checkouts
from graphx.adapters.host.workspace.commits import GITLINK, index_listing
from graphx.adapters.host.workspace.disk import key_of, locked, read_if_present, shown
from graphx.adapters.host.workspace.extras import Extras, copy_as_it_is, copy_patterns
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.gitdirs import StartingPoint, record_start, start_of
from graphx.adapters.host.workspace.pool import Spares
from graphx.adapters.host.workspace.repointing import repoint_copies
from graphx.adapters.host.workspace.repository import Repository, repository_at
from graphx.adapters.host.workspace.set_ups import hide_copies
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.surveyor import Survey
from graphx.adapters.host.workspace.trees import Trees
from graphx.adapters.host.workspace.twins import Twins
from graphx.adapters.host.workspace.worktrees import redirect, require_own_code
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CheckoutTask
from graphx.protocol.workspace import Place, Revision

_NAMED_LEFT_OUT = 10
_RETURNS_TO = (b"/rebase-merge/head-name", b"/rebase-apply/head-name", b"/BISECT_START")


def plan_branch(origin: str, name: str, base: str | None) -> Branch:
    repository = repository_at(os.fsencode(origin))
    if not repository.is_git:
        raise GraphXError("invalid_branch", f"{origin} is not a git repository", "run `git init` and commit")
    is_plain = not name.startswith(("-", "refs/")) and name not in ("HEAD", "@") and "\0" not in name
    if not is_plain or repository.git.run("check-ref-format", f"refs/heads/{name}", allow=[1])[0]:
        raise GraphXError("invalid_branch", f"{name!r} cannot name a branch", "use a name such as fix/dates")
    revision = "HEAD" if base is None else base
    if "\0" in revision or not (commit := _parse(repository, f"{revision}^{{commit}}")):
        if base is None:
            raise GraphXError("invalid_branch", f"{origin} has no commit to start from", "make the first one")
        raise GraphXError("invalid_branch", f"the base {base!r} names no commit", "name a branch or fetch it")
    branch = Branch(name, commit, _parse(repository, revision, "--symbolic-full-name"))
    if branch.is_continued and tip_of(repository, branch) == commit:
        branch = replace(branch, at=commit)
    require_free(repository, branch, f"or go on from it with `--base {name}`")
    return replace(branch, left_out=_uncommitted(repository))


def tip_of(repository: Repository, branch: Branch) -> str:
    return _parse(repository, branch.ref)


def is_checked_out(repository: Repository, branch: Branch) -> bool:
    """A rebase or a bisection detaches HEAD, and still holds the branch to which it will return."""
    ref, name = os.fsencode(branch.ref), os.fsencode(branch.name)
    directories = [repository.common, *glob.glob(glob.escape(repository.common) + b"/worktrees/*")]
    held = {read_if_present(each + file).strip() for each in directories for file in _RETURNS_TO}
    listing = fields(repository.git("worktree", "list", "--porcelain", "-z"))
    return b"branch " + ref in listing or not held.isdisjoint((ref, name))


def require_free(repository: Repository, branch: Branch, other_fix: str = "") -> None:
    """Moving a branch that is checked out would change what that checkout's files and index mean."""
    listing = repository.git("for-each-ref", "--format=%(refname:lstrip=2) %(symref)", "refs/heads")
    targets = dict(os.fsdecode(line).split(" ") for line in listing.splitlines())
    name, tip = branch.name, tip_of(repository, branch)
    clash = [each for each in targets if each.startswith(f"{name}/") or name.startswith(f"{each}/")]
    if is_checked_out(repository, branch):
        cause, fix = "is checked out", "or switch that checkout to another branch"
    elif clash:
        cause, fix = f"cannot exist beside the branch {clash[0]}", ""
    elif tip and targets.get(name) != "":
        # A symbolic ref, or another spelling on a disk that ignores case.
        cause, fix = "is another name for an existing branch", ""
    elif tip != branch.at:
        cause, fix = "has moved" if branch.at else "already exists", other_fix
    else:
        return
    raise GraphXError(
        "branch_taken",
        f"the branch {branch.name} {cause}",
        ", ".join(filter(None, ["give another name with `--branch`", fix])),
    )


def _parse(repository: Repository, revision: str, *options: str) -> str:
    command = ("rev-parse", "--quiet", "--verify", *options, "--end-of-options", revision)
    code, output = repository.git.run(*command, allow=[1, 128])
    return "" if code else os.fsdecode(output.strip())


def _uncommitted(repository: Repository) -> tuple[str, ...]:
    # Without this, `git status` would save the user's index.
    git = repository.git.with_variables({"GIT_OPTIONAL_LOCKS": "0"})
    lines = fields(git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"))
    # Workflows and settings are read from the checkout.
    paths = [line[3:] for line in lines if not line[3:].startswith(b".graphx/")]
    return tuple(map(shown, paths[:_NAMED_LEFT_OUT]))


def check_out_branch(
    workspaces: GitWorkspaces, objects: Objects, task: CheckoutTask, branch: Branch, directory: str
) -> Revision:
    """A failure leaves nothing."""
    place, copy = task.worktree, copy_patterns(task.copy)
    checkouts, trees = Checkouts(objects, place, key_of(place.root)), Trees(objects)
    users = workspaces.survey(objects, place.checkout)
    try:
        made = _check_out_all(checkouts, users, b"", branch.base)
        switch_to(made[b""], branch, branch.base)
        checkouts.record(filter(None, made))
        clean = workspaces.survey(objects, place)
        files, folders = trees.compare(None, clean.tree)
        # Git has written the commit's files, so only copies can come from the pool.
        spares = workspaces.pool.draw(objects, place) if copy else Spares(objects, place)
        extras = Extras(objects, users, os.fsencode(place.root), copy=spares.copy)
        extras.bring_ignore_files([b"", *folders])
        if copy:
            extras.bring_matching(copy)
        hide_copies(trees, place, clean.tree, clean.repositories, extras.brought)
        twins = Twins(place, [place.origin])
        redirect(twins, trees.compare(None, users.tree), place.checkout, extras.brought, copy != b"*")
        require_own_code(twins, place, files, directory, task.commands)
        revision = workspaces.survey(objects, place).revision
        spares.record(workspaces.scanned(place))
        return revision
    except BaseException:
        checkouts.remove()
        with suppress(OSError):
            os.rmdir(os.path.dirname(place.root))
        raise


def copy_more(workspaces: GitWorkspaces, objects: Objects, place: Place, copy: Sequence[str]) -> None:
    """The worktree is in use, so each file is ignored before it is there, and comes whole or not at all."""
    root, before = os.fsencode(place.root), workspaces.survey(objects, place)
    with locked(before.repositories[b""].directory + b"/graphx-copying"):
        extras = Extras(objects, workspaces.survey(objects, place.checkout), root, copy=lambda _, __: None)
        extras.bring_matching(copy_patterns(copy))
        hide_copies(Trees(objects), place, before.tree, before.repositories, extras.brought)
        copies = {root + b"/" + path: original for path, original in extras.brought.items()}
        for file, original in copies.items():
            partial = os.path.join(os.path.dirname(file), PARTIAL)
            with suppress(FileNotFoundError):
                os.unlink(partial)
            copy_as_it_is(original, partial)
            os.replace(partial, file)
        repoint_copies(
            Twins(place), {os.fsdecode(new): os.fsdecode(old) for new, old in copies.items()}, strict=False
        )


def _check_out_all(checkouts: Checkouts, users: Survey, prefix: bytes, commit: str) -> dict[bytes, Repository]:
    """With those of its submodules that the user has checked out, and that have the commit that it names."""
    repository = checkouts.add(prefix, users.repositories[prefix], commit)
    # The user's index may have files marked to be left alone.
    os.unlink(repository.index)
    repository.git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    made = {prefix: repository}
    for path, entry in index_listing(repository.git).items():
        inner = users.repositories.get(prefix + path + b"/") if entry.mode == GITLINK else None
        if inner and _parse(inner, f"{entry.oid.hex()}^{{commit}}"):
            made |= _check_out_all(checkouts, users, prefix + path + b"/", entry.oid.hex())
    return made


def switch_to(repository: Repository, branch: Branch, commit: str) -> None:
    """Agents, hooks and checks ask for the branch's name. This is the worktree's own copy of it."""
    repository.git("update-ref", branch.ref, commit)
    repository.git("symbolic-ref", "HEAD", branch.ref)
    start = start_of(repository) or StartingPoint()
    record_start(repository.directory, replace(start, branch=os.fsencode(branch.ref)))
