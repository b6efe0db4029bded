import click

from graphx.application.starting import Start, start_run
from graphx.interfaces.cli import options
from graphx.interfaces.cli.following import detach_run, follow_run
from graphx.interfaces.cli.overlap import load_beside_store


@click.command(
    "run",
    epilog=options.examples(
        "graphx run fix.yaml -i issue='Dates before 1970 crash the parser'",
        """graphx run sequential -i prompts='["Plan it", "Build it"]'""",
        "graphx run migrate --inputs packages.yaml -C ~/src/app --detach",
    ),
)
@options.workflow_argument
@options.input_option
@options.inputs_file_option
@options.directory_option
@options.detach_option
@options.json_option
def command(
    workflow: str,
    assignments: tuple[str, ...],
    inputs_file: str | None,
    directory: str,
    detach: bool,
    as_json: bool,
) -> None:
    """Start WORKFLOW and follow it until it ends or needs a person.

    WORKFLOW is a file, a name under .graphx/workflows/, or a template. Ctrl-C cancels the run.

    Exits with 0 for a success outcome, 1 for a failure outcome, 2 for a bad workflow or input, 3 if the run
    failed without an outcome, 4 if it needs a person, and 5 if it was cancelled.
    """
    loaded = load_beside_store(workflow, directory)
    fields = loaded.workflow.graph.fields
    inputs = options.read_inputs(fields, assignments, inputs_file)
    services = options.open_services()
    with options.naming_the_flags(fields, inputs):
        started = start_run(services, Start(loaded.workflow, inputs, directory, loaded.base, loaded.source))
    if detach:
        detach_run(services, started.run, as_json)
    else:
        follow_run(services, started.run, as_json, started.committer)
