"""Telling a run's own changes from those that others made while it went on."""

from msgspec.structs import replace

from graphx.application.store import Reader
from graphx.core.engine.records import Run
from graphx.core.kinds.worktree import checkouts_among
from graphx.protocol.changes import Outside, Span
from graphx.protocol.events import Event
from graphx.protocol.workspace import Place, Workspaces

DRIFT = "workspace.drift"


def read_drift(event: Event) -> tuple[str, str, str]:
    """The workspace, and its trees before and after."""
    root, _, trees = (event.detail or "").rpartition(": ")
    was, _, found = trees.partition(" -> ")
    return root, was, found


class History:
    """What the store knows of who changed one workspace. It is read at once, and used outside the store."""

    def __init__(self, reader: Reader, run: Run, root: str) -> None:
        sites = [run.state.site, *checkouts_among(reader.current_instances(run.id))]
        self._latest = next((each.latest for each in sites if each.place.root == root), None)
        self._at_work = tuple(
            each.path
            for each in reader.open_attempts(run.id)
            if each.workspace == root and each.side_effect != "none" and each.status in ("active", "limited")
        )
        runs = _with_earlier(reader, run) if any(each.outside for each in sites) else []
        found = [read_drift(event) for each in runs for event in reader.events_of_kind(each.id, DRIFT)]
        self._drifts = [(was, now) for place, was, now in found if place == root]
        merged = {each.place.root for each in sites if each.merged and root == sites[0].place.root}
        self._merged_in = tuple((was, now) for place, was, now in found if place in merged and place != root)
        # A node that ended with no host, after which someone else wrote: both are in one drift.
        self._own = {
            (each.found.tree, each.after.tree)
            for one in (runs if self._drifts else ())
            for each in reader.attempts(one.id)
            if each.side_effect != "none" and each.status != "ambiguous" and each.found and each.after
        }

    def fill_in(self, span: Span, *, is_live: bool) -> Span:
        drifts = self._drifts
        if is_live and self._latest not in (None, span.new) and not self._at_work:
            drifts = [*drifts, (self._latest, span.new)]
        first = max((at + 1 for at, (_, now) in enumerate(drifts) if now == span.old), default=0)
        last = next((at for at, (was, _) in enumerate(drifts) if at >= first and was == span.new), None)
        drifts = drifts[first : None if is_live else last]
        mixed = (*(each for each in drifts if each in self._own), *self._merged_in)
        return replace(span, drifts=tuple(drifts), mixed=mixed, at_work=self._at_work if is_live else ())


def _with_earlier(reader: Reader, run: Run) -> list[Run]:
    """A rerun goes on from the files that the runs before it left."""
    runs = [run]
    while runs[0].state.rerun_of and (earlier := reader.run(runs[0].state.rerun_of)):
        runs.insert(0, earlier)
    return runs


def outside_files(workspaces: Workspaces, place: Place, span: Span) -> dict[str, Outside]:
    if not (span.drifts or span.mixed):
        return {}
    own, others, tree = set[str](), set[str](), span.old
    for was, now in span.drifts:
        own.update(workspaces.changed(place, tree, was))
        others.update(workspaces.changed(place, was, tree := now))
    own.update(workspaces.changed(place, tree, span.new))
    mixed = {path for was, now in span.mixed for path in workspaces.changed(place, was, now)}
    return {path: "also" if path in own or path in mixed else "only" for path in others | mixed}
