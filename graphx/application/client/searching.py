"""Finding runs among many. No verb reads an ended run that it does not return."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import astuple, replace

from graphx.application.client.base import Verbs
from graphx.application.client.reporting import attention_of, summary_of
from graphx.application.store import Reader
from graphx.core.engine.records import Run
from graphx.protocol.search import Facets, FoundRun, RunQuery

_RUNS_AT_ONCE = 60


class Searching(Verbs):
    def search_runs(self, query: RunQuery, limit: int) -> list[FoundRun]:
        """Newest first."""
        ids = self._services.store.search(query, limit) if query.text.strip() else None
        with self._services.store.read() as reader:
            runs = reader.filtered_runs(query, limit) if ids is None else filter(None, map(reader.run, ids))
            return [self._found(reader, run) for run in runs]

    def facets(self, limit: int) -> Facets:
        with self._services.store.read() as reader:
            return reader.facets(limit)

    def needy_runs(self, limit: int) -> list[FoundRun]:
        """The newest runs that need a person, with their `attention`."""
        with self._services.store.read() as reader:
            needy = (
                replace(self._found(reader, run), attention=tuple(needs))
                for run in _open_runs(reader)
                if (needs := attention_of(self._services, reader, run, reader.current_instances(run.id)))
            )
            return list(islice(needy, limit))

    def _found(self, reader: Reader, run: Run) -> FoundRun:
        return FoundRun(*astuple(summary_of(self._services, run)), inputs=reader.start_of_inputs(run.id))


def _open_runs(reader: Reader) -> Iterator[Run]:
    query = RunQuery(status="open")
    while runs := reader.filtered_runs(query, _RUNS_AT_ONCE):
        yield from runs
        query = replace(query, before=runs[-1].id)
