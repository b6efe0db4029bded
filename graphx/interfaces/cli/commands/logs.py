import time
from collections.abc import Iterator

import click

from graphx.application import inspecting
from graphx.application.following import read_run
from graphx.application.services import Services
from graphx.interfaces.cli import options, output
from graphx.interfaces.cli.tailing import Tail
from graphx.interfaces.showing.text import readable
from graphx.protocol.statuses import NODE_ENDED

_POLL = 0.1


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
def command(run: str, path: str, follow: bool, attempt: int | None, as_json: bool) -> None:
    """Print the log of the node at PATH: a command's output, or what an agent did."""
    services = options.open_services()
    run = read_run(services, run).id
    latest, texts = None, list[str]()
    for number, text in _read(services, run, path, attempt, follow=follow):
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
        node = inspecting.node(services, run, path)
        output.note(f"{path} ({node.type}, {node.status}) has executed nothing itself, so it has no log.")


def _read(
    services: Services, run: str, path: str, only: int | None, *, follow: bool
) -> Iterator[tuple[int, str]]:
    tail: Tail | None = None
    while True:
        # Looked at before the log, so that what was written just before it stopped is still read.
        hostless = services.hosts.pid(run) is None
        stopped = read_run(services, run).idle or inspecting.node(services, run, path).status in NODE_ENDED
        latest = inspecting.log(services, run, path, 0, 0, only).attempt
        tail = tail or (Tail(services, run, path, latest) if latest else None)
        if tail:
            yield from ((tail.number, text) for text in tail.read())
            if latest > tail.number:
                tail = Tail(services, run, path, tail.number + 1)
                continue
        if not follow or stopped or (only and tail and not tail.live):
            return
        if hostless:
            output.note(f"The run has no host. To go on: graphx resume {run}")
            return
        time.sleep(_POLL)
