import click

from graphx.application.deciding import decide
from graphx.interfaces.arguments import resumption
from graphx.interfaces.cli import options
from graphx.interfaces.cli.following import detach_run, follow_run


@click.command(
    "resume",
    epilog=options.examples("graphx resume 3f9a", "graphx resume 3f9a --tokens 2000000 --time 3h --detach"),
)
@options.run_argument
@click.option("--tokens", type=int, metavar="N", help="A new total for the token budget.")
@click.option("--time", metavar="DURATION", help="A new total for the time budget, such as 90m.")
@options.detach_option
@options.json_option
def command(run: str, tokens: int | None, time: str | None, detach: bool, as_json: bool) -> None:
    """Go on with RUN and follow it until it ends or needs a person.

    Work that outlived its host is collected, not repeated, and blocked checks are tried again. If the run has
    a live host, this only watches, and Ctrl-C leaves the run going. Otherwise Ctrl-C cancels it.

    The exit codes are those of `graphx run`.
    """
    services = options.open_services()
    run = decide(services, run, resumption(tokens, time))
    if detach:
        detach_run(services, run, as_json)
    else:
        follow_run(services, run, as_json)
