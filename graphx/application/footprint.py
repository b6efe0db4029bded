"""What a run, a node or a block changed, attempt by attempt, and in which workspace each change now is."""

import os
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import batched, chain
from typing import NamedTuple

from graphx.application.client.base import run_of
from graphx.application.drift import DRIFT, read_drift
from graphx.application.store import Reader
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.kinds.worktree import checkout_of, checkouts_among
from graphx.protocol.branches import LANDING
from graphx.protocol.undo import Delta
from graphx.protocol.workspace import STAGING, Revision


class Change(NamedTuple):
    attempt: str
    path: str
    root: str
    before: Revision
    after: Revision
    # Under a verifier, the work of a formatter and that of a person look the same.
    is_under_check: bool = False

    @property
    def commit(self) -> str | None:
        """The commit to which it moved HEAD."""
        was, now = (each.head.partition("refs/")[0].strip() for each in (self.before, self.after))
        return now if now != was else None


class Footprint:
    """Of the node at `path` and all that is in it, or with None of the whole run."""

    def __init__(self, reader: Reader, run: Run, path: str | None) -> None:
        self._run, self._path = run, path
        instances = reader.instances(run.id)
        self.nodes = [each for each in instances if self.covers(each.path)]
        self._sites = {site.place.root: site for site in checkouts_among(instances)}
        self._kept_from = {each.path: each.state.kept_from for each in instances if each.state.kept_from}
        earlier = {source: reader.run(source) for source in self._kept_from.values()}
        sources = [*sorted(filter(None, earlier.values()), key=lambda each: each.created_at), run]
        attempts = {each.id: reader.attempts(each.id) for each in sources}
        self._attempts = [each for found in attempts.values() for each in found]
        landed = (each for each in self._attempts if each.status == "succeeded" and not each.is_staging)
        self._merges = [each for each in landed if each.kind == "merge"]
        # Of a run that `gc` has removed, only what this one kept is left.
        orphans = [each for each in instances if each.state.kept_from not in (None, *attempts)]
        self._changes = [*_kept_edits(orphans)]
        for source, found in attempts.items():
            self._changes += _changes_of(found, trees_left_ambiguous(reader, source, found))

    def covers(self, path: str) -> bool:
        return self._path is None or path == self._path or path.startswith((f"{self._path}/", f"{self._path}["))

    @property
    def external(self) -> list[str]:
        # The first release did not note `acted`.
        began = {
            each.path
            for each in self._attempts
            if each.side_effect == "external" and each.status != "lost" and self._is_ours(each.id, each.path)
        }
        return [each.path for each in self.nodes if each.state.acted or each.path in began]

    @property
    def attempts(self) -> list[str]:
        """All that changed files, whether or not they are covered."""
        return [each.attempt for each in self._changes]

    @property
    def landed_tree(self) -> str | None:
        """What a run on a branch committed, with the fixes of its hooks."""
        staged = (each.state.staged for each in reversed(self._attempts) if each.path == LANDING)
        return next((each.tree for each in staged if each), self._run.state.site.merged)

    def unmerged(self) -> dict[str, str]:
        """The worktrees that are kept with their work, by node."""
        sites = ((each.path, site) for each in self.nodes if (site := checkout_of(each)))
        return {
            path: site.place.root
            for path, site in sites
            if site.merged is None and site.latest != site.base and os.path.isdir(site.place.root)
        }

    def changes(self) -> Iterator[tuple[str, Change, Delta]]:
        """Oldest first, each with the workspace in which to take it back."""
        for each in self._changes:
            is_ours = self._is_ours(each.attempt, each.path)
            if each.is_under_check and not (is_ours and each.path == self._path):
                optional = each.attempt
            elif is_ours and self.covers(each.path):
                optional = ""
            else:
                continue
            if root := self._now_in(each.root):
                yield root, each, Delta(each.before.tree, each.after.tree, optional)

    def _is_ours(self, attempt: str, path: str) -> bool:
        return run_of(attempt) in (self._run.id, self._kept_from.get(path))

    def _now_in(self, root: str) -> str | None:
        """None if a merge that is covered stands for the change, or if the change has reached nobody."""
        own = self._run.state.site.place.root
        if root == own:
            return root
        if self._path is None or (site := self._sites.get(root)) is None:
            return None
        if site.merged is None:
            return root if os.path.isdir(root) else None
        if (merge := self._merge_of(root)) is None:
            return own
        return None if self.covers(merge.path) else self._now_in(merge.workspace)

    def _merge_of(self, root: str) -> Attempt | None:
        site = self._sites.get(root)
        merges = reversed(self._merges) if site and site.merged else ()
        return next(
            (it for it in merges if site and it.state.tip == site.merged and it.workspace != root), None
        )

    @cached_property
    def brought_by(self) -> dict[str, list[str]]:
        """For each merge's attempt, those in worktrees whose changes it brought."""
        merge_of, brought = cache(self._merge_of), dict[str, list[str]]()
        for each in self._changes:
            root, seen = each.root, set[str]()
            while root not in seen and (merge := merge_of(root)):
                brought.setdefault(merge.id, []).append(each.attempt)
                seen.add(root)
                root = merge.workspace
        return brought


def trees_left_ambiguous(reader: Reader, run: str, attempts: list[Attempt]) -> dict[str, str]:
    """The tree that each ambiguous attempt left, if others changed it before a person decided."""
    resolved = {each.id: each.workspace for each in attempts if each.status == "resolved"}
    waiting: dict[str, str] = {}
    left: dict[str, str] = {}
    for event in reader.events(run) if resolved else ():
        if event.attempt in resolved and event.kind == "attempt.ambiguous":
            waiting[resolved[event.attempt]] = event.attempt
        elif event.attempt in resolved and event.kind == "attempt.resolved":
            waiting.pop(resolved[event.attempt], None)
        elif event.kind == DRIFT:
            root, was, _ = read_drift(event)
            if root in waiting:
                left.setdefault(waiting[root], was)
    return left


def _kept_edits(instances: list[Instance]) -> Iterator[Change]:
    edits = [(edit, each) for each in instances if (edit := each.state.edit) and each.has_edited]
    for edit, each in sorted(edits, key=lambda pair: pair[0].at):
        name = f"{each.state.kept_from}-{each.path}"
        yield Change(name, each.path, edit.root, Revision(edit.before), Revision(edit.after))


def _changes_of(attempts: list[Attempt], left: dict[str, str]) -> list[Change]:
    changes: dict[str, list[Change]] = {}
    previous: dict[str, str] = {}
    for each in attempts:
        before, after, is_check = each.before, each.after, each.kind == "verifier"
        if each.workspace.endswith(STAGING) or (each.side_effect == "none" and not is_check):
            continue
        if each.state.saved and not is_check and each.status != "resolved":
            # It began with a restore, which took back the attempt before it.
            changes.pop(previous.get(each.path, ""), None)
        previous[each.path] = each.id
        if before and after and (before != after or each.state.gaps):
            after = Revision(left.get(each.id, after.tree), after.head)
            # Between its turns, others may have changed the files.
            bounds = (before, *chain.from_iterable(each.state.gaps), after)
            turns = (
                pair for pair in batched(bounds, 2, strict=False) if not each.state.gaps or pair[0] != pair[1]
            )
            changes[each.id] = [
                Change(each.id, each.path, each.workspace, was, now, is_check) for was, now in turns
            ]
    return [*chain.from_iterable(changes.values())]
