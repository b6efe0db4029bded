"""Printing a run's report."""

from graphx.application.reporting import report
from graphx.application.services import Services
from graphx.interfaces.cli import output


def print_report(services: Services, run: str, as_json: bool) -> None:
    found = report(services, run)
    if as_json:
        output.print_json(found)
        return
    output.say(f"{found.workflow} {found.run} {found.status}")
    for each in found.attention:
        output.say("\n  ".join([each.message, *each.commands]))
