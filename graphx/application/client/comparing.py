"""What a run, a node or an attempt changed: as a patch, or file by file with what came from outside."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from graphx.application import drift
from graphx.application.client.base import Verbs
from graphx.application.exposure import why_hidden
from graphx.application.lookup import find_attempt, find_instance, find_run, place_of
from graphx.application.secrets import Secrets
from graphx.application.store import Reader
from graphx.core.engine.approvals import shown_tree
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.kinds.worktree import checkout_of, checkouts_among
from graphx.protocol.changes import Changes, FileChange, Span, WorktreeNode, name_of_trees
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.workspace import STAGING, Place, Revision, describe_paths

# Git repeats the start of an earlier line after a hunk's numbers, and may cut a secret there.
_HUNK_HEADING = re.compile(r"^(@@ [-+,\d ]+ @@) .*", re.MULTILINE)


class _Change(NamedTuple):
    root: str
    old: str
    # None is the tree as it is now.
    new: str | None
    # What others changed in between, as in `AttemptState`. It is left out.
    gaps: tuple[tuple[Revision, Revision], ...] = ()
    # Whether it covers times at which no node was at work, so that others' changes may be in it.
    has_drift: bool = False


class Comparing(Verbs):
    def diff(self, reference: str, path: str | None = None) -> str:
        """What the run, a node or a block changed. For an approval, what it is about."""
        return self.exact_diff(reference, path).encode(errors="surrogateescape").decode(errors="replace")

    def exact_diff(self, reference: str, path: str | None = None) -> str:
        """As `diff`, with surrogate escapes for bytes that are not UTF-8, so that it applies as a patch."""
        changes, workspaces = self.changes(reference, path), self._services.workspaces
        parts: list[str] = []
        for span in changes.spans:
            place, secrets = self._place_and_secrets(changes.run, span.root)
            if not changes.hidden:
                text = workspaces.diff(place, span.old, span.new)
            elif paths := workspaces.changed(place, span.old, span.new):
                text = f"# {describe_paths(paths)} changed. {changes.hidden}\n"
            else:
                text = ""
            parts.append(
                _masked(secrets, f"# in {span.root}\n{text}" if text and len(changes.spans) > 1 else text)
            )
        return "".join(parts)

    def changes(self, reference: str, path: str | None = None, attempt: int | None = None) -> Changes:
        """The snapshots behind `diff`, or behind one attempt of the node. It compares nothing yet."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            instance = None if path is None else find_instance(reader, run.id, path)
            if instance is None:
                site = run.state.site
                latest = site.latest if run.status in RUN_ENDED else None
                found = [_Change(site.place.root, site.base, latest, has_drift=True)] if site.base else []
            elif attempt is None:
                found = _changes_of(reader, run, instance)
            else:
                one = find_attempt(reader, run.id, instance, attempt)
                found = _changes_in([one], instance)
                if one.status == "resolved" and one.state.torn:
                    found = [each._replace(new=one.state.torn, has_drift=False) for each in found]
            places = {each.root: place_of(reader, run, each.root) for each in found}
            histories = {it.root: drift.History(reader, run, it.root) for it in found if it.has_drift}
            worktrees = () if instance else _worktrees(reader.current_instances(run.id))
            secrets = Secrets.of(self._services, reader.workflow(run.digest), run)
        workspaces, spans = self._services.workspaces, list[Span]()
        for root, old, new, gaps, has_drift in found:
            for left, then in gaps:
                old = workspaces.rebased(places[root], old, left.tree, then.tree)
            span = Span(root, old, new or workspaces.measure(places[root]).tree)
            spans.append(histories[root].fill_in(span, is_live=new is None) if has_drift else span)
        is_approval = instance is not None and instance.kind == "approval"
        return Changes(
            run.id,
            shown_tree(instance)
            if instance and is_approval
            else name_of_trees({it.root: it.new for it in spans}),
            tuple(spans),
            any(each.new is None for each in found),
            worktrees,
            why_hidden(self._services, secrets, run),
        )

    def changed_files(self, changes: Changes, span: Span) -> list[FileChange]:
        if span.old == span.new:
            return []
        workspaces = self._services.workspaces
        place, secrets = self._place_and_secrets(changes.run, span.root)
        outside = drift.outside_files(workspaces, place, span)
        return [
            replace(
                each,
                path=secrets.mask(each.path),
                renamed_from=each.renamed_from and secrets.mask(each.renamed_from),
                hunks="" if changes.hidden else _masked(secrets, each.hunks),
                outside=outside.get(each.path) or outside.get(each.renamed_from or ""),
            )
            for each in workspaces.file_changes(place, span.old, span.new)
        ]

    def _place_and_secrets(self, run_id: str, root: str) -> tuple[Place, Secrets]:
        with self._services.store.read() as reader:
            run = find_run(reader, run_id)
            return place_of(reader, run, root), Secrets.of(self._services, reader.workflow(run.digest), run)


def _masked(secrets: Secrets, patch: str) -> str:
    return secrets.mask(_HUNK_HEADING.sub(r"\1", patch)) if secrets.names else patch


def _worktrees(current: list[Instance]) -> tuple[WorktreeNode, ...]:
    return tuple(
        WorktreeNode(each.path, site.merged is not None)
        for each in current
        if (site := checkout_of(each)) and (site.latest != site.base or not each.ended)
    )


def _changes_of(reader: Reader, run: Run, instance: Instance) -> list[_Change]:
    if site := checkout_of(instance):
        # Until its merge, a person can still change it.
        is_still = run.status in RUN_ENDED or site.merged or not os.path.isdir(site.place.root)
        return [_Change(site.place.root, site.base or "", site.latest if is_still else None, has_drift=True)]
    if isinstance(instance.state, ApprovalState) and (about := instance.state.about):
        sites = [run.state.site, *checkouts_among(reader.current_instances(run.id))]
        return [
            _Change(each.place.root, each.base, about[each.place.root], has_drift=True)
            for each in sites
            if each.place.root in about and each.base
        ]
    if instance.state.kept_from and (edit := instance.state.edit):
        return [_Change(edit.root, edit.before, edit.after)]
    inside = (f"{instance.path}[", f"{instance.path}/")
    attempts = reader.attempts(run.id, instance.path if instance.attempts else None)
    return _changes_in(
        [it for it in attempts if it.path == instance.path or it.path.startswith(inside)], instance
    )


def _changes_in(attempts: Collection[Attempt], instance: Instance) -> list[_Change]:
    by_root: dict[str, list[Attempt]] = {}
    for each in attempts:
        if (
            each.before
            and each.kind != "worktree"
            and not (each.is_staging or each.workspace.endswith(STAGING))
        ):
            by_root.setdefault(each.workspace, []).append(each)
    changes: list[_Change] = []
    for root, found in by_root.items():
        # A verifier's later attempts look at other trees, and change none.
        first, last = found[-1 if instance.kind == "verifier" else 0], found[-1]
        assert first.before
        is_still = last.ended_at or last.status == "waiting"
        # While a reader waits, another node of the block may be the one that edits.
        waited = (each for each in found if each.side_effect != "none" or each.path == instance.path)
        gaps = tuple(gap for each in waited for gap in each.state.gaps)
        new = (last.after or (last.ended_at and last.before)) if is_still else None
        was_held = any(each.status in ("ambiguous", "resolved") for each in found)
        changes.append(_Change(root, first.before.tree, new.tree if new else None, gaps, was_held))
    return changes
