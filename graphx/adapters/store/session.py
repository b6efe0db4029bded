"""The store port's reads and writes, on one connection."""

import re
import sys
from collections.abc import Collection

import msgspec
from msgspec.structs import asdict, astuple

from graphx.adapters.store import glances, listing, rows
from graphx.adapters.store import statements as sql
from graphx.adapters.store.sqlite import Connection, touch
from graphx.adapters.store.tables import (
    SLOTS_PER_RUN,
    AttemptRow,
    NodeRow,
    RequestRow,
    Row,
    RunRow,
    ValueRow,
)
from graphx.core.engine.changes import Changes, Stored, Tally
from graphx.core.engine.decisions import Rows
from graphx.core.engine.leases import Lease, LeaseChanges
from graphx.core.engine.records import Attempt, Earlier, Instance, Run
from graphx.core.ir import Workflow
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence, Verdict
from graphx.protocol.limits import LISTED_INPUT_CHARACTERS
from graphx.protocol.references import shown
from graphx.protocol.search import Facets, RunQuery
from graphx.protocol.values import JsonObject, Usage

_WORKFLOWS_KEPT = 8
# Sorts after every character of a path or an id.
_LAST = chr(sys.maxunicode)


def _first[T](found: list[T]) -> T | None:
    return found[0] if found else None


def _only[T](found: list[T], what: str) -> T:
    if not found:
        raise msgspec.ValidationError(f"{what} has vanished")
    return found[0]


def _beginning(prefix: str) -> dict[str, str]:
    return {"low": prefix, "high": prefix + _LAST}


def _inputs(found: list[ValueRow]) -> JsonObject:
    return msgspec.json.decode(_only(found, "a run's inputs").value, type=JsonObject)


