"""Staying with a run until it ends or needs a person."""

import contextlib
import os
from typing import NoReturn

import click

from graphx.application.committer import Committer
from graphx.application.following import ensure_host, follow, read_run
from graphx.application.reporting import report
from graphx.application.services import Services
from graphx.interfaces.cli import exits, output
from graphx.interfaces.cli.reports import print_report
from graphx.protocol.errors import GraphXError


def detach_run(services: Services, run: str, as_json: bool) -> None:
    """Let the run go on in the background, and print its report."""
    ensure_host(services, run)
    print_report(services, run, as_json)


def follow_run(services: Services, run: str, as_json: bool, committer: Committer | None = None) -> NoReturn:
    """Show the run's progress, print its report, and exit with its code. `committer` is `start_run`'s."""
    output.reserve_stdout()
    memo = read_run(services, run).memo
    with contextlib.suppress(OSError):
        os.chdir(os.path.join(memo.site.place.root, memo.subdirectory))
    try:
        follow(services, run, committer=committer)
    except GraphXError as error:
        raise exits.Fault(error.code, error.message) from error
    with contextlib.suppress(output.ClosedPipe):
        print_report(services, run, as_json)
    click.get_current_context().exit(exits.code_of_run(report(services, run, brief=True)))
