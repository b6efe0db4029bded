"""One node up close: its attempts, their logs, and what they changed."""

import os
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from graphx.application import exposure
from graphx.application.client.base import Verbs
from graphx.application.client.outlining import node_report
from graphx.application.lookup import find_instance, find_run
from graphx.application.secrets import Secrets
from graphx.application.services import Logs, Services
from graphx.application.store import Reader
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.ir import Node, node_at
from graphx.core.kinds import KINDS
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.kinds.worktree import checkout_of, checkouts_among
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import MB
from graphx.protocol.masks import MASK, WRAPPED_LINE, Mask
from graphx.protocol.report import AttemptReport, LogPage, NodeDetails, NodeReport
from graphx.protocol.statuses import NODE_ENDED, RUN_ENDED
from graphx.protocol.workspace import STAGING, Place, Revision, describe_paths

# Git repeats the start of an earlier line after a hunk's numbers, and may cut a secret there.
_HUNK_HEADING = re.compile(r"^(@@ [-+,\d ]+ @@) .*", re.MULTILINE)
_FOLLOW_POLL = 0.1
_HOST_LOG_BYTES = 600


class _Change(NamedTuple):
    root: str
    old: str
    # None is the tree as it is now.
    new: str | None
    # What others changed in between, as in `AttemptState`.
    gaps: tuple[tuple[Revision, Revision], ...] = ()


