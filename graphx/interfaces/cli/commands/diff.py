import click

from graphx.application.following import read_run
from graphx.application.inspecting import diff, exact_diff
from graphx.interfaces.cli import completing, options, output
from graphx.interfaces.cli.diffs import diff_lines


@click.command(
    "diff", epilog=options.examples("graphx diff 3f9a", "graphx diff 3f9a 'fix[1]/implement' > round1.patch")
)
@options.run_argument
@click.argument("path", required=False, type=options.TEXT, shell_complete=completing.paths)
@options.json_option
def command(run: str, path: str | None, as_json: bool) -> None:
    """Show what RUN changed, or only the node or block at PATH.

    For an approval, show the change that it is about.
    """
    services = options.open_services()
    run = read_run(services, run).id
    if as_json:
        output.print_json({"run": run, "path": path, "diff": diff(services, run, path)})
    elif not output.is_terminal():
        output.write(exact_diff(services, run, path))
    elif text := diff(services, run, path):
        output.show(diff_lines(text))
    else:
        output.note("No files changed.")
