"""Finds workflows by path or name and compiles them. The parser and the compiler are imported on first use."""

import json
import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

from graphx.adapters.files.documents import plain_text, read_text
from graphx.adapters.files.project import up_to_the_top
from graphx.adapters.files.settings import home_folder
from graphx.protocol import cases
from graphx.protocol.errors import GraphXError, InvalidWorkflow, Problem
from graphx.protocol.limits import FILE_BYTES, MB
from graphx.protocol.values import JsonObject, Record
lazy from graphx.adapters.files.syntax import parse
lazy from graphx.core import ir
lazy from graphx.core.compiler.source import Document, Source, Spot
lazy from graphx.core.compiler.workflows import compile_workflow
lazy from graphx.core.schemas.validation import shape_fault

TEMPLATES = Path(__file__).parents[2] / "templates"
SUFFIXES = (".yaml", ".yml", ".json")


type Origin = Literal["project", "user", "template"]


class Loaded(Struct, frozen=True):
    workflow: "ir.Workflow"  # noqa: UP037 - unquoted, the record would load it
    # The real folder that `call` is relative to.
    base: str
    source: str | None


class Listed(Record, frozen=True):
    """A workflow that can be run by name. Load its `path` for its description and inputs."""

    name: str
    kind: Origin
    path: str


def list_workflows(directory: str, home: str | None = None) -> list[Listed]:
    """The project's, nearest first, the user's, then the templates. A name stands for the first that has it."""
    folders: dict[Path, Origin] = dict.fromkeys(_project_folders(Path(directory).resolve()), "project")
    folders |= {Path(home_folder(home), "workflows"): "user", TEMPLATES: "template"}
    found: dict[str, Listed] = {}
    for folder, kind in folders.items():
        for path in sorted(folder.glob("[!.]*")):
            if (
                path.suffix.lower() in SUFFIXES
                and os.path.isfile(path)
                and not path.stem.endswith(cases.SUFFIX)
            ):
                found.setdefault(path.stem, Listed(path.stem, kind, str(path)))
    return list(found.values())


def load_workflow(reference: str, directory: str, home: str | None = None) -> Loaded:
    """Compile a file (relative to `directory`), or the workflow that `list_workflows` has under this name."""
    try:
        path = _find(reference, directory, home)
        document = _parse(read_text(path), _shown(path, directory))
    except InvalidWorkflow:
        raise
    except GraphXError as error:
        raise _unreadable(reference, error) from None
    real = os.path.realpath(path)
    return _compile(document, directory, real, home)


def load_text(text: str, directory: str, home: str | None = None) -> Loaded:
    if len(text) > FILE_BYTES:
        error = GraphXError("file_too_large", f"the text is larger than {FILE_BYTES // MB} MB", "split it")
        raise _unreadable("<text>", error)
    return _compile(_parse(plain_text(text), "<text>"), directory, None, home)


def load_data(data: JsonObject, directory: str) -> Loaded:
    """Compile a workflow that was built in code. Its problems name a key path, as there are no lines."""
    try:
        text = json.dumps(data, allow_nan=False, ensure_ascii=False).encode()
        # The round trip copies the data and turns tuples into lists.
        copy = json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        cause = f"the workflow is not JSON data: {error}"
        fix = "use only dicts, lists, text, numbers, booleans and None"
        raise _unreadable("<data>", GraphXError("syntax", cause, fix)) from None
    too_large = (f"is larger than {FILE_BYTES // MB} MB", "split it") if len(text) > FILE_BYTES else None
    if fault := too_large or shape_fault(copy):
        cause, fix = fault
        raise _unreadable("<data>", GraphXError("limit", f"the workflow {cause}", fix))
    return _compile(Document("<data>", copy), directory, None)


def _project_folders(directory: Path) -> list[Path]:
    return [folder / ".graphx" / "workflows" for folder in up_to_the_top(str(directory))]


def _find(
    reference: str, directory: str, home: str | None, names_from: str | None = None, but: str | None = None
) -> str:
    """`but` is the file that asks, so that a project's `review` can use the template of that name."""
    path = os.path.join(directory, os.path.expanduser(reference.replace("\0", "")))
    is_file = os.path.exists(path) and not os.path.isdir(path) if but is None else os.path.isfile(path)
    # A script called `review` in the project must not hide the workflow of that name.
    if is_file and not (reference.isidentifier() and os.access(path, os.X_OK)):
        return path
    known = list_workflows(names_from or directory, home)
    for entry in known:
        with_suffix = entry.kind != "template" and reference == os.path.basename(entry.path)
        if (reference == entry.name or with_suffix) and os.path.realpath(entry.path) != but:
            return entry.path
    if reference.isidentifier() and os.path.isfile(template := TEMPLATES / f"{reference}.yaml"):
        return str(template)
    fix = _instead(reference, path, [entry.name for entry in known])
    raise GraphXError("unknown_workflow", f'there is no file, workflow or template "{reference:.200}"', fix)


def _instead(reference: str, path: str, names: list[str]) -> str:
    written = os.path.splitext(reference)[1]
    for suffix in SUFFIXES:
        if os.path.isfile(path.removesuffix(written) + suffix):
            return f'did you mean "{reference.removesuffix(written)}{suffix}"?'
    return f"give the path of a file, or one of these names: {', '.join(names)}"


def _shown(path: str, directory: str) -> str:
    relative = os.path.relpath(path, directory)
    return os.path.normpath(path) if relative.startswith(os.pardir) else relative


def _unreadable(file: str, error: GraphXError) -> InvalidWorkflow:
    return InvalidWorkflow([Problem(file, 0, 0, error.code, error.cause, error.fix)])


def _parse(text: str, file: str) -> Document:
    return parse(text, file)


def _compile(document: Document, directory: str, source: str | None, home: str | None = None) -> Loaded:
    base = os.path.dirname(source) if source else os.path.realpath(directory)
    workflow = compile_workflow(Source(document, source or ""), _Files(base, directory, home))
    return Loaded(workflow, base, source)


class _Files:
    """The compiler's reader."""

    def __init__(self, base: str, directory: str, home: str | None) -> None:
        self._base = base
        self._directory = directory
        self._home = home

    def _folder(self, origin: Source) -> str:
        return os.path.dirname(origin.key) or self._base

    def workflow(self, reference: str, origin: Source) -> Source:
        path = os.path.realpath(_find(reference, self._folder(origin), self._home, self._directory, origin.key))
        document = _parse(read_text(path), _shown(path, self._directory))
        return Source(document, path, os.path.relpath(os.path.dirname(path), self._base))

    def prompt(self, reference: str, origin: Source) -> Source:
        path = os.path.join(self._folder(origin), reference)
        shown = _shown(path, self._directory)
        if not os.path.isfile(path):
            fix = "give a path relative to the file that names it"
            raise GraphXError("unreadable_file", f"there is no file {shown}", fix)
        text = read_text(path)
        return Source(Document(shown, text, text, Spot(0)), os.path.realpath(path))