class Inspecting(Verbs):
    def node(self, reference: str, path: str) -> NodeReport:
        return node_report(self._read_instance(reference, path))

    def node_details(self, reference: str, path: str) -> NodeDetails:
        node = self._read_instance(reference, path)
        attention, state = node.attention, node.state
        prompt = state.prompt if isinstance(state, ApprovalState) else ""
        return NodeDetails(
            node_report(node),
            prompt,
            node.ended and bool(attention),
            attention and attention.run,
            state.kept_from,
        )

    def definition(self, reference: str, path: str) -> Node:
        """The compiled node behind an instance, such as an approval with the fields that it asks for."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            find_instance(reader, run.id, path)
            return node_at(reader.workflow(run.digest), path)

    def attempts(
        self, reference: str, path: str | None = None, *, only_open: bool = False
    ) -> list[AttemptReport]:
        with self._services.store.read() as reader:
            run = find_run(reader, reference).id
            found = reader.open_attempts(run) if only_open else reader.attempts(run, path)
        return [
            AttemptReport(
                each.id,
                each.path,
                each.number,
                each.status,
                each.input,
                each.handle if KINDS[each.kind].is_agent else None,
                each.error,
                each.usage,
                each.before and each.before.tree,
                each.after and each.after.tree,
                each.reserved_at,
                each.ended_at,
            )
            for each in found
            if path in (None, each.path)
        ]

    def log(self, reference: str, path: str, offset: int, limit: int, number: int | None = None) -> LogPage:
        """A page of an attempt's log, by default the latest. A negative `offset` counts from the end."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            instance = find_instance(reader, run.id, path)
            attempt = reader.latest_attempt(run.id, path, number)
            secrets = _secrets(self._services, reader, run)
        if attempt is None:
            if number is not None:
                raise GraphXError(
                    "unknown_attempt", f"{path} has had {instance.attempts} attempts, not {number}"
                )
            return LogPage("", 0, 0, not instance.ended)
        live = attempt.ended_at is None and attempt.status != "ambiguous"
        # A log is masked when its attempt ends, but a cancelled run may have had a host without the secrets.
        if secrets.missing and (live or run.state.cancelling):
            names = ", ".join(secrets.missing)
            raise GraphXError("secrets", "this log may not have been masked yet", f"to read it, set {names}")
        files = f"{self._services.hosts.files(run.id)}/{attempt.serial}"
        _require_values(self._services, secrets, files)
        text, end = _masked_page(self._services.logs, files, offset, limit, secrets.mask, live)
        # A turn may have begun meanwhile.
        _require_values(self._services, secrets, files)
        return LogPage(text, end, attempt.number, live)

    def follow_log(
        self, run: str, path: str, number: int | None, *, wait: bool, on_no_host: Callable[[], None]
    ) -> Iterator[tuple[int, str]]:
        """The whole log of attempt `number`, or of the latest, in pieces, each with its attempt's number.

        With `wait`, this goes on through any retries until the node stops, or the run has no host.
        """
        services, tail = self._services, None
        while True:
            # Looked at before the log, so that what was written just before it stopped is still read.
            hostless = services.hosts.pid(run) is None
            with services.store.read() as reader:
                stopped = (
                    find_run(reader, run).idle
                    or node_report(find_instance(reader, run, path)).status in NODE_ENDED
                )
            latest = self.log(run, path, 0, 0, number).attempt
            tail = tail or (Tail(services, run, path, latest) if latest else None)
            if tail:
                yield from ((tail.number, text) for text in tail.read())
                if latest > tail.number:
                    tail = Tail(services, run, path, tail.number + 1)
                    continue
            if not wait or stopped or (number and tail and not tail.live):
                return
            if hostless:
                return on_no_host()
            time.sleep(_FOLLOW_POLL)

    def last_host_line(self, run: str) -> str:
        """The last line of the detached hosts' log, which says why one gave up."""
        files = f"{self._services.hosts.files(run)}/host"
        log, _ = self._services.logs.read(files, -_HOST_LOG_BYTES, _HOST_LOG_BYTES + 1)
        return log.strip().rpartition("\n")[2]

    def diff(self, reference: str, path: str | None = None) -> str:
        """What the run, a node or a block changed. For an approval, what it is about."""
        return self.exact_diff(reference, path).encode(errors="surrogateescape").decode(errors="replace")

    def exact_diff(self, reference: str, path: str | None = None) -> str:
        """As `diff`, with surrogate escapes for bytes that are not UTF-8, so that it applies as a patch."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            site, secrets = run.state.site, _secrets(self._services, reader, run)
            if path is None:
                latest = site.latest if run.status in RUN_ENDED else None
                changes = [_Change(site.place.root, site.base, latest)] if site.base else []
            else:
                changes = _changes_of(reader, run, find_instance(reader, run.id, path))
            places = {root: place_of(reader, run, root) for root, *_ in changes}
        parts: list[str] = []
        for root, old, new, gaps in changes:
            place = places[root]
            for left, found in gaps:
                old = self._services.workspaces.rebased(place, old, left.tree, found.tree)
            new = new or self._services.workspaces.measure(place).tree
            if not (why := _why_hidden(self._services, secrets, run)):
                text = self._services.workspaces.diff(place, old, new)
            elif paths := self._services.workspaces.changed(place, old, new):
                text = f"# {describe_paths(paths)} changed. {why}\n"
            else:
                text = ""
            parts.append(f"# in {root}\n{text}" if text and len(changes) > 1 else text)
        text = "".join(parts)
        return secrets.mask(_HUNK_HEADING.sub(r"\1", text)) if secrets.names else text

    def _read_instance(self, reference: str, path: str) -> Instance:
        with self._services.store.read() as reader:
            return find_instance(reader, find_run(reader, reference).id, path)


class Tail:
    """Gives each part of one attempt's log once."""

    def __init__(self, services: Services, run: str, path: str, number: int) -> None:
        self._inspecting, self._run, self._path, self.number = Inspecting(services), run, path, number
        with services.store.read() as reader:
            attempt = reader.latest_attempt(run, path, number)
        assert attempt
        self._log = f"{services.hosts.files(run)}/{attempt.serial}.log"
        self._offset = self._given = self._repeated = 0
        self._inode = self._present_inode()
        self.live = True

    def read(self) -> Iterator[str]:
        """What has been written since the last call."""
        while True:
            page = self._inspecting.log(self._run, self._path, self._offset, MB, self.number)
            # If the workflow has secrets, a masked copy takes the log's place at the end, with other offsets.
            if (inode := self._present_inode()) != self._inode:
                self._inode, self._offset, self._repeated = inode, 0, self._given
                continue
            text, self._repeated = page.text[self._repeated :], max(0, self._repeated - len(page.text))
            is_last = page.offset - self._offset < MB // 2
            self._offset, self._given, self.live = page.offset, self._given + len(text), page.live
            yield text
            if is_last:
                return

    def _present_inode(self) -> int:
        try:
            return os.stat(self._log).st_ino
        except FileNotFoundError:
            return 0


