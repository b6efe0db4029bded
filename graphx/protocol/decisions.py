"""What a person can decide about a run, and what comes of it."""

from typing import Literal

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
    # And the files: the `tree` of that attempt's `Changes`.
    tree: str | None = None


class Tell(Record, frozen=True):
    """Answer an agent's question or, if it has none, add guidance."""

    path: str
    text: str
    # The number of the question that the person was shown, if they say. The text then is no guidance.
    question: int | None = None
    given_by: str | None = None
    # From a program. With no number, the text that the node was last told is that call sent again.
    may_repeat: bool = False
    # It is refused if a question waits, where it would otherwise be the answer.
    is_guidance: bool = False


class Pause(Record, frozen=True):
    """Start nothing new until `Resume`."""


class Resume(Record, frozen=True):
    """End a pause, try blocked checks again, and set new totals for the budget."""

    tokens: int | None = None
    seconds: float | None = None
    usd: float | None = None


class Cancel(Record, frozen=True):
    pass


type PersonsDecision = Answer | Tell | Resolve | Pause | Resume | Cancel


class Undecided(Record, frozen=True):
    """An attempt that still waits, because a resolution was taken for a repeat of the one before."""

    path: str
    action: Resolution
    earlier: str | None
    attempt: str

    def explain(self, how: str) -> str:
        """`how` is the way to decide about it in the caller's interface."""
        return (
            f"Nothing was done, as this repeats the {self.action} of attempt {self.earlier}. "
            f"{self.path} now waits for a decision about attempt {self.attempt}; for that, {how}"
        )


class Decided(Record, frozen=True):
    """What came of a decision. The fields after `undecided` are known only once a host has taken it up."""

    run: str
    undecided: Undecided | None = None
    # An answer: what the person said. If the files have changed since, it does not count and is asked again.
    approved: bool | None = None
    asked_again: bool = False
    # A resolution: why the host could not carry it out.
    refusal: str | None = None
    # A `Tell`: what it was taken for, which is known at once. A repeat changes nothing.
    told: Literal["answer", "guidance", "repeat"] | None = None
