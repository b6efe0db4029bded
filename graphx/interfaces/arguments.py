"""Arguments that mean the same in every interface."""

import os

from graphx.adapters.files.workflows import Loaded, load_workflow
from graphx.protocol.branches import BranchRequest
from graphx.protocol.decisions import Resume
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import BUDGET_TOKENS, BUDGET_USD, LEAST_USD


def is_workflow_text(given: str) -> bool:
    """Whether it is the workflow itself, and not a path or a name."""
    return "\n" in given.strip() or given.lstrip().startswith("{")


def load_from_here(reference: str, directory: str, home: str | None = None) -> Loaded:
    """A path is tried from the process's directory, then from `directory`. A name belongs to `directory`."""
    is_here = os.path.isfile(reference) and not reference.isidentifier()
    return load_workflow(os.path.abspath(reference) if is_here else reference, directory, home)


def resumption(tokens: int | None, time: float | str | None, usd: float | None = None) -> Resume:
    """`tokens`, `time` and `usd` are new totals for the run's budget."""
    if tokens is not None and (type(tokens) is not int or not 1 <= tokens <= BUDGET_TOKENS):
        fix = f"give the run's new total, a whole number from 1 to {BUDGET_TOKENS:,}"
        raise GraphXError("invalid_input", "`tokens` is out of range or not a whole number", fix)
    seconds = None if time is None else parse_duration(time)
    if seconds == 0:
        raise GraphXError("invalid_duration", "`time` is the run's whole budget", "give more than 0")
    if usd is not None and (type(usd) not in (int, float) or not LEAST_USD <= usd <= BUDGET_USD):
        fix = f"give the run's new total in dollars, from {LEAST_USD} to {BUDGET_USD:,}"
        raise GraphXError("invalid_input", "`usd` is out of range or not a number", fix)
    return Resume(tokens, seconds, usd)


def branch_request(name: str | None, base: str | None, title: str | None, pr: bool) -> BranchRequest | None:
    if name is not None or pr:
        return BranchRequest(name, base, title, pr)
    if base is not None or title is not None:
        cause = "a base and a title are for a run on a branch"
        raise GraphXError("invalid_branch", cause, "name the branch too, or ask for a pull request")
    return None
