"""What a person can decide about a run, and what comes of it."""

from graphx.protocol.values import JsonObject, Record, Resolution


class Answer(Record, frozen=True):
    path: str
    approve: bool
    note: str = ""
    fields: JsonObject = {}
    # What the person was shown, if they say: the tree, or the start of its name.
    tree: str | None = None
    given_by: str | None = None


class Resolve(Record, frozen=True):
    path: str
    action: Resolution
    output: JsonObject | None = None
    # The attempt that the person was shown, if they say.
    attempt: str | None = None
    given_by: str | None = None


class Resume(Record, frozen=True):
    """Try blocked checks again, and set new totals for the budget."""

    tokens: int | None = None
    seconds: float | None = None


class Cancel(Record, frozen=True):
    pass


type PersonsDecision = Answer | Resolve | Resume | Cancel