class StoreSession:
    def __init__(self, connection: Connection) -> None:
        self._db = connection
        # These never change. A workflow is the costliest thing to read.
        self._workflows: dict[str, Workflow] = {}
        self._has_secrets: dict[str, bool] = {}
        self._first_slots: dict[str, int] = {}

    def _masked[R: Row](self, run: str, found: list[R]) -> list[R]:
        """The rows of one run with the mask for each reference. Without secrets, a run has no references."""
        if not found:
            return found
        digest = sql.run_digest.value(self._db, id=run)
        if digest not in self._has_secrets:
            self._has_secrets[digest] = bool(sql.secrets_of_workflow.value(self._db, digest=digest))
        if not self._has_secrets[digest]:
            return found
        return [
            type(row)(*(shown(cell) if isinstance(cell, str) else cell for cell in astuple(row)))
            for row in found
        ]

    def _runs(self, found: list[RunRow]) -> list[Run]:
        return [rows.read_run(*self._masked(row.id, [row])) for row in found]

    def _instances(self, run: str, found: list[NodeRow]) -> list[Instance]:
        return list(map(rows.read_node, self._masked(run, found)))

    def _attempts(self, found: list[AttemptRow]) -> list[Attempt]:
        return list(map(rows.read_attempt, found and self._masked(found[0].run, found)))

    def _first_slot(self, run: str) -> int:
        if run not in self._first_slots:
            if (serial := sql.run_serial.value(self._db, id=run)) is None:
                return 0
            self._first_slots[run] = serial * SLOTS_PER_RUN
        return self._first_slots[run]

    def _slots(self, run: str, after: int = 0) -> dict[str, int]:
        """The slots just below and above those of a run's attempts and events, from that number on."""
        first = self._first_slot(run)
        return {"after": first + min(after, SLOTS_PER_RUN), "before": first + SLOTS_PER_RUN}

    def run(self, run: str, *, inputs: bool = False) -> Run | None:
        found = _first(self._runs(sql.run.rows(self._db, id=run)))
        if found and inputs:
            found.inputs = _inputs(self._masked(run, sql.run_inputs.rows(self._db, run=run)))
        return found

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        return [run for (run,) in sql.run_ids.run(self._db, low=prefix, high=prefix + _LAST, limit=limit)]

    def runs(self, workspace: str | None, limit: int, before: str | None = None) -> list[Run]:
        return self.filtered_runs(RunQuery(workspace=workspace, before=before), limit)

    def filtered_runs(self, query: RunQuery, limit: int) -> list[Run]:
        values = asdict(query) | {"before": self.serial_before(query), "limit": limit}
        return self._runs(listing.newest(listing.filters_of(query)).rows(self._db, **values))

    def serial_before(self, query: RunQuery) -> int:
        return (query.before and sql.run_serial.value(self._db, id=query.before)) or sys.maxsize

    def facets(self, limit: int) -> Facets:
        found = (each.run(self._db, limit=limit) for each in (listing.workflows, listing.workspaces))
        return Facets(*([value for (value,) in values] for values in found))

    def start_of_inputs(self, run: str) -> str:
        return shown(listing.start_of_inputs.value(self._db, id=run) or "")[:LISTED_INPUT_CHARACTERS]

    def workflow(self, digest: str) -> Workflow:
        if digest not in self._workflows:
            row = _only(sql.workflow.rows(self._db, digest=digest), f"workflow {digest}")
            self._keep(digest, rows.read_workflow(row))
        return self._workflows[digest]

    def _keep(self, digest: str, workflow: Workflow) -> None:
        if len(self._workflows) >= _WORKFLOWS_KEPT:
            self._workflows.clear()
        self._workflows[digest], self._has_secrets[digest] = workflow, bool(workflow.secrets)

    def stored(self, run: str) -> Stored:
        evidence = rows.read_as(Evidence, sql.all_evidence.rows(self._db, run=run))
        return msgspec.structs.replace(
            self._with(run, sql.all_nodes.rows(self._db, run=run)), evidence=evidence
        )

    def open_part(self, run: str) -> Stored:
        nodes = sql.current_nodes.rows(self._db, run=run)
        if "pending" in self.progress(run):
            nodes += (each for each in sql.pending_nodes.rows(self._db, run=run) if each.type != "worktree")
        return self._with(run, nodes)

    def _with(self, run: str, nodes: list[NodeRow]) -> Stored:
        """All that a host needs of a run, with these of its nodes."""
        stored = self._stored(run, nodes, self._open_attempt_rows(run))
        stored.run.inputs = _inputs(sql.run_inputs.rows(self._db, run=run))
        last_attempt = (sql.last_attempt.value(self._db, **self._slots(run)) or 0) % SLOTS_PER_RUN
        return msgspec.structs.replace(stored, last_attempt=last_attempt, earlier=self.earlier(run))

    def part(self, run: str, wanted: Rows) -> Stored:
        db = self._db
        named = [row for attempt in wanted.attempts for row in self._attempt_rows(attempt)]
        named += (row for thread in wanted.threads for row in sql.attempt_of_thread.rows(db, handle=thread))
        attempts = {row.slot: row for row in named if row.run == run and row.ended_at is None}.values()
        nodes = (
            {row.path: row for row in sql.current_nodes.rows(db, run=run) if row.need}
            if wanted.needing_attention
            else {}
        )
        for path in (*wanted.paths, *(row.path for row in attempts)):
            nodes |= {row.path: row for row in sql.node.rows(db, run=run, path=path)}
        return self._stored(run, list(nodes.values()), list(attempts))

    def _stored(self, run: str, nodes: list[NodeRow], attempts: list[AttemptRow]) -> Stored:
        found = rows.read_run(_only(sql.run.rows(self._db, id=run), f"run {run}"))
        instances, open_attempts = list(map(rows.read_node, nodes)), list(map(rows.read_attempt, attempts))
        return Stored(
            self.workflow(found.digest),
            found,
            instances,
            open_attempts,
            0,
            self.last_event(run),
            tally=self._tally(run),
        )

    def ended_instances(self, run: str, prefix: str) -> list[Instance]:
        found = sql.ended_nodes_of_scope.rows(self._db, run=run, name_at=len(prefix) + 1, **_beginning(prefix))
        return list(map(rows.read_node, found))

    def evidence(self, run: str) -> list[Evidence]:
        return rows.read_as(Evidence, self._masked(run, sql.all_evidence.rows(self._db, run=run)))

    def earlier(self, run: str) -> dict[str, Earlier]:
        row = _first(sql.earlier.rows(self._db, run=run))
        if row is None or (found := self.run(run)) is None:
            return {}
        return rows.read_earlier(row.value, self.workflow(found.digest))

    def decisions(self, run: str) -> int:
        return sql.decisions.value(self._db, id=run)

    def instance(self, run: str, path: str) -> Instance | None:
        return _first(self._instances(run, sql.node.rows(self._db, run=run, path=path)))

    def instances(self, run: str) -> list[Instance]:
        return self._instances(run, sql.all_nodes.rows(self._db, run=run))

    def page_of_instances(self, run: str, page: range) -> list[Instance]:
        return self._instances(
            run, glances.page_of_nodes.rows(self._db, run=run, limit=len(page), offset=page.start)
        )

    def current_instances(self, run: str) -> list[Instance]:
        return self._instances(run, sql.current_nodes.rows(self._db, run=run))

    def instances_at(self, run: str, paths: list[str]) -> list[Instance]:
        return self._instances(run, glances.nodes_at.rows(self._db, run=run, paths=rows.json_text(paths)))

    def worst_scopes(self, run: str, block: str, limit: int) -> list[int]:
        found = glances.worst_scopes.run(self._db, run=run, limit=limit, **_beginning(f"{block}["))
        return [number for number, _ in found]

    def count_troubled_scopes(self, run: str, block: str, but: list[int]) -> dict[str, int]:
        found = glances.count_troubled.run(
            self._db, run=run, but=rows.json_text(but), **_beginning(f"{block}[")
        )
        return {glances.STATE_OF_RANK[rank]: count for rank, count in found}

    def usage(self, run: str, path: str, inside: str | None) -> Usage:
        paths = _beginning(path + inside) if inside else {"low": path, "high": path}
        sums = zip(
            Usage.__struct_fields__, next(iter(glances.usage.run(self._db, run=run, **paths))), strict=True
        )
        return Usage(**{name: total for name, total in sums if total is not None})

    def remarked_checks(self, run: str, verdict: Verdict, limit: int, *, repeats: bool) -> list[str]:
        found = glances.remarked_paths.run(self._db, run=run, verdict=verdict, repeats=repeats, limit=limit)
        return [path for (path,) in found]

    def evidence_at(self, run: str, paths: list[str]) -> list[Evidence]:
        found = glances.evidence_at.rows(self._db, run=run, paths=rows.json_text(paths))
        return rows.read_as(Evidence, self._masked(run, found))

    def latest_attempt(self, run: str, path: str, number: int | None) -> Attempt | None:
        found = glances.latest_attempt.rows(self._db, path=path, number=number, **self._slots(run))
        return _first(self._attempts(found))

    def progress(self, run: str) -> dict[str, int]:
        return dict(sorted(self._tally(run).nodes.items()))

    def _tally(self, run: str) -> Tally:
        last = _first(sql.last_event.rows(self._db, **self._slots(run)))
        if last and last.tally:
            return msgspec.json.decode(last.tally, type=Tally)
        # The first release kept none.
        return Tally(dict(sql.count_nodes.run(self._db, run=run)))

    def _open_attempt_rows(self, run: str) -> list[AttemptRow]:
        return sql.open_attempts.rows(self._db, **self._slots(run, self._tally(run).attempts_ended))

    def attempts(self, run: str, path: str | None = None) -> list[Attempt]:
        query = sql.all_attempts if path is None else sql.attempts_of_node
        return self._attempts(query.rows(self._db, path=path, **self._slots(run)))

    def open_attempts(self, run: str) -> list[Attempt]:
        return self._attempts(self._open_attempt_rows(run))

    def attempt(self, attempt: str) -> Attempt | None:
        return _first(self._attempts(self._attempt_rows(attempt)))

    def _attempt_rows(self, attempt: str) -> list[AttemptRow]:
        named = re.fullmatch(r"(\w+)-([1-9][0-9]{0,8})", attempt)
        if named is None:
            return []
        slot = self._first_slot(named[1]) + int(named[2])
        found = sql.all_attempts.rows(self._db, after=slot - 1, before=slot + 1)
        return [row for row in found if row.run == named[1]]

    def attempt_of_thread(self, thread_id: str) -> Attempt | None:
        return _first(self._attempts(sql.attempt_of_thread.rows(self._db, handle=thread_id)))

    def events(self, run: str, after: int = 0) -> list[Event]:
        return rows.read_as(Event, self._masked(run, sql.all_events.rows(self._db, **self._slots(run, after))))

    def events_of_kind(self, run: str, prefix: str) -> list[Event]:
        found = sql.events_of_kind.rows(self._db, **self._slots(run), **_beginning(prefix))
        return rows.read_as(Event, self._masked(run, found))

    def last_event(self, run: str) -> int:
        last = _first(sql.last_event.rows(self._db, **self._slots(run)))
        return last.seq if last else 0

    def leases(self) -> list[Lease]:
        return rows.read_as(Lease, sql.all_leases.rows(self._db))

    def request(self, key: str) -> tuple[str, str] | None:
        row = _first(sql.request.rows(self._db, key=key))
        return row and (row.fingerprint, row.run)

    def create(self, run: Run, workflow: Workflow, earlier: dict[str, Earlier]) -> None:
        sql.put_workflow.each(self._db, [rows.workflow_row(run.digest, workflow)])
        sql.put_run.each(self._db, [rows.run_row(run)])
        sql.put_inputs.each(self._db, [ValueRow(run.id, rows.json_text(run.inputs))])
        if earlier:
            sql.put_earlier.each(self._db, [ValueRow(run.id, rows.json_text(earlier))])
        self._keep(run.digest, workflow)

    def save(self, run: str, changes: Changes) -> None:
        db, first = self._db, self._first_slot(run)
        if changes.run:
            sql.update_run.each(db, [rows.run_row(changes.run)])
        old: list[NodeRow] = []
        new: list[NodeRow] = []
        for path, instance in changes.instances.items():
            (new if path in changes.added else old).append(rows.node_row(run, instance))
        sql.update_node.each(db, old)
        sql.put_node.each(db, new)
        for key, attempt in changes.attempts.items():
            write = sql.put_attempt if key in changes.added else sql.update_attempt
            write.each(db, [rows.attempt_row(run, attempt, first)])
        if changes.evidence:
            sql.put_evidence.each(db, [rows.evidence_row(run, each) for each in changes.evidence])
        if events := [rows.event_row(each, first) for each in changes.events]:
            events[-1].tally = rows.json_text(changes.tally)
            sql.put_event.each(db, events)
        elif changes.instances:
            sql.update_tally.run(db, slot=first + self.last_event(run), tally=rows.json_text(changes.tally))

    def save_leases(self, changes: LeaseChanges) -> None:
        sql.drop_lease.each(self._db, list(map(rows.lease_row, changes.gone)))
        sql.put_lease.each(self._db, list(map(rows.lease_row, changes.new)))

    def count_decision(self, run: str) -> None:
        sql.count_decision.run(self._db, run=run)

    def remember_request(self, key: str, fingerprint: str, run: str) -> None:
        sql.put_request.each(self._db, [RequestRow(key, fingerprint, run)])

    def settle(self) -> None:
        touch(self._db)

    def delete(self, runs: Collection[str]) -> None:
        for run in runs:
            sql.drop_leases_of.run(self._db, run=run)
            sql.delete_ended_run.run(self._db, id=run)
        sql.delete_unused_workflows.run(self._db)
