"""A workflow's test cases, as they are written in `<workflow>.test.yaml`."""

from typing import Literal

from graphx.protocol.values import Json, JsonObject, Record

SUFFIX = ".test"


class Expectation(Record, frozen=True, forbid_unknown_fields=True):
    # `none` is a run that fails without an outcome.
    outcome: Literal["success", "failure", "none"]
    terminal: str | None = None
    # Every node that executes or asks. Gates, blocks and terminals may be listed too.
    path: list[str] | None = None
    output: JsonObject | None = None
    error: str | None = None


class Exchange(Record, frozen=True, forbid_unknown_fields=True):
    """An entry of `ask` in an agent's result."""

    question: str
    # None is a question that nobody answers.
    answer: str | None = None
    choices: tuple[str, ...] = ()


class Case(Record, frozen=True, forbid_unknown_fields=True):
    name: str
    expect: Expectation
    inputs: JsonObject = {}
    # By path, with or without rounds and items. A list gives one result after another, and the last repeats.
    results: dict[str, dict[str, Json] | list[dict[str, Json]]] = {}
    # For a loop's `patience`: the nodes and blocks that change no file, by path as in `results`.
    unchanged: list[str] = []


class CaseFile(Record, frozen=True, forbid_unknown_fields=True):
    cases: list[Case]
    # A file or a name. By default, the file beside this one without `.test`.
    workflow: str | None = None
