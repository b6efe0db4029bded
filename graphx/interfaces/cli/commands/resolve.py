from typing import get_args

import click

from graphx.application.questions import read_instance, resolve_once, see_carried_out
from graphx.interfaces.cli import options
from graphx.interfaces.cli.output import note
from graphx.interfaces.cli.reports import print_report
from graphx.protocol.decisions import Resolve
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Resolution


@click.command(
    "resolve",
    epilog=options.examples(
        "graphx diff 3f9a implement",
        "graphx resolve 3f9a implement restore --attempt 3f9a41c07be2-4",
        """graphx resolve 3f9a deploy accept --output '{"url": "https://example.com"}'""",
    ),
)
@options.run_argument
@options.path_argument
@click.argument("action", type=click.Choice(get_args(Resolution.__value__)))
@click.option(
    "--attempt", type=options.TEXT, metavar="ID", help="The attempt that you saw. Refused for any other."
)
@click.option("--output", type=options.TEXT, metavar="JSON", help="With accept: the node's output fields.")
@options.json_option
def command(
    run: str, path: str, action: Resolution, attempt: str | None, output: str | None, as_json: bool
) -> None:
    """Decide what becomes of the ambiguous or blocked node at PATH, and let the run go on detached.

    \b
    accept   take the files as they are, and count the node as done
    retry    run the node again on the files as they are
    restore  go back to the files from before the node, and run it again
    fail     fail the node

    A decision is about one attempt. To take the same one again for an `external` node, name the new attempt.
    """
    fields = None if output is None else options.read_object(output, "--output")
    services = options.open_services()
    attempts = read_instance(services, run, path).attempts
    run, undecided = resolve_once(services, run, Resolve(path, action, fields, attempt))
    now = see_carried_out(services, run, path)
    if undecided:
        note(undecided.explain(f"run: {undecided.command}"))
    elif now.need and now.status == "ambiguous" and now.attempts == attempts:
        raise GraphXError("not_resolved", now.need.message)
    print_report(services, run, as_json)
