import os
import time

import click

from graphx.application.following import read_run
from graphx.application.reporting import recent_runs
from graphx.interfaces.cli import completing, options, output
from graphx.interfaces.showing import words
from graphx.interfaces.showing.text import one_line
from graphx.protocol.report import RunSummary


@click.command("runs", epilog=options.examples("graphx runs", "graphx runs -C . -n 5 --json"))
@click.option(
    "-C",
    "--directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="Only the runs of DIR's workspace.",
)
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=50, metavar="N", help="How many (50).")
@click.option(
    "--before",
    type=options.TEXT,
    metavar="RUN",
    shell_complete=completing.runs,
    help="Only runs older than RUN.",
)
@options.json_option
def command(directory: str | None, limit: int, before: str | None, as_json: bool) -> None:
    """List the runs of all workspaces, newest first."""
    services = options.open_services()
    workspace = directory and services.workspaces.locate(directory)
    found = recent_runs(services, workspace, limit + 1, before and read_run(services, before).id)
    runs = found[:limit]
    if as_json:
        output.print_json(runs)
    elif runs:
        output.show(_table(runs), crop=True)
    else:
        output.note("There are no runs. Start one with `graphx run WORKFLOW`.")
    if len(found) > limit:
        output.note(f"There are older runs. Add --before {runs[-1].run} to list them.")


def _table(runs: list[RunSummary]) -> list[output.Line]:
    now = time.time()
    titles = ("RUN", "WORKFLOW", "STATUS", "AGE", "TOOK", "TOKENS", "WORKSPACE")
    rows = [[(title, "dim") for title in titles], *(_cells(run, now) for run in runs)]
    widths = [max(len(text) for text, _ in column) for column in zip(*rows, strict=True)][:-1]
    return [
        [*((text.ljust(width + 2), style) for (text, style), width in zip(row, widths, strict=False)), row[-1]]
        for row in rows
    ]


def _cells(run: RunSummary, now: float) -> list[tuple[str, str]]:
    home, tokens = os.path.expanduser("~/"), run.usage.total_tokens
    workspace = f"~/{run.workspace.removeprefix(home)}" if run.workspace.startswith(home) else run.workspace
    return [
        (run.run, ""),
        (one_line(run.workflow, 24), "bold"),
        words.standing(run),
        (words.elapsed(run.created_at, None, now), ""),
        (words.elapsed(run.created_at, run.ended_at, now) if run.ended_at else "-", ""),
        (words.amount(tokens) if tokens else "-", ""),
        (one_line(workspace), "dim"),
    ]
