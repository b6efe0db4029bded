import json
from collections.abc import Iterator

import click
import msgspec

from graphx.application.describing import Description, describe
from graphx.interfaces.cli import exits, options, output
from graphx.interfaces.showing import words
from graphx.interfaces.showing.text import one_line
from graphx.protocol.errors import InvalidWorkflow
from graphx.protocol.values import JsonObject

_EFFECTS = {"none": "reads", "workspaceMutation": "writes", "external": "external"}
_WIDEST = 40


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
    facts = f"  {words.counted(workflow.node_count, 'node')} · {workflow.digest[:19]}"
    lines: list[output.Line] = [[("✓ ", "green"), (workflow.name, "bold"), " is valid", (facts, "dim")]]
    inputs = [(name, words.type_of(schema), _about(schema)) for name, schema in workflow.inputs.items()]
    actions = [
        (each.path, f"{each.type}, {_EFFECTS[each.side_effect]}", each.runs) for each in workflow.executes
    ]
    for title, rows in (("Inputs", inputs), ("Executes", actions)):
        if rows:
            lines += [[], [(title, "bold")], *_table(rows)]
    return [*lines, [], [("Secrets: ", "bold"), ", ".join(workflow.secrets)]] if workflow.secrets else lines


def _about(schema: JsonObject) -> str:
    need = f"default {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else "required"
    return one_line(f"{need}. {schema['description']}" if "description" in schema else need)


def _table(rows: list[tuple[str, str, str]]) -> Iterator[output.Line]:
    """A script is shown whole, as this is where it gets read before it runs."""
    names, kinds = (min(_WIDEST, max(len(row[at]) for row in rows)) for at in (0, 1))
    for name, kind, text in rows:
        for line in text.rstrip().split("\n"):
            yield [f"  {name.ljust(names)}  ", (f"{kind.ljust(kinds)}  ", "dim"), line]
            name = kind = ""
