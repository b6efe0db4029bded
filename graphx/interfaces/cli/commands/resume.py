import click

from graphx.application.deciding import decide
from graphx.core.engine.messages import Resume
from graphx.interfaces.cli import options
from graphx.interfaces.cli.following import detach_run, follow_run
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError


@click.command(
    "resume",
    epilog=options.examples("graphx resume 3f9a", "graphx resume 3f9a --tokens 2000000 --time 3h --detach"),
)
@options.run_argument
@click.option("--tokens", type=click.IntRange(1, 10**15), metavar="N", help="A new total for the token budget.")
@click.option("--time", metavar="DURATION", help="A new total for the time budget, such as 90m.")
@options.detach_option
@options.json_option
def command(run: str, tokens: int | None, time: str | None, detach: bool, as_json: bool) -> None:
    """Go on with RUN and follow it until it ends or needs a person.

    Work that outlived its host is collected, not repeated, and blocked checks are tried again. If the run has
    a live host, this only watches, and Ctrl-C leaves the run going. Otherwise Ctrl-C cancels it.

    The exit codes are those of `graphx run`.
    """
    seconds = None if time is None else parse_duration(time)
    if seconds == 0:
        raise GraphXError("invalid_duration", "--time is the run's whole budget, so it must be more than 0")
    services = options.open_services()
    run = decide(services, run, Resume(tokens, seconds))
    if detach:
        detach_run(services, run, as_json)
    else:
        follow_run(services, run, as_json)
