import click
import msgspec

from graphx.application.describing import Description, describe
from graphx.interfaces.cli import exits, options, output
from graphx.protocol.errors import InvalidWorkflow


@click.command("validate", epilog=options.examples("graphx validate fix.yaml", "graphx validate review --json"))
@options.workflow_argument
@options.directory_option
@options.json_option
def command(workflow: str, directory: str, as_json: bool) -> None:
    """Check WORKFLOW, and list its inputs and what it would execute.

    Every problem is reported at once, with its place and a fix. Nothing is run or imported.
    """
    try:
        description = describe(options.load(workflow, directory).workflow)
    except InvalidWorkflow as error:
        if not as_json:
            raise
        output.print_json({"valid": False, "problems": error.problems, "error": error.failure})
        click.get_current_context().exit(exits.BAD_USAGE)
    if as_json:
        output.print_json({"valid": True, "problems": [], **msgspec.to_builtins(description)})
    else:
        output.show(_lines(description))


def _lines(workflow: Description) -> list[output.Line]:
    return [[f"{workflow.name} is valid"]]
