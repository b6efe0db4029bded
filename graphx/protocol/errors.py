"""The errors that GraphX raises on purpose. Interfaces show them without a traceback."""

from collections.abc import Sequence

from graphx.protocol.values import Failure, Record

# A cause and its fix, from a check that leaves the code and the place to its caller.
type Misfit = tuple[str, str]


def joined(*parts: str) -> str:
    """A cause and its fixes as one message. Empty parts are left out."""
    return "; ".join(filter(None, parts))


class GraphXError(Exception):
    """A coded error. `cause` names the place and what is wrong there, and `fix` says what to do about it."""

    def __init__(self, code: str, cause: str, fix: str = "") -> None:
        self.code, self.cause, self.fix = code, cause, fix
        self.message = joined(cause, fix)
        super().__init__(self.message)

    @property
    def failure(self) -> Failure:
        return Failure(self.code, self.message)


class StoreError(GraphXError):
    """The store cannot be read or written. The transaction at hand changed nothing."""


class Problem(Record, frozen=True):
    """One fault in a file. Lines and columns count from 1, and are 0 if the file could not be read."""

    file: str
    line: int
    column: int
    code: str
    message: str
    fix: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}: " if self.line else ""
        return f"{place}{self.message}; {self.fix}"


class InvalidWorkflow(GraphXError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("invalid_workflow", "\n".join(map(str, problems)))
        self.problems = tuple(problems)
