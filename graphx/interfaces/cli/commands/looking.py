"""Commands that look at runs, and change nothing."""

import contextlib
import os
import threading
import time
from functools import partial
lazy import webbrowser

import click

from graphx.interfaces.cli import completing, options, output
from graphx.interfaces.cli.reports import print_report
from graphx.interfaces.showing import words
from graphx.interfaces.showing.text import one_line, readable
from graphx.protocol.report import RunSummary
lazy from graphx.interfaces.web.server import WebSite


@click.command(
    "status",
    epilog=options.examples(
        "graphx status", "graphx status 3f9a --all", "graphx status 3f9a --json --brief | jq .attention"
    ),
)
@click.argument("run", required=False, type=options.TEXT, shell_complete=completing.runs)
@options.directory_option
@click.option(
    "-a", "--all", "everything", is_flag=True, help="Show every node and message, with nothing folded."
)
@click.option("--brief", is_flag=True, help="With --json, leave out most rounds and items that have ended.")
@options.json_option
def status(run: str | None, directory: str, everything: bool, brief: bool, as_json: bool) -> None:
    """Show where RUN stands, what it has cost and what it needs.

    RUN is an id or the start of one. The default is this workspace's latest run.
    """
    if everything and brief:
        raise click.UsageError("--all and --brief contradict each other; give one of them")
    client = options.open_client()
    run = client.latest_run(directory) if run is None else run
    print_report(client, run, as_json, everything=everything, brief=brief)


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
def runs(directory: str | None, limit: int, before: str | None, as_json: bool) -> None:
    """List the runs of all workspaces, newest first."""
    client = options.open_client()
    workspace = directory and client.workspace_of(directory)
    found = client.recent_runs(workspace, limit + 1, before and client.find(before).run)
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


@click.command(
    "logs",
    epilog=options.examples("graphx logs 3f9a 'fix[2]/tests'", "graphx logs 3f9a implement --follow"),
)
@options.run_argument
@options.path_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing, through any retries, until the node stops.")
@click.option(
    "--attempt", type=click.IntRange(1), metavar="N", help="Which attempt. The default is the latest."
)
@options.json_option
def logs(run: str, path: str, follow: bool, attempt: int | None, as_json: bool) -> None:
    """Print the log of the node at PATH: a command's output, or what an agent did."""
    client = options.open_client()
    run = client.find(run).run
    on_no_host = partial(output.note, f"The run has no host. To go on: graphx resume {run}")
    latest, texts = None, list[str]()
    for number, text in client.follow_log(run, path, attempt, wait=follow, on_no_host=on_no_host):
        if latest not in (None, number):
            output.note(f"── attempt {number} ──")
            texts.clear()
        latest = number
        if as_json:
            texts.append(text)
        else:
            output.write(readable(text) if output.is_terminal() else text)
    if as_json:
        output.print_json({"run": run, "path": path, "attempt": latest, "log": "".join(texts)})
    elif latest is None:
        node = client.node(run, path)
        output.note(f"{path} ({node.type}, {node.status}) has executed nothing itself, so it has no log.")


@click.command(
    "diff", epilog=options.examples("graphx diff 3f9a", "graphx diff 3f9a 'fix[1]/implement' > round1.patch")
)
@options.run_argument
@click.argument("path", required=False, type=options.TEXT, shell_complete=completing.paths)
@options.json_option
def diff(run: str, path: str | None, as_json: bool) -> None:
    """Show what RUN changed, or only the node or block at PATH.

    For an approval, show the change that it is about.
    """
    client = options.open_client()
    run = client.find(run).run
    if as_json:
        output.print_json({"run": run, "path": path, "diff": client.diff(run, path)})
    elif not output.is_terminal():
        output.write(client.exact_diff(run, path))
    elif text := client.diff(run, path):
        output.show(output.diff_lines(text))
    else:
        output.note("No files changed.")


@click.command("ui", epilog=options.examples("graphx ui", "graphx ui --port 8420 --no-open"))
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="The default is the last one, or a free one."
)
@click.option("--no-open", is_flag=True, help="Only print the address; open no browser.")
@options.json_option
def ui(port: int | None, no_open: bool, as_json: bool) -> None:
    """Serve a web page of runs on 127.0.0.1, until Ctrl-C.

    The address that it prints holds a token. Whoever has it can read every run and decide for you. Runs go on
    when the page is stopped.
    """
    client = options.open_client(serving=True)
    # A store that cannot be opened is reported here, not in the browser.
    client.recent_runs(None, 1)
    site = WebSite(client, port)
    if as_json:
        output.print_json({"url": site.url})
    else:
        output.say(site.url)
        output.note("Serving the GraphX page. Ctrl-C stops it; runs go on.")
    if not no_open:
        # A browser that runs in the terminal does not return.
        threading.Thread(target=webbrowser.open, args=(site.invitation,), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        site.serve()
