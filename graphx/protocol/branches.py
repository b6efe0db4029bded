"""A run on a branch: it works in a worktree of its own, and its success moves that branch."""

from typing import Protocol

from graphx.protocol.values import Record

# No id in a workflow file has a hyphen.
LANDING = "to-branch"
KEEP_RECEIPT = "keep-receipt"
PUSH = "push-branch"
PULL_REQUEST = "pull-request"
# The variables from which gh takes a token.
GH_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


class BranchRequest(Record, frozen=True):
    """What is left out is worked out from the run's inputs and from HEAD."""

    name: str | None = None
    base: str | None = None
    title: str | None = None
    pull_request: bool = False


class Remote(Record, frozen=True, omit_defaults=True):
    """Where a branch is pushed, and where its pull request goes. What is empty is left to `gh`."""

    name: str
    # As `gh --repo` takes it.
    repository: str = ""
    # Who owns the remote, if it is a fork of that repository.
    fork_owner: str = ""
    base: str = ""
    # How many of the commits that the work began on are not in `base`.
    ahead: int = 0

    def remark(self) -> str:
        commits = f"{self.ahead:,} earlier commit{'s' * (self.ahead > 1)}"
        return f"The pull request also has {commits}, which its base lacks." if self.ahead else ""


class Work(Record, frozen=True):
    """A worktree's HEAD, and the git tree of all its files. The branch may have them under other ids."""

    commit: str
    tree: str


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
    remote: Remote | None = None
    # The run that planned it. Its reruns go on with the same branch.
    first_run: str = ""
    # It was pushed, and the receipt's note could not be.
    lacks_note: bool = False
    # What the worktree had when it last landed.
    landed: Work | None = None
    # A secret stopped its push, so the next landing replaces those of its commits that no remote has.
    lands_anew: bool = False

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"

    @property
    def mark(self) -> str:
        """Stands in its pull request, which tells that from an older one of a branch with this name."""
        return f"GraphX run {self.first_run}"

    @property
    def is_continued(self) -> bool:
        """Whether it began on an earlier state of itself, here or on a remote."""
        is_remote = self.base_ref.startswith("refs/remotes/")
        return self.base_ref == self.ref or (is_remote and self.base_ref.split("/", 3)[-1] == self.name)

    @property
    def commit(self) -> str | None:
        """The work, once it has landed."""
        return self.at if self.at not in ("", self.base) else None


class Publisher(Protocol):
    def stored_tokens(self) -> dict[str, str]:
        """Those of `gh auth login`, by a description. They must not be written anywhere."""
        ...

    def require_published_base(self, origin: str, branch: Branch) -> None:
        """Raises if the branch begins on commits that its `remote` does not have."""
        ...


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
    # What to know about its pull request.
    remarks: tuple[str, ...] = ()
