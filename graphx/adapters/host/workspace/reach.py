"""Whether a place is still there, and if it is not, whether it has gone or is only out of reach."""

import os
from functools import lru_cache

from graphx.adapters.host.workspace.disk import read_if_present
from graphx.adapters.host.workspace.gitdirs import StartingPoint, start_of
from graphx.adapters.host.workspace.repository import GitAnswer, Repository, repository_at
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place

# How many of the commits that a worktree began with are looked for, to recognise its repository.
_SAMPLE = 32


def reach(place: Place) -> Repository:
    repository = repository_at(os.fsencode(place.root))
    if not os.path.isdir(place.origin) or (place.is_worktree and not _is_attached(repository)):
        raise absence(place)
    return repository


def absence(place: Place) -> GraphXError:
    if not place.is_worktree or not os.path.isdir(place.origin):
        cause = f"the workspace {place.origin} is not there"
    elif os.path.isfile(f"{place.root}/.git") or repository_at(os.fsencode(place.root)).is_git:
        cause = f"the repository of the worktree {place.root} is no longer at {place.origin}"
    else:
        loss = "lost its .git" if os.path.isdir(place.root) else "vanished"
        return GraphXError(
            "workspace_missing",
            f"the worktree {place.root} has {loss}",
            "put it back or start afresh with `graphx rerun`",
        )
    return GraphXError(
        "workspace_unreachable",
        f"{cause}, as if it was renamed or unmounted",
        "put it back, then `graphx resume`",
    )


def _is_attached(worktree: Repository) -> bool:
    """Another repository may have come to the path of the one that the worktree came from."""
    if not worktree.is_git:
        return False
    if worktree.common == worktree.directory:
        return _finds_its_history(worktree)()
    # A linked worktree's repository names it in return.
    named = read_if_present(worktree.directory + b"/gitdir").rstrip(b"\n")
    checkout = os.path.dirname(os.path.join(worktree.directory, named))
    return os.path.realpath(checkout) == os.path.realpath(worktree.root)


@lru_cache(maxsize=256)
def _finds_its_history(worktree: Repository) -> GitAnswer[bool]:
    def ask() -> tuple[bool, list[bytes]]:
        alternates = worktree.directory + b"/objects/info/alternates"
        lenders = read_if_present(alternates).splitlines()
        tips = (start_of(worktree) or StartingPoint()).tips[-_SAMPLE:]
        found = True
        if lenders and tips:
            replies = worktree.git("cat-file", "--batch-check", stdin=b"\n".join(tips) + b"\n", allow=[128])
            found = not all(reply.endswith(b" missing") for reply in replies.splitlines())
        return found, [alternates, *lenders]

    return GitAnswer(ask)
