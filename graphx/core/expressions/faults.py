"""Faults in the text of an expression."""

from msgspec import Struct


class Fault(Struct, frozen=True):
    """`offset` counts characters from 0 in the text that was parsed. `line` and `column` count from 1."""

    code: str
    message: str
    fix: str
    offset: int
    line: int
    column: int


def fault_at(text: str, offset: int, code: str, message: str, fix: str) -> Fault:
    line_start = text.rfind("\n", 0, offset) + 1
    return Fault(code, message, fix, offset, text.count("\n", 0, offset) + 1, offset - line_start + 1)


class Unreadable(Exception):
    """Text that is not in the language."""

    def __init__(self, offset: int, message: str, fix: str, code: str = "expression_syntax") -> None:
        super().__init__(message)
        self.offset = offset
        self.message = message
        self.fix = fix
        self.code = code


def too_large(offset: int, message: str) -> Unreadable:
    return Unreadable(offset, message, "split it, or do the work in a command or a function", "limit")
