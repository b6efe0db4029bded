import re
from typing import TYPE_CHECKING

import click

from graphx.application.following import read_run
from graphx.core.ir import Workflow
from graphx.interfaces.cli import completing, options, output
from graphx.interfaces.showing.mermaid import flowchart, is_oversize
from graphx.interfaces.showing.picture import run_picture, workflow_picture
from graphx.interfaces.showing.snapshot import take_snapshot
from graphx.protocol.errors import GraphXError, InvalidWorkflow

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
    runs = completing.runs(context, parameter, typed)
    workflows = completing.workflows(context, parameter, typed)
    return [each for each in workflows if not runs or each.type != "file"] + runs


@click.command(
    "graph",
    epilog=options.examples("graphx graph fix.yaml > fix.mmd", "graphx graph review", "graphx graph 3f9a"),
)
@click.argument("subject", metavar="WORKFLOW|RUN", shell_complete=_complete)
@options.directory_option
@options.json_option
def command(subject: str, directory: str, as_json: bool) -> None:
    """Print a Mermaid flowchart of WORKFLOW, or of RUN with the state of each node.

    In a run, a loop or a map shows its round or item of most interest, and counts the others.
    """
    found = _find(subject, directory)
    if isinstance(found, Workflow):
        name, run, picture = found.name, None, workflow_picture(found.graph)
        text = flowchart(picture, name)
    else:
        services = options.open_services()
        snapshot, digest = take_snapshot(services, found), read_run(services, found).digest
        with services.store.read() as reader:
            picture = run_picture(reader.workflow(digest).graph, snapshot.branches)
        name, run = snapshot.report.workflow, snapshot.report.run
        text = flowchart(picture, f"{name} · run {run} · {snapshot.report.status}")
    if as_json:
        output.print_json({"workflow": name, "run": run, "mermaid": text})
    else:
        output.write(text)
    if is_oversize(picture, text):
        output.note("To draw a chart this large, raise Mermaid's maxEdges and maxTextSize.")


def _find(subject: str, directory: str) -> Workflow | str:
    """A workflow, or else the id of a run."""
    try:
        return options.load(subject, directory).workflow
    except InvalidWorkflow as error:
        problem = error.problems[0]
        if problem.code != "unknown_workflow" or not re.fullmatch("[0-9a-fA-F]+", subject.strip()):
            raise
        try:
            return read_run(options.open_services(), subject).id
        except GraphXError as missing:
            if missing.code != "unknown_run":
                raise
            message = f"there is no run or workflow {subject!r}; `graphx runs` lists runs, or {problem.fix}"
            raise GraphXError("unknown_run", message) from None
