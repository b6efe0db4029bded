"""Looking for runs."""

from typing import Literal

from graphx.protocol.report import Attention, RunSummary
from graphx.protocol.statuses import RunStatus
from graphx.protocol.values import Record


class RunQuery(Record, frozen=True, forbid_unknown_fields=True):
    """A run must match all that is given."""

    # Each word must be somewhere in its id, workflow, workspace, branch or inputs, in any case.
    text: str = ""
    workflow: str | None = None
    workspace: str | None = None
    # `open` is any that has not ended.
    status: RunStatus | Literal["open"] | None = None
    # The id of the last run of the page before.
    before: str | None = None


class FoundRun(RunSummary, frozen=True):
    # How they begin, as lines of `name=value`.
    inputs: str
    attention: tuple[Attention, ...] = ()


class Facets(Record, frozen=True):
    """What there is to filter by."""

    workflows: list[str]
    workspaces: list[str]