def place_of(reader: Reader, run: Run, root: str) -> Place:
    own = run.state.site.place
    if root == own.root:
        return own
    places = (site.place for site in checkouts_among(reader.current_instances(run.id)))
    return next((each for each in places if each.root == root), Place(root, own.origin, own.ignore))


def _require_values(services: Services, secrets: Secrets, files: str) -> None:
    if secrets.names and (names := ", ".join(secrets.unknown(services.logs.exposure(files)))):
        cause = f"{names} had another value when this log was written, and the log has not been masked yet"
        raise GraphXError("secrets", cause, "to read it, set that value")


def _masked_page(logs: Logs, files: str, offset: int, limit: int, mask: Mask, live: bool) -> tuple[str, int]:
    """A page stops short of what may be a secret, or grows to hold all of it."""
    text, end = logs.read(files, offset, limit)
    has_more = bool(mask and logs.read(files, end, 1)[0])
    if live or has_more:
        start = end - len(text.encode())
        earlier = (
            logs.read(files, max(0, start - WRAPPED_LINE), min(start, WRAPPED_LINE))[0] if start > 0 else ""
        )
        settled = mask.settled(text, earlier)
        if has_more and not settled:
            return _masked_page(logs, files, offset, 2 * limit + 1, mask, live)
        text, end = text[:settled], end - len(text[settled:].encode())
    if offset < 0 and (start := end - len(text.encode())) > 0:
        if reach := mask.unknown_reach:
            mask.find(logs.read(files, max(0, start - reach), 2 * reach)[0])
        if rest := mask.rest_at(text, 0):
            text = MASK + text[rest.end :]
    return mask(text), end


def _why_hidden(services: Services, secrets: Secrets, run: Run) -> str | None:
    if secrets.missing:
        return f"To see how, set {', '.join(secrets.missing)}, so that it can be masked."
    used = exposure.of_workspaces(services, run.id)
    if not (names := ", ".join(secrets.unknown(used))):
        return None
    # No shell has two values of one variable.
    can_be_set = len(used) == len(dict(used))
    fix = "set that value, or use" if can_be_set else "use"
    return f"They may hold another value of {names}. To see how, {fix} `git diff`, which masks nothing."


def _changes_of(reader: Reader, run: Run, instance: Instance) -> list[_Change]:
    if site := checkout_of(instance):
        return [_Change(site.place.root, site.base or "", site.latest if instance.ended else None)]
    if isinstance(instance.state, ApprovalState) and (about := instance.state.about):
        sites = [run.state.site, *checkouts_among(reader.current_instances(run.id))]
        return [
            _Change(each.place.root, each.base, about[each.place.root])
            for each in sites
            if each.place.root in about and each.base
        ]
    if instance.state.kept_from and (edit := instance.state.edit):
        return [_Change(edit.root, edit.before, edit.after)]
    inside = (f"{instance.path}[", f"{instance.path}/")
    by_root: dict[str, list[Attempt]] = {}
    for attempt in reader.attempts(run.id, instance.path if instance.attempts else None):
        if (
            attempt.before
            and attempt.kind != "worktree"
            and not (attempt.is_staging or attempt.workspace.endswith(STAGING))
            and (attempt.path == instance.path or attempt.path.startswith(inside))
        ):
            by_root.setdefault(attempt.workspace, []).append(attempt)
    changes: list[_Change] = []
    for root, found in by_root.items():
        # A verifier's later attempts look at other trees, and change none.
        first, last = found[-1 if instance.kind == "verifier" else 0], found[-1]
        assert first.before
        is_still = last.ended_at or last.status == "waiting"
        # While a reader waits, another node of the block may be the one that edits.
        waited = (each for each in found if each.side_effect != "none" or each.path == instance.path)
        gaps = tuple(gap for each in waited for gap in each.state.gaps)
        changes.append(
            _Change(root, first.before.tree, last.after.tree if last.after and is_still else None, gaps)
        )
    return changes


def _secrets(services: Services, reader: Reader, run: Run) -> Secrets:
    return Secrets.of(services, reader.workflow(run.digest), run)
