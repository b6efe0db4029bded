import time
from collections.abc import Iterator

import click

from graphx.application import inspecting
from graphx.application.following import read_run
from graphx.application.inspecting import LogPage
from graphx.application.services import Services
from graphx.interfaces.cli import options, output
from graphx.protocol.limits import MB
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
    pages = _follow(services, run, path, attempt) if follow else _pages(services, run, path, 0, attempt)
    if as_json:
        texts, number = list[str](), 0
        for page in pages:
            texts, number = texts if page.attempt == number else [], page.attempt
            texts.append(page.text)
        output.print_json({"run": run, "path": path, "attempt": number or None, "log": "".join(texts)})
        return
    for page in pages:
        output.write(output.readable(page.text) if output.is_terminal() else page.text)
    node = inspecting.node(services, run, path)
    if not node.attempts:
        output.note(f"{path} ({node.type}, {node.status}) has executed nothing itself, so it has no log.")


def _pages(services: Services, run: str, path: str, offset: int, attempt: int | None) -> Iterator[LogPage]:
    """What one attempt has written so far."""
    while True:
        page = inspecting.log(services, run, path, offset, MB, attempt)
        yield page
        if page.offset - offset < MB // 2:
            return
        offset, attempt = page.offset, page.attempt


def _follow(services: Services, run: str, path: str, only: int | None) -> Iterator[LogPage]:
    offset, attempt = 0, only
    while True:
        # Looked at first, so that what was written before it stopped is still read.
        node = inspecting.node(services, run, path)
        stopped = node.status in NODE_ENDED or read_run(services, run).idle
        hostless = services.hosts.pid(run) is None
        live = True
        for page in _pages(services, run, path, offset, attempt):
            offset, attempt, live = page.offset, page.attempt or None, page.live
            yield page
        if attempt and not only and node.attempts > attempt:
            offset, attempt = 0, attempt + 1
            output.note(f"── attempt {attempt} ──")
        elif stopped or (only and not live):
            return
        elif hostless:
            output.note(f"The run has no host. To go on: graphx resume {run}")
            return
        else:
            time.sleep(_POLL)
