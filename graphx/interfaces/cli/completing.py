"""What the shell offers at a Tab. A fault offers nothing."""

import contextlib
import os
from collections.abc import Generator, Iterable
from shlex import quote

import click
lazy from click.shell_completion import CompletionItem

from graphx.protocol.errors import GraphXError
from graphx.protocol.statuses import NODE_ENDED
lazy from graphx.adapters.files.workflows import list_workflows, load_workflow
lazy from graphx.application.client import Client
lazy from graphx.interfaces.showing.text import one_line
lazy from graphx.wiring import open_client

_RECENT_RUNS = 50
# Those that a command can act on, where that is not all.
_PATH_NEEDS = {
    "approve": {"approval"},
    "reject": {"approval"},
    "resolve": {"ambiguous", "no_verdict", "stale_evidence"},
}


def runs(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    with contextlib.suppress(GraphXError), _client() as client:
        found = (
            client.runs_starting_with(typed, _RECENT_RUNS) if typed else client.recent_runs(None, _RECENT_RUNS)
        )
        return _items(((run.run, f"{run.workflow}, {run.status}") for run in found), typed)
    return []


def paths(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    needs, run = _PATH_NEEDS.get(context.info_name or ""), context.params.get("run") or ""
    with contextlib.suppress(GraphXError), _client() as client:
        report = client.report(run, brief=needs is not None)
        if context.info_name == "tell":
            agents = ((path, node.status) for path, node in report.nodes.items() if node.type == "agent")
            return _items(((path, status) for path, status in agents if status not in NODE_ENDED), typed)
        needy = (each.path for each in report.attention if each.path and each.kind in (needs or ()))
        return _items(((path, report.nodes[path].status) for path in (needy if needs else report.nodes)), typed)
    return []


def choices(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Only those that no shell reads as code, as the scripts insert a word without quoting it."""
    with contextlib.suppress(GraphXError), _client() as client:
        needs = client.attention(context.params.get("run") or "")
        asked = (each.question for each in needs if each.question and each.path == context.params.get("path"))
        return _items(((it, "") for each in asked for it in each.choices if it == quote(it)), typed)
    return []


def workflows(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    known = list_workflows(context.params.get("directory") or ".")
    # Shells take either words or files, not both.
    return _items(((each.name, each.kind) for each in known), typed) or [CompletionItem(typed, type="file")]


def inputs(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    # A line that ends in -i does not parse, which leaves its arguments unassigned.
    reference = context.params.get("workflow") or next(iter(context.args), "")
    with contextlib.suppress(GraphXError):
        fields = load_workflow(reference, context.params.get("directory") or ".").workflow.graph.fields
        return _items(((f"{each.name}=", each.schema.get("description", "")) for each in fields), typed)
    return []


@contextlib.contextmanager
def _client() -> Generator[Client]:
    with contextlib.closing(open_client(warns=False)) as client:
        if not os.path.isdir(client.home):
            raise GraphXError("unknown_run", "there are no runs yet")
        yield client


def _items(choices: Iterable[tuple[str, str]], typed: str) -> list[CompletionItem]:
    return [
        CompletionItem(word, help=one_line(about, 60))
        for word, about in choices
        if word.startswith(typed) and word.isprintable()
    ]
