from typing import get_args

import click

from graphx.application.deciding import decide
from graphx.application.following import ensure_host, is_at_rest, wait_until
from graphx.application.lookup import find_instance
from graphx.application.services import Services
from graphx.core.engine.messages import Resolve
from graphx.core.engine.records import Instance
from graphx.interfaces.cli import options
from graphx.interfaces.cli.reports import print_report
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Resolution

# Enough to stop what is left of the old execution and restore a large tree. After it, the host goes on alone.
_PATIENCE = 15.0


@click.command(
    "resolve",
    epilog=options.examples(
        "graphx diff 3f9a implement",
        "graphx resolve 3f9a implement restore",
        """graphx resolve 3f9a deploy accept --output '{"url": "https://example.com"}'""",
    ),
)
@options.run_argument
@options.path_argument
@click.argument("action", type=click.Choice(get_args(Resolution.__value__)))
@click.option("--output", type=options.TEXT, metavar="JSON", help="With accept: the node's output fields.")
@options.json_option
def command(run: str, path: str, action: Resolution, output: str | None, as_json: bool) -> None:
    """Decide what becomes of the ambiguous or blocked node at PATH, and let the run go on detached.

    \b
    accept   take the files as they are, and count the node as done
    retry    run the node again on the files as they are
    restore  go back to the files from before the node, and run it again
    fail     fail the node
    """
    fields = None if output is None else options.read_object(output, "--output")
    services = options.open_services()
    run = decide(services, run, Resolve(path, action, fields))
    attempts = _instance(services, run, path).attempts
    ensure_host(services, run)

    def is_carried_out() -> bool:
        now = _instance(services, run, path)
        return now.status != "ambiguous" or now.need is not None or is_at_rest(services, run)

    wait_until(is_carried_out, _PATIENCE)
    now = _instance(services, run, path)
    if now.need and now.status == "ambiguous" and now.attempts == attempts:
        raise GraphXError("not_resolved", now.need.message)
    print_report(services, run, as_json)


def _instance(services: Services, run: str, path: str) -> Instance:
    with services.store.read() as reader:
        return find_instance(reader, run, path)
