"""What an agent and a person say to each other during a run."""

from graphx.protocol.values import Record


class Question(Record, frozen=True, omit_defaults=True):
    """What an agent gave its tool `ask_user`. The choices are suggestions, and any text answers it."""

    text: str
    choices: tuple[str, ...] = ()


class Said(Record, frozen=True, omit_defaults=True):
    """A person's answer to `question`, or else their guidance."""

    text: str
    question: str | None = None
    given_by: str | None = None
    # Nobody answered, and the text only says so.
    timed_out: bool = False


class Guidance(Record, frozen=True):
    """Words for a running turn. `number` is their place, from 1, among all that was said to the node."""

    number: int
    text: str
