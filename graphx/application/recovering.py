"""What a run put aside, and `graphx recover`, which brings it back."""

import os
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from graphx.application.callers import PERSON, refuse_attempts
from graphx.application.lookup import find_instance, find_run
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.kinds.worktree import checkout_of, checkouts_among
from graphx.protocol.errors import GraphXError
from graphx.protocol.put_aside import PutAside, Recovered
from graphx.protocol.statuses import RUN_ENDED

_NAMED_FILES = 5


class _Saved(NamedTuple):
    """A snapshot that was taken out of the workspace at `root`, and the one that came in its place."""

    path: str
    attempt: int | None
    why: str
    root: str
    tree: str
    restored: str | None


def put_aside(services: Services, reader: Reader, run: Run) -> list[PutAside]:
    attempts = reader.attempts(run.id) if run.memo.put_aside else []
    worktrees = reader.current_instances(run.id) if run.status in RUN_ENDED else []
    found: list[PutAside] = []
    for saved in (*_of_attempts(services, run, attempts), *_of_worktrees(services, worktrees)):
        try:
            files = services.workspaces.put_aside(run.memo.site.place, saved.tree, saved.restored)
        except GraphXError:
            # A status is still of use without the snapshots, and nothing can be brought back from them.
            continue
        if files:
            choice = [] if saved.attempt is None else ["--attempt", str(saved.attempt)]
            command = shlex.join(["graphx", "recover", run.id, saved.path, *choice])
            more = f" ({len(files)} files)" if len(files) > _NAMED_FILES else ""
            found.append(PutAside(saved.path, saved.why + more, tuple(files[:_NAMED_FILES]), command))
    return found


def recover(services: Services, reference: str, path: str, attempt: int | None = None) -> Recovered:
    """Bring back what was put aside at a node: at that attempt, or else at the latest that has anything."""
    with services.store.read() as reader:
        refuse_attempts(services, reader, PERSON, "recover files")
        run = find_run(reader, reference)
        instance, attempts = find_instance(reader, run.id, path), reader.attempts(run.id, path)
        sites = checkouts_among(reader.current_instances(run.id))
    own, workspaces = run.memo.site.place, services.workspaces
    found = [
        saved
        for saved in (*_of_attempts(services, run, attempts), *_of_worktrees(services, [instance]))
        if attempt in (None, saved.attempt) and workspaces.put_aside(own, saved.tree, saved.restored)
    ]
    if found:
        last = found[-1]
        # What came from a worktree that has gone goes to the run's own workspace.
        places = (site.place for site in sites if site.place.root == last.root)
        place = next((each for each in places if os.path.isdir(each.root)), own)
        parts = [
            workspaces.bring_back(place, it.tree, it.restored) for it in found if it.attempt == last.attempt
        ]
        beside = {path: name for part in parts for path, name in part.beside.items()}
        return Recovered(parts[0].workspace, tuple(path for part in parts for path in part.files), beside)
    where = path if attempt is None else f"attempt {attempt} of {path}"
    raise GraphXError(
        "nothing_put_aside",
        f"run {run.id} put nothing aside at {where}; `graphx status {run.id}` lists what it did",
    )


def _of_attempts(services: Services, run: Run, attempts: list[Attempt]) -> Iterator[_Saved]:
    for each in attempts:
        if each.memo.saved:
            restored = each.memo.restored or (each.before and each.before.tree)
            why = (
                "the verifier undid this work" if each.kind == "verifier" else "a restore replaced these files"
            )
            yield _Saved(each.path, each.number, why, each.workspace, each.memo.saved, restored)
        if displaced := services.workspaces.displaced_by(run.memo.site.place, each.id):
            why = "it overwrote or deleted these ignored files"
            if each.kind == "merge":
                why = "the merge took away what you had not committed in these files"
            yield _Saved(each.path, each.number, why, each.workspace, *displaced)


def _of_worktrees(services: Services, instances: list[Instance]) -> Iterator[_Saved]:
    for each in instances:
        if (site := checkout_of(each)) and (tree := services.workspaces.saved_from(site.place)):
            why = "these ignored files and reports were in the worktree when it was removed"
            yield _Saved(each.path, None, why, site.place.root, tree, None)
