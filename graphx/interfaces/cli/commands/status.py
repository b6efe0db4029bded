import click

from graphx.application.reporting import latest_run
from graphx.interfaces.cli import completing, options
from graphx.interfaces.cli.reports import print_report


@click.command(
    "status",
    epilog=options.examples(
        "graphx status", "graphx status 3f9a --all", "graphx status 3f9a --json | jq .attention"
    ),
)
@click.argument("run", required=False, type=options.TEXT, shell_complete=completing.runs)
@options.directory_option
@click.option(
    "-a", "--all", "everything", is_flag=True, help="Show every node and message, with nothing folded."
)
@options.json_option
def command(run: str | None, directory: str, everything: bool, as_json: bool) -> None:
    """Show where RUN stands, what it has cost and what it needs.

    RUN is an id or the start of one. The default is this workspace's latest run.
    """
    services = options.open_services()
    run = latest_run(services, directory) if run is None else run
    print_report(services, run, as_json, everything=everything)
