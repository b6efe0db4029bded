"""Refuses a worktree whose full paths mean the user's code in one place and its own code in another.

A destination stays as it is written, and a path that is read is pointed at the worktree. Where both name code,
an edit lands in the user's checkout and the check that is meant for it passes on other files.
"""

import os
from typing import NamedTuple

from graphx.adapters.host.workspace.builds import holds_code
from graphx.adapters.host.workspace.twins import Twins
from graphx.protocol.errors import GraphXError


class PathUse(NamedTuple):
    node: str
    path: str
    appends: bool = False


class FullPaths:
    """What a worktree's commands do with their full paths into the user's checkout."""

    def __init__(self) -> None:
        self.written: list[PathUse] = []
        self.pointed: list[PathUse] = []

    def refuse_contradiction(self, twins: Twins) -> None:
        for write in self.written if self.pointed else ():
            same = next((each for each in self.pointed if each.path == write.path), None)
            is_read_back = same and not os.path.isdir(write.path)
            # What goes to the checkout as a whole, by `git push` or `rsync`, is a delivery.
            if twins.inner(write.path) and (is_read_back or _edits_code(twins, write)):
                read = same or self.pointed[0]
                raise GraphXError(
                    "points_outside",
                    f"{write.node} writes to {write.path} in your checkout, "
                    f"but {read.path} in {read.node} leads to the worktree, which would lack that edit",
                    "use relative paths in both",
                )


def _edits_code(twins: Twins, write: PathUse) -> bool:
    """A log, a ledger or a report is no code, even in the repository."""
    if twins.is_ignored(write.path) or twins.is_dependency(write.path):
        return False
    return holds_code(write.path) or (
        not write.appends and os.path.isfile(write.path) and twins.is_tracked(write.path)
    )
