"""What the shell offers at a Tab. A fault offers nothing."""

import contextlib
import os
from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING

import click

from graphx.protocol.errors import GraphXError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from graphx.application.store import Reader

_RECENT_RUNS = 50
# Those that a command can act on, where that is not all.
_PATH_NEEDS = {
    "approve": {"approval"},
    "reject": {"approval"},
    "resolve": {"ambiguous", "no_verdict", "stale_evidence"},
}


def runs(context: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem]":
    with contextlib.suppress(GraphXError), _reader() as reader:
        ids = reader.run_ids(typed, _RECENT_RUNS) if typed else None
        found = reader.runs(None, _RECENT_RUNS) if ids is None else filter(None, map(reader.run, ids))
        return _items(((run.id, f"{run.workflow}, {run.status}") for run in found), typed)
    return []


def paths(context: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem]":
    from graphx.application.lookup import find_run

    needs = _PATH_NEEDS.get(context.info_name or "")
    with contextlib.suppress(GraphXError), _reader() as reader:
        found = reader.instances(find_run(reader, context.params.get("run") or "").id)
        wanted = (each for each in found if needs is None or (each.need and each.need.kind in needs))
        return _items(((each.path, each.status) for each in wanted), typed)
    return []


def workflows(context: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    from graphx.adapters.files.workflows import list_workflows

    known = list_workflows(context.params.get("directory") or ".")
    # Shells take either words or files, not both.
    return _items(((each.name, each.kind) for each in known), typed) or [CompletionItem(typed, type="file")]


def inputs(context: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem]":
    from graphx.adapters.files.workflows import load_workflow

    # A line that ends in -i does not parse, which leaves its arguments unassigned.
    reference = context.params.get("workflow") or next(iter(context.args), "")
    with contextlib.suppress(GraphXError):
        fields = load_workflow(reference, context.params.get("directory") or ".").workflow.graph.fields
        return _items(((f"{each.name}=", each.schema.get("description", "")) for each in fields), typed)
    return []


@contextlib.contextmanager
def _reader() -> "Generator[Reader]":
    from graphx.wiring import open_services

    services = open_services()
    if not os.path.isdir(services.home):
        raise GraphXError("unknown_run", "there are no runs yet")
    with contextlib.closing(services.store), services.store.read() as reader:
        yield reader


def _items(choices: Iterable[tuple[str, str]], typed: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    from graphx.interfaces.showing.text import one_line

    return [
        CompletionItem(word, help=one_line(about, 60))
        for word, about in choices
        if word.startswith(typed) and word.isprintable()
    ]
