import click

from graphx.interfaces.cli import exits, options, output
from graphx.interfaces.cli.checkup import check_everything


@click.command("doctor", epilog=options.examples("graphx doctor", "graphx doctor --json"))
@options.json_option
def command(as_json: bool) -> int:
    """Check git, Codex, its login, the MCP server, the skill, the store and the leases.

    It changes nothing and calls no model. Exits with 1 if something needs mending.
    """
    findings = check_everything()
    healthy = not any(each.fix for each in findings)
    if as_json:
        output.print_json({"ok": healthy, "checks": findings})
    for each in () if as_json else findings:
        mark = ("✗ ", "red") if each.fix else ("✓ ", "green")
        output.show([[mark, (f"{each.name}: ", "bold"), each.message]])
        output.show(["    ", (line, "cyan")] for line in (each.fix or "").splitlines())
    return exits.SUCCESS if healthy else exits.FAILURE
