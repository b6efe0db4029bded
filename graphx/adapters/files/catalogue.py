"""The workflows that run by name, each with what it takes or what is wrong with it."""

import os
from contextlib import suppress

from graphx.adapters.files.project import read_project
from graphx.adapters.files.workflows import Listed, list_workflows, load_workflow
from graphx.application.describing import describe
from graphx.protocol.errors import GraphXError, InvalidWorkflow, Problem
from graphx.protocol.project import Project
from graphx.protocol.values import JsonObject


class Entry(Listed, frozen=True):
    description: str = ""
    # Each input's schema. One without a `default` is required.
    inputs: dict[str, JsonObject] = {}
    secrets: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()


def read_catalogue(directory: str) -> list[Entry]:
    project = None
    # Broken settings hide no workflow either. `validate` and `run` say what is wrong with them.
    with suppress(GraphXError):
        project = read_project(directory)
    return [_entry(each, directory, project) for each in list_workflows(directory)]


def _entry(listed: Listed, directory: str, project: Project | None) -> Entry:
    name, path = _as_text(listed.name), _as_text(listed.path)
    if name != listed.name:
        problem = Problem(path, 0, 0, "unreadable_file", "the file's name is not UTF-8", "rename it")
        return Entry(name, listed.kind, path, problems=(problem,))
    try:
        workflow = describe(load_workflow(listed.path, directory).workflow, project)
    except InvalidWorkflow as error:
        return Entry(name, listed.kind, path, problems=tuple(error.problems))
    return Entry(name, listed.kind, path, workflow.description, workflow.inputs, workflow.secrets)


def _as_text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
