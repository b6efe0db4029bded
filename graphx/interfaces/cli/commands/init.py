import os
import re

import click

from graphx.adapters.files.starter import create_starter
from graphx.interfaces.cli import options, output


@click.command("init", epilog=options.examples("graphx init", "graphx init release -C ~/src/app"))
@click.argument("name", default="fix")
@options.directory_option
@options.json_option
def command(name: str, directory: str, as_json: bool) -> None:
    """Create .graphx/workflows/NAME.yaml (fix.yaml by default), its test cases, and a schema for editors."""
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise click.BadParameter("use letters, digits, - and _", param_hint="NAME")
    created = [os.path.relpath(path) for path in create_starter(directory, name)]
    if as_json:
        output.print_json({"created": created})
        return
    steps = ["graphx test", f"graphx run {name} -i task='What to do' -i test_command='make test'"]
    output.show([*([("created ", "green"), path] for path in created), [], ["Next:"]])
    output.show(["  ", (step, "cyan")] for step in steps)
