"""What has changed since a function's worktree or workflow began its work."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.trees import Trees, is_unreadable
from graphx.protocol.tasks import Job
from graphx.protocol.workspace import Place


class Changes(NamedTuple):
    """Paths are sorted, and start at the top of the workspace. Ignored files and reports are left out."""

    added: list[str]
    modified: list[str]
    deleted: list[str]
    earlier: Mapping[str, bytes]
    """Every file that there was, with its content. That of a link is its target."""


def changes_of(workspaces: GitWorkspaces, job: Job) -> Changes:
    present = workspaces.measure(job.place).tree
    base = _bases(workspaces, job, present)[0]
    with workspaces.open(job.place, "compare snapshots of") as objects:
        trees, old = Trees(objects), objects.snapshot(base)
        changed = sorted(trees.compare(old, objects.snapshot(present)).files.items())
        files = trees.files(old)
    blobs = {shown(path): entry.oid for path, entry in files.items() if not is_unreadable(entry)}
    return Changes(
        added=[shown(path) for path, change in changed if not change.old],
        modified=[shown(path) for path, change in changed if change.old and change.new],
        deleted=[shown(path) for path, change in changed if not change.new],
        earlier=_Snapshot(workspaces, job.place, blobs),
    )


def changed_by_others(workspaces: GitWorkspaces, job: Job) -> list[str]:
    if not (job.gaps and job.place.is_worktree):
        return []
    present = workspaces.measure(job.place).tree
    every, own = (workspaces.changed(job.place, base, present) for base in _bases(workspaces, job, present))
    return sorted(set(every) - set(own))


def _bases(workspaces: GitWorkspaces, job: Job, present: str) -> tuple[str, str]:
    """The tree to compare with, and the one from which the present differs only by the run's own work."""
    # With no base, nothing has been at work here yet.
    base = own = job.base or present
    for left, found in job.gaps:
        own = workspaces.rebased(job.place, own, left, found)
    return base if job.place.is_worktree else own, own


def diff_of(workspaces: GitWorkspaces, job: Job) -> str:
    present = workspaces.measure(job.place).tree
    text = workspaces.diff(job.place, _bases(workspaces, job, present)[0], present)
    return text.encode(errors="surrogateescape").decode(errors="replace")


class _Snapshot(Mapping[str, bytes]):
    """Reads a file only when it is asked for."""

    def __init__(self, workspaces: GitWorkspaces, place: Place, blobs: dict[str, bytes]) -> None:
        self._workspaces, self._place, self._blobs = workspaces, place, blobs

    def __getitem__(self, path: str) -> bytes:
        with self._workspaces.open(self._place, "read a snapshot of") as objects:
            return objects.read(self._blobs[path])

    def __contains__(self, path: object) -> bool:
        return path in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._blobs)

    def __len__(self) -> int:
        return len(self._blobs)
