"""`approve` and `reject`, which differ in one word."""

import click

from graphx.application.deciding import decide
from graphx.application.inspecting import definition
from graphx.application.questions import fields_to_ask, see_carried_out
from graphx.interfaces.cli import options, output
from graphx.interfaces.cli.reports import print_report
from graphx.protocol.decisions import Answer


def answer_command(name: str, description: str, epilog: str) -> click.Command:
    @click.command(name, help=description, epilog=epilog)
    @options.run_argument
    @options.path_argument
    @click.option(
        "--tree", type=options.TEXT, metavar="TREE", help="The files that you saw. Refused for any others."
    )
    @click.option("--note", type=options.TEXT, default="", help="A remark, which later nodes can read.")
    @options.input_option
    @options.inputs_file_option
    @options.json_option
    def command(
        run: str,
        path: str,
        tree: str | None,
        note: str,
        assignments: tuple[str, ...],
        inputs_file: str | None,
        as_json: bool,
    ) -> None:
        services = options.open_services()
        fields, approves = definition(services, run, path).output or (), name == "approve"
        values = options.read_inputs(fields, assignments, inputs_file)
        with options.naming_the_flags(fields_to_ask(services, run, path) if approves else (), values):
            run = decide(services, run, Answer(path, approves, note, values, tree))
        if see_carried_out(services, run, path).is_asked:
            output.note(f"The files are no longer the ones that were shown, so {path} is asked again.")
        print_report(services, run, as_json)

    return command
