import click

from graphx.application.deciding import decide
from graphx.application.following import follow
from graphx.interfaces.cli import options, output
from graphx.interfaces.cli.reports import print_report
from graphx.protocol.decisions import Cancel


@click.command("cancel", epilog=options.examples("graphx cancel 3f9a"))
@options.run_argument
@options.json_option
def command(run: str, as_json: bool) -> None:
    """Stop all of RUN's work, and wait until it has stopped.

    Files stay as they are. An ambiguous node still has to be resolved before the run ends.
    """
    output.reserve_stdout()
    services = options.open_services()
    run = decide(services, run, Cancel())
    follow(services, run)
    print_report(services, run, as_json)
