"""The store port."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from graphx.core.engine.changes import Changes, Stored
from graphx.core.engine.decisions import Rows
from graphx.core.engine.leases import Lease, LeaseChanges
from graphx.core.engine.records import Attempt, Earlier, Instance, Run
from graphx.core.ir import Workflow
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence, Verdict
from graphx.protocol.search import Facets, RunQuery
from graphx.protocol.values import Usage


class Reader(Protocol):
    """One consistent view of the store. Secrets are masked, except in what only the engine reads."""

    def run(self, run: str, *, inputs: bool = False) -> Run | None: ...

    def run_ids(self, prefix: str, limit: int) -> list[str]: ...

    def runs(self, workspace: str | None, limit: int, before: str | None = None) -> list[Run]:
        """Newest first. `before` is the id of the last run of the page before."""
        ...

    def filtered_runs(self, query: RunQuery, limit: int) -> list[Run]:
        """Newest first. The query's text is for `Store.search`."""
        ...

    def facets(self, limit: int) -> Facets: ...

    def start_of_inputs(self, run: str) -> str: ...

    def workflow(self, digest: str) -> Workflow: ...

    def stored(self, run: str) -> Stored:
        """For the engine: the whole run."""
        ...

    def open_part(self, run: str) -> Stored:
        """For the engine: without the evidence, and with only the pending and the current instances."""
        ...

    def part(self, run: str, wanted: Rows) -> Stored:
        """For the engine: the run's own row, without its inputs, and those that are wanted and open."""
        ...

    def ended_instances(self, run: str, prefix: str) -> list[Instance]:
        """For the engine's `Archive`."""
        ...

    def evidence(self, run: str) -> list[Evidence]: ...

    def earlier(self, run: str) -> dict[str, Earlier]:
        """For the engine: the results that a rerun may keep, by path."""
        ...

    def decisions(self, run: str) -> int:
        """How many decisions have been committed."""
        ...

    def instance(self, run: str, path: str) -> Instance | None: ...

    def instances(self, run: str) -> list[Instance]: ...

    def page_of_instances(self, run: str, page: range) -> list[Instance]:
        """A map of more than `LISTED_ITEMS` comes without its value."""
        ...

    def current_instances(self, run: str) -> list[Instance]:
        """Those that are under way or need a person, and worktrees."""
        ...

    def instances_at(self, run: str, paths: list[str]) -> list[Instance]:
        """Those that exist, in any order. A block comes without its value."""
        ...

    def worst_scopes(self, run: str, block: str, limit: int) -> list[int]:
        """The numbers of a block's rounds, items or steps in which something went wrong, the worst first."""
        ...

    def count_troubled_scopes(self, run: str, block: str, but: list[int]) -> dict[str, int]:
        """How many others of them failed, were cancelled, are `unpassed`, or succeeded all the same."""
        ...

    def usage(self, run: str, path: str, inside: str | None) -> Usage:
        """What a node has spent, or all nodes whose paths go on from its own with `inside`."""
        ...

    def remarked_checks(self, run: str, verdict: Verdict, limit: int, *, repeats: bool) -> list[str]:
        """The paths that last had this verdict, within rounds and items or outside. A pass needs a note."""
        ...

    def evidence_at(self, run: str, paths: list[str]) -> list[Evidence]: ...

    def latest_attempt(self, run: str, path: str, number: int | None) -> Attempt | None:
        """A node's last attempt, or the one with that number."""
        ...

    def progress(self, run: str) -> dict[str, int]: ...

    def attempts(self, run: str, path: str | None = None) -> list[Attempt]: ...

    def open_attempts(self, run: str) -> list[Attempt]: ...

    def attempt(self, attempt: str) -> Attempt | None: ...

    def attempt_of_thread(self, thread_id: str) -> Attempt | None: ...

    def events(self, run: str, after: int = 0) -> list[Event]: ...

    def events_of_kind(self, run: str, prefix: str) -> list[Event]: ...

    def last_event(self, run: str) -> int: ...

    def leases(self) -> list[Lease]: ...

    def request(self, key: str) -> tuple[str, str] | None:
        """The fingerprint and the run of an earlier request with this key."""
        ...


class Writer(Reader, Protocol):
    """One transaction. No other writer runs beside it."""

    def create(self, run: Run, workflow: Workflow, earlier: dict[str, Earlier]) -> None: ...

    def save(self, run: str, changes: Changes) -> None: ...

    def save_leases(self, changes: LeaseChanges) -> None: ...

    def count_decision(self, run: str) -> None: ...

    def remember_request(self, key: str, fingerprint: str, run: str) -> None: ...

    def settle(self) -> None:
        """After this transaction, a commit that a kill cut off and that is not seen now never will be."""
        ...

    def delete(self, runs: Collection[str]) -> None:
        """Remove ended runs and all that only they refer to."""
        ...


# Held to change a run. Entering it says whether another has held it since this one last did.
type RunLock = AbstractContextManager[bool]


class Store(Protocol):
    """Safe to share between threads, though its contexts do not nest. Every fault is a StoreError."""

    def read(self) -> AbstractContextManager[Reader]: ...

    def write(self) -> AbstractContextManager[Writer]:
        """Durable on leaving the context, and undone if it raises."""
        ...

    def lock_for(self, run: str) -> RunLock: ...

    def search(self, query: RunQuery, limit: int) -> list[str]:
        """The ids of the runs that match, newest first. Call it outside any transaction."""
        ...

    def forget_searches(self) -> None:
        """After runs have been deleted."""
        ...

    def problems(self) -> list[str]:
        """What a check of the whole file finds wrong."""
        ...

    def close(self) -> None: ...
