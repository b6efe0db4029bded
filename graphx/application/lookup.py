"""Finding runs, nodes and attempts by what people type, and telling whether a run is at work."""

from difflib import get_close_matches

from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.leases import Standing
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.kinds.worktree import checkouts_among
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place


def find_run(reader: Reader, reference: str) -> Run:
    """By id or unique prefix."""
    reference = reference.strip().lower()
    run = reader.run(reference)
    if run is None and reference:
        ids = reader.run_ids(reference, 5)
        if len(ids) > 1:
            raise GraphXError("ambiguous_run", f"{reference} could be {', '.join(ids)}", "type more of the id")
        run = reader.run(ids[0]) if ids else None
    if run is None:
        raise GraphXError("unknown_run", f"there is no run {reference!r}", "`graphx runs` lists them")
    return run


def find_instance(reader: Reader, run: str, path: str) -> Instance:
    if instance := reader.instance(run, path):
        return instance
    paths = [each.path for each in reader.instances(run)]
    close = [each for each in paths if each.endswith(f"/{path}")][-3:] or get_close_matches(path, paths[:2000])
    hint = f"did you mean {' or '.join(close)}?" if close else f"`graphx status {run}` lists them"
    raise GraphXError("unknown_node", f"run {run} has no node {path}", hint)


def standing(services: Services, reader: Reader, run: str) -> Standing:
    row = reader.run(run)
    is_running = row is not None and row.status == "running"
    has_host = services.hosts.pid(run) is not None
    if row and row.ended_at:
        return "working" if has_host else "ended"
    if not has_host:
        return "hostless" if is_running else "parked"
    return "working" if is_running else "stuck"


def find_attempt(reader: Reader, run: str, instance: Instance, number: int) -> Attempt:
    if attempt := reader.latest_attempt(run, instance.path, number):
        return attempt
    raise GraphXError("unknown_attempt", f"{instance.path} has had {instance.attempts} attempts, not {number}")


def place_of(reader: Reader, run: Run, root: str) -> Place:
    own = run.state.site.place
    if root == own.root:
        return own
    places = (site.place for site in checkouts_among(reader.current_instances(run.id)))
    return next((each for each in places if each.root == root), Place(root, own.origin, own.ignore))
