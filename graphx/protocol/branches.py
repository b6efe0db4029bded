"""A run on a branch: it works in a worktree of its own, and its success moves that branch."""

from graphx.protocol.values import Record

# No id in a workflow file has a hyphen.
LANDING = "to-branch"
KEEP_RECEIPT = "keep-receipt"


class BranchRequest(Record, frozen=True):
    """What is left out is worked out from the run's inputs and from HEAD."""

    name: str | None = None
    base: str | None = None
    title: str | None = None
    pull_request: bool = False


class Branch(Record, frozen=True, omit_defaults=True):
    name: str
    # The commit on which the work began, and the full name of the branch that was given for it, if one was.
    base: str
    base_ref: str = ""
    # The commit that the branch must still be at when the work lands. Empty if it must not exist.
    at: str = ""
    # The first of the user's uncommitted files, none of which the worktree has.
    left_out: tuple[str, ...] = ()
    # The subject of the commit and the title of the pull request, with secrets masked.
    title: str = ""
    pull_request: bool = False
    # The address of the pull request, once it is open.
    url: str | None = None

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"

    @property
    def commit(self) -> str | None:
        """The work, once it has landed."""
        return self.at if self.at not in ("", self.base) else None


class BranchReport(Record, frozen=True):
    name: str
    base: str
    # None until the work has landed, and if there was none.
    commit: str | None
    # The address of its pull request.
    url: str | None
    # Where the run works, until that is removed.
    worktree: str | None
    left_out: tuple[str, ...]
