"""The arguments and options that commands share, and how each is read."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

import click
import msgspec

from graphx.interfaces.cli import completing
from graphx.protocol.errors import GraphXError, InvalidWorkflow, joined
from graphx.protocol.values import Json, JsonObject
lazy from graphx import wiring
lazy from graphx.adapters.files.documents import read_document
lazy from graphx.adapters.files.workflows import Loaded
lazy from graphx.application.client import Client
lazy from graphx.core.fields import coerce_text
lazy from graphx.core.ir import Field
lazy from graphx.interfaces.arguments import load_from_here


def _text(value: str) -> str:
    """An argument can hold any bytes, and the store only text."""
    try:
        value.encode()
    except UnicodeEncodeError:
        raise GraphXError(
            "invalid_input", f"{value!r:.80} is not valid Unicode", "encode it as UTF-8"
        ) from None
    return value


TEXT = click.types.FuncParamType(_text)

run_argument = click.argument("run", type=TEXT, shell_complete=completing.runs)
path_argument = click.argument("path", type=TEXT, shell_complete=completing.paths)
workflow_argument = click.argument("workflow", shell_complete=completing.workflows)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
detach_option = click.option("--detach", is_flag=True, help="Return at once, and let the run go on.")
directory_option = click.option(
    "-C",
    "--directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    default=".",
    metavar="DIR",
    help="Act as if started in DIR.",
)
input_option = click.option(
    "-i",
    "--input",
    "assignments",
    multiple=True,
    type=TEXT,
    metavar="NAME=VALUE",
    shell_complete=completing.inputs,
    help="A value, read by its type. Lists and objects are JSON.",
)
inputs_file_option = click.option(
    "--inputs",
    "inputs_file",
    type=click.Path(allow_dash=True, dir_okay=False),
    help="A YAML or JSON file of values, or - for stdin. -i overrides it.",
)


def examples(*lines: str) -> str:
    """An epilog for `--help`."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def open_client(*, serving: bool = False, warns: bool = True) -> Client:
    """It is closed when the command ends."""
    client = wiring.open_client(serving=serving, warns=warns)
    click.get_current_context().call_on_close(client.close)
    return client


def load(workflow: str, directory: str) -> Loaded:
    return load_from_here(workflow, directory)


def read_inputs(fields: Sequence[Field], assignments: Sequence[str], file: str | None = None) -> JsonObject:
    """The values of `--inputs` and `-i`. Whatever takes them still has to check them."""
    values = _read_values(file) if file else {}
    by_name = {field.name: field for field in fields}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not (name and equals):
            raise GraphXError("invalid_input", f"-i {assignment:.80} is not a pair", "write -i NAME=VALUE")
        values[name] = coerce_text(by_name[name], text) if name in by_name else text
    return values


@contextmanager
def naming_the_flags(fields: Sequence[Field], values: JsonObject) -> Generator[None]:
    """If the values are refused and some are missing, say how to give those here."""
    try:
        yield
    except GraphXError as error:
        missing = [each.name for each in fields if each.name not in values and "default" not in each.schema]
        if error.code != "invalid_input" or not missing:
            raise
        flags = " ".join(f"-i {name}=VALUE" for name in missing)
        raise GraphXError(error.code, error.cause, joined(error.fix, f"add {flags}")) from None


def _read_values(file: str) -> JsonObject:
    try:
        values = read_document("/dev/stdin" if file == "-" else file).data
    except InvalidWorkflow as error:
        raise GraphXError("invalid_input", error.message) from None
    if values is not None and values.__class__ is not dict:
        raise GraphXError("invalid_input", f"{file} is not a mapping", "write one `name: value` for each input")
    return dict(values or {})


def read_object(text: str, what: str) -> JsonObject:
    try:
        return msgspec.json.decode(text, type=dict[str, Json])
    except (msgspec.MsgspecError, RecursionError) as error:
        raise GraphXError(
            "invalid_input",
            f"{what} is not a JSON object ({error})",
            """write it like '{"name": "value"}'""",
        ) from None
