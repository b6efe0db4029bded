import click

from graphx.application.following import read_run
from graphx.application.reporting import recent_runs
from graphx.interfaces.cli import completing, options, output


@click.command("runs", epilog=options.examples("graphx runs", "graphx runs -C . -n 5 --json"))
@click.option(
    "-C",
    "--directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="Only the runs of DIR's workspace.",
)
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=50, metavar="N", help="How many (50).")
@click.option("--before", metavar="RUN", shell_complete=completing.runs, help="Only runs older than RUN.")
@options.json_option
def command(directory: str | None, limit: int, before: str | None, as_json: bool) -> None:
    """List the runs of all workspaces, newest first."""
    services = options.open_services()
    workspace = directory and services.workspaces.locate(directory)
    found = recent_runs(services, workspace, limit + 1, before and read_run(services, before).id)
    runs = found[:limit]
    if as_json:
        output.print_json(runs)
    else:
        output.show([f"{each.run} {each.status} {each.workflow}"] for each in runs)
    if len(found) > limit:
        output.note(f"There are older runs. Add --before {runs[-1].run} to list them.")
