"""The store port's reads and writes, on one connection."""

import re
import sys
from collections.abc import Collection

import msgspec
from msgspec.structs import astuple

from graphx.adapters.store import rows
from graphx.adapters.store import statements as sql
from graphx.adapters.store.sqlite import Connection, Row
from graphx.adapters.store.tables import SLOTS_PER_RUN
from graphx.core.engine.leases import Lease
from graphx.core.engine.records import Attempt, Earlier, Instance, Run
from graphx.core.engine.state import Changes, Stored
from graphx.core.ir import Workflow, digest
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence
from graphx.protocol.references import shown
from graphx.protocol.values import JsonObject

_WORKFLOWS_KEPT = 8


def _first[T](found: list[T]) -> T | None:
    return found[0] if found else None


def _inputs(found: list[Row]) -> JsonObject:
    return rows.read_object(found[0][0] if found else "")


class Session:
    def __init__(self, connection: Connection) -> None:
        self._db = connection
        # They never change, and are the costliest thing to read.
        self._workflows: dict[str, Workflow] = {}
        self._has_secrets: dict[str, bool] = {}

    def _shown(self, run: str, found: list[Row]) -> list[Row]:
        """The rows of one run with the mask for each reference. Without secrets, a run has no references."""
        if not found:
            return found
        digest = sql.run_digest.value(self._db, run)
        if digest not in self._has_secrets:
            self._has_secrets[digest] = bool(sql.secrets.value(self._db, digest))
        if not self._has_secrets[digest]:
            return found
        return [tuple(shown(cell) if isinstance(cell, str) else cell for cell in row) for row in found]

    def _runs(self, found: list[Row]) -> list[Run]:
        return rows.read_runs([self._shown(row[0], [row])[0] for row in found])

    def _attempts(self, found: list[Row]) -> list[Attempt]:
        return rows.read_attempts(found and self._shown(found[0][0], found))

    def run(self, run: str, *, inputs: bool = False) -> Run | None:
        found = _first(self._runs(sql.run.rows(self._db, run)))
        if found and inputs:
            found.inputs = _inputs(self._shown(run, sql.run_inputs.rows(self._db, run)))
        return found

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        return [run for (run,) in sql.run_ids.rows(self._db, prefix, f"{prefix}~", limit)]

    def runs(self, workspace: str | None, limit: int, before: str | None = None) -> list[Run]:
        serial = (before and sql.run_serial.value(self._db, before)) or sys.maxsize
        if workspace is None:
            return self._runs(sql.newest_runs.rows(self._db, serial, limit))
        return self._runs(sql.newest_runs_in.rows(self._db, serial, workspace, limit))

    def workflow(self, digest: str) -> Workflow:
        if digest not in self._workflows:
            self._keep(digest, _checked_workflow(sql.workflow.value(self._db, digest) or "", digest))
        return self._workflows[digest]

    def _keep(self, digest: str, workflow: Workflow) -> None:
        if len(self._workflows) >= _WORKFLOWS_KEPT:
            self._workflows.clear()
        self._workflows[digest] = workflow

    def stored(self, run: str) -> Stored:
        found = _first(rows.read_runs(sql.run.rows(self._db, run)))
        if found is None:
            raise msgspec.ValidationError(f"run {run} has vanished")
        found.inputs = _inputs(sql.run_inputs.rows(self._db, run))
        last_attempt = (sql.last_attempt.value(self._db, *self._slots(run)) or 0) % SLOTS_PER_RUN
        workflow = self.workflow(found.digest)
        return Stored(
            workflow,
            found,
            rows.read_nodes(sql.all_nodes.rows(self._db, run)),
            rows.read_attempts(sql.open_attempts.rows(self._db, *self._slots(run))),
            last_attempt,
            self.last_event(run),
            rows.read_evidence(sql.all_evidence.rows(self._db, run)),
            self.earlier(run),
        )

    def evidence(self, run: str) -> list[Evidence]:
        return rows.read_evidence(self._shown(run, sql.all_evidence.rows(self._db, run)))

    def earlier(self, run: str) -> dict[str, Earlier]:
        return rows.read_earlier(sql.earlier.value(self._db, run))

    def decisions(self, run: str) -> int:
        return sql.decisions.value(self._db, run)

    def instance(self, run: str, path: str) -> Instance | None:
        return _first(rows.read_nodes(self._shown(run, sql.node.rows(self._db, run, path))))

    def instances(self, run: str) -> list[Instance]:
        return rows.read_nodes(self._shown(run, sql.all_nodes.rows(self._db, run)))

    def page_of_instances(self, run: str, page: range) -> list[Instance]:
        return rows.read_nodes(self._shown(run, sql.page_of_nodes.rows(self._db, run, len(page), page.start)))

    def current_instances(self, run: str) -> list[Instance]:
        return rows.read_nodes(self._shown(run, sql.current_nodes.rows(self._db, run)))

    def progress(self, run: str) -> dict[str, int]:
        return {row[0]: row[1] for row in sql.progress.rows(self._db, run)}

    def _slots(self, run: str) -> tuple[int, int]:
        """The slots just below and above those of a run's attempts and events."""
        first = (sql.run_serial.value(self._db, run) or 0) * SLOTS_PER_RUN
        return first, first + SLOTS_PER_RUN

    def attempts(self, run: str, path: str | None = None) -> list[Attempt]:
        if path is None:
            return self._attempts(sql.all_attempts.rows(self._db, *self._slots(run)))
        return self._attempts(sql.attempts_of_node.rows(self._db, *self._slots(run), path))

    def open_attempts(self, run: str) -> list[Attempt]:
        return self._attempts(sql.open_attempts.rows(self._db, *self._slots(run)))

    def attempt(self, attempt: str) -> Attempt | None:
        named = re.fullmatch(r"(\w+)-([1-9][0-9]{0,8})", attempt)
        if named is None:
            return None
        slot = self._slots(named[1])[0] + int(named[2])
        return _first(self._attempts(sql.all_attempts.rows(self._db, slot - 1, slot + 1)))

    def attempt_of_thread(self, thread_id: str) -> Attempt | None:
        return _first(self._attempts(sql.attempt_of_thread.rows(self._db, thread_id)))

    def events(self, run: str, after: int = 0) -> list[Event]:
        first, last = self._slots(run)
        return [
            Event(*row)
            for row in self._shown(run, sql.all_events.rows(self._db, min(first + after, last), last))
        ]

    def last_event(self, run: str) -> int:
        return (sql.last_event.value(self._db, *self._slots(run)) or 0) % SLOTS_PER_RUN

    def leases(self) -> list[Lease]:
        return rows.read_leases(sql.all_leases.rows(self._db))

    def request(self, key: str) -> tuple[str, str] | None:
        return _first(sql.request.rows(self._db, key))

    def create(self, run: Run, workflow: Workflow, earlier: dict[str, Earlier]) -> None:
        sql.put_workflow.rows(self._db, run.digest, rows.json_text(workflow))
        sql.put_run.rows(self._db, *rows.run_row(run))
        sql.put_inputs.rows(self._db, run.id, rows.json_text(run.inputs))
        if earlier:
            sql.put_earlier.rows(self._db, run.id, rows.json_text(earlier))
        self._keep(run.digest, workflow)

    def save(self, run: str, changes: Changes) -> None:
        db = self._db
        if changes.run:
            sql.put_run.rows(db, *rows.run_row(changes.run))
        if changes.instances:
            sql.put_node.each(db, [rows.node_row(run, each) for each in changes.instances.values()])
        if changes.evidence:
            sql.put_evidence.each(db, [(run, *astuple(each)) for each in changes.evidence])
        if changes.attempts or changes.events:
            first, _ = self._slots(run)
            sql.put_attempt.each(db, [rows.attempt_row(run, each, first) for each in changes.attempts.values()])
            sql.put_event.each(db, [(*astuple(each), first + each.seq) for each in changes.events])

    def replace_leases(self, old: Collection[Lease], new: Collection[Lease]) -> None:
        sql.drop_lease.each(self._db, [(lease.run, lease.path, lease.workspace) for lease in old])
        sql.put_lease.each(self._db, map(astuple, new))

    def count_decision(self, run: str) -> None:
        sql.count_decision.rows(self._db, run)

    def remember_request(self, key: str, fingerprint: str, run: str) -> None:
        sql.put_request.rows(self._db, key, fingerprint, run)

    def delete(self, runs: Collection[str]) -> None:
        sql.delete_ended_run.each(self._db, [(run,) for run in runs])
        sql.delete_unused_workflows.rows(self._db)


def _checked_workflow(text: str, expected: str) -> Workflow:
    workflow = msgspec.json.decode(text, type=Workflow)
    if digest(workflow) != expected:
        raise msgspec.ValidationError(f"workflow {expected} no longer has that digest")
    return workflow
