"""One node up close: its attempts, their results and their logs."""

import os
import time
from collections.abc import Callable, Collection, Iterator

from graphx.application.client.base import Verbs
from graphx.application.client.outlining import node_report
from graphx.application.lookup import find_attempt, find_instance, find_run
from graphx.application.secrets import Secrets
from graphx.application.services import Logs, Services
from graphx.core.engine.records import Attempt, Instance
from graphx.core.ir import Node, node_at
from graphx.core.kinds import KINDS
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import MB
from graphx.protocol.masks import MASK, WRAPPED_LINE, Mask
from graphx.protocol.report import AttemptReport, AttemptResult, LogPage, NodeDetails, NodeReport
from graphx.protocol.statuses import NODE_ENDED

_FOLLOW_POLL = 0.1
_HOST_LOG_BYTES = 600


class Inspecting(Verbs):
    def node(self, reference: str, path: str) -> NodeReport:
        return node_report(self._read_instance(reference, path))

    def node_details(self, reference: str, path: str) -> NodeDetails:
        node = self._read_instance(reference, path)
        attention, state = node.attention, node.state
        report, prompt, note = node_report(node), "", ""
        if isinstance(state, ApprovalState):
            prompt, note = state.prompt, (state.answer or report.value or {}).get("note", "")
        return NodeDetails(
            report,
            prompt,
            note,
            state.said if isinstance(state, AgentState) else (),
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

    def results(self, reference: str, paths: Collection[str]) -> dict[str, AttemptResult]:
        """What each attempt of these nodes came to, by its id."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference).id
            nodes = {each.path: each for each in reader.instances_at(run, [*paths])}
            found = reader.attempts(run, next(iter(paths)) if len(paths) == 1 else None)
            verdicts = {each.attempt: each.verdict == "passed" for each in reader.evidence_at(run, [*paths])}
        found = [each for each in found if each.path in nodes]
        last_own = {each.path: each.id for each in found if each.owner == each.path and not each.is_staging}

        def result(attempt: Attempt) -> AttemptResult:
            node, verdict = nodes[attempt.path], verdicts.get(attempt.id)
            if last_own.get(node.path) != attempt.id or attempt.status not in ("succeeded", "resolved"):
                return AttemptResult(verdict, attempt.state.value)
            return AttemptResult(node.passed if verdict is None and not node.error else verdict, node.value)

        return {each.id: result(each) for each in found}

    def log(self, reference: str, path: str, offset: int, limit: int, number: int | None = None) -> LogPage:
        """A page of an attempt's log, by default the latest. A negative `offset` counts from the end."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            instance = find_instance(reader, run.id, path)
            attempt = (
                reader.latest_attempt(run.id, path, None)
                if number is None
                else find_attempt(reader, run.id, instance, number)
            )
            secrets = Secrets.of(self._services, reader.workflow(run.digest), run)
        if attempt is None:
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
