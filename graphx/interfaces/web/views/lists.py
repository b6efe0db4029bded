"""Runs side by side: those that match a search, and those that need a person."""

from collections import Counter
from collections.abc import Iterable

from graphx.application.client import Client
from graphx.interfaces.showing.text import one_line
from graphx.interfaces.web.cards import key_of
from graphx.interfaces.web.views import QueryString
from graphx.protocol import limits
from graphx.protocol.search import RunQuery
from graphx.protocol.values import JsonObject


def runs(client: Client, _: str, query: RunQuery) -> JsonObject:
    found, facets = client.search_runs(query, limits.PAGE_ROWS + 1), client.facets(limits.PAGE_FACETS)
    return {
        "runs": found[: limits.PAGE_ROWS],
        "more": len(found) > limits.PAGE_ROWS,
        "workflows": facets.workflows,
        "repositories": short_names({*facets.workspaces, *(each.workspace for each in found)}),
    }


def needs(client: Client, _: str, __: QueryString) -> JsonObject:
    found = client.needy_runs(limits.PAGE_ROWS + 1)
    rows = [
        run.to_dict()
        | {
            "count": len(run.attention),
            "attention": [
                {"key": key_of(each), "kind": each.kind, "path": each.path, "message": one_line(each.message)}
                for each in run.attention[: limits.PAGE_CARDS]
            ],
        }
        for run in found[: limits.PAGE_ROWS]
    ]
    return {"runs": rows, "more": len(found) > limits.PAGE_ROWS}


def short_names(folders: Iterable[str]) -> dict[str, str]:
    """For each folder, as much of its end as tells it from the others."""
    ends = {
        folder: ["/".join(parts[-depth:]) for depth in range(1, len(parts) + 1)]
        for folder in sorted(folders)
        for parts in [folder.split("/")]
    }
    uses = Counter(end for each in ends.values() for end in each)
    return {
        folder: next((end for end in each if end and uses[end] == 1), folder) for folder, each in ends.items()
    }
