import click

from graphx.application.recovering import recover
from graphx.interfaces.cli import options, output


@click.command(
    "recover", epilog=options.examples("graphx recover 3f9a work", "graphx recover 3f9a implement --attempt 2")
)
@options.run_argument
@options.path_argument
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Which attempt's files (the latest's).")
@options.json_option
def command(run: str, path: str, attempt: int | None, as_json: bool) -> None:
    """Bring back the files that RUN put aside at the node PATH.

    `graphx status RUN` lists them. Nothing is overwritten: a file that cannot be merged with what is there
    now is put beside it.
    """
    recovered = recover(options.open_services(), run, path, attempt)
    if as_json:
        output.print_json(recovered)
        return
    output.say(f"Brought back to {recovered.workspace}:")
    for file in recovered.files:
        output.say(f"  {file}")
    for file, name in recovered.beside.items():
        output.say(f"  {file} as {name}, because it clashes with what is there now")
