"""Finds and reads the test cases that are kept beside workflows."""

import os
import re
from pathlib import Path

import msgspec

from graphx.adapters.files.documents import read_document
from graphx.adapters.files.workflows import SUFFIXES, Loaded, list_workflows, load_workflow
from graphx.protocol.cases import SUFFIX, Case, CaseFile
from graphx.protocol.errors import GraphXError, InvalidWorkflow, Problem

_NOT_SEARCHED = ("node_modules", "__pycache__")
# What belongs under each key.
_SHAPES: dict[str | int, str] = {
    "cases": "each case has `name` and `expect`, and may have `inputs` and `results`",
    "results": "give each node's path a mapping of its fields, or a list of such mappings",
    "expect": "`expect` has `outcome`, and may have `terminal`, `path`, `output` and `error`",
    "outcome": "use success, failure or none",
}


def find_case_files(reference: str | None, directory: str) -> list[Path]:
    """Those below a folder, that of a workflow, or one file. By default, those of the project's workflows."""
    listed = list_workflows(directory)
    named = {each.name: Path(each.path) for each in listed if each.kind == "project"}
    if reference and not Path(directory, reference).exists():
        named |= {each.name: Path(each.path) for each in listed if each.kind == "user"}
    path = named.get(reference) or Path(directory, reference) if reference else None
    if path is None:
        found = [file for each in named.values() for file in _beside(each)] + _below(Path(directory))
    elif not path.exists():
        raise GraphXError(
            "no_cases", f"there is no file, folder or workflow of your own called {reference}", "check the path"
        )
    elif path.is_dir():
        found = _below(path)
    else:
        found = [path] if _is_case_file(path) else _beside(path)
    if not found:
        fix = f"write them in NAME{SUFFIX}.yaml beside NAME.yaml, or see `graphx init`"
        raise GraphXError("no_cases", f"there are no test cases for {reference or directory}", fix)
    return list(dict.fromkeys(each.resolve() for each in found))


def _is_case_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.stem.endswith(SUFFIX)


def _beside(workflow: Path) -> list[Path]:
    return [file for suffix in SUFFIXES if (file := workflow.with_suffix(SUFFIX + suffix)).is_file()]


def _below(top: Path) -> list[Path]:
    """Other tools have `.test.json` files too, so one counts only if its workflow stands beside it."""
    found: list[Path] = []
    for folder, folders, files in top.walk():
        folders[:] = sorted(
            n for n in folders if n == ".graphx" or not (n.startswith(".") or n in _NOT_SEARCHED)
        )
        cases = (folder / name for name in sorted(files) if _is_case_file(Path(name)))
        found += [each for each in cases if _workflow_beside(each) or folder.parent.name == ".graphx"]
    return found


def _workflow_beside(cases: Path) -> Path | None:
    name = cases.stem.removesuffix(SUFFIX)
    return next((file for suffix in SUFFIXES if (file := cases.with_name(name + suffix)).is_file()), None)


def read_cases(path: Path) -> tuple[Loaded, list[Case]]:
    document = read_document(path)
    try:
        file = msgspec.convert(document.data, CaseFile)
    except msgspec.ValidationError as error:
        message, _, place = str(error).partition(" - at `$")
        keys = tuple(int(index) if index else name for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", place))
        fix = next((_SHAPES[key] for key in reversed(keys) if key in _SHAPES), "a file has a list of `cases`")
        problem = Problem(os.path.relpath(path), *document.position(keys), "invalid_case", message, fix)
        raise InvalidWorkflow([problem]) from None
    reference = file.workflow or str(_workflow_beside(path) or path.stem.removesuffix(SUFFIX))
    return load_workflow(reference, str(path.parent)), file.cases
