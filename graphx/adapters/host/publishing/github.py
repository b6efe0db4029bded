"""The calls to `gh`, by its manual: `auth status`, `pr list` and `pr create`."""

import re
import shutil

import msgspec

from graphx.adapters.host.publishing.programs import Reply, call
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject

_FIELDS = "url,state,body,headRefName,headRefOid,headRepositoryOwner,isCrossRepository"
# Other people's forks may have branches of the same name.
_MOST_LISTED = "200"
_ADDRESS = re.compile(r"^https?://\S+$", re.MULTILINE)


class _Owner(msgspec.Struct):
    login: str = ""


class PullRequest(msgspec.Struct, rename="camel"):
    url: str
    state: str = "OPEN"
    body: str = ""
    head_ref_name: str = ""
    head_ref_oid: str = ""
    head_repository_owner: _Owner | None = None
    is_cross_repository: bool = False

    @property
    def is_open(self) -> bool:
        return self.state.upper() == "OPEN"


def require_gh() -> None:
    if not shutil.which("gh"):
        fix = "install GitHub's command line and run `gh auth login`, or use `--branch` without `--pr`"
        raise GraphXError("gh_missing", "a pull request needs gh, which is not on PATH", fix)


def address_in(output: str) -> str | None:
    return next(reversed(_ADDRESS.findall(output)), None)


class GitHub:
    """The pull requests of one branch."""

    def __init__(self, root: bytes, branch: Branch) -> None:
        assert branch.remote
        self._root, self._branch, self._remote = root, branch, branch.remote
        self._repository = ("--repo", self._remote.repository) if self._remote.repository else ()

    def require_login(self) -> None:
        host = "".join(self._remote.repository.split("/")[-3:-2])
        option = ("--hostname", host) if host else ()
        # Any account that has expired fails the first call. An older gh, with one account, fails the second.
        reply = self._gh("auth", "status", *option)
        if reply.code and self._gh("auth", "status", *option, "--active").code:
            cause = f"gh is not logged in to {host or 'GitHub'}: {reply.complaint}"
            fix = f"run `{' '.join(('gh auth login', *option))}`, or use `--branch` without `--pr`"
            raise GraphXError("gh_logged_out", cause, fix)

    def listed(self) -> list[PullRequest] | None:
        """Newest first, also the closed and the merged. None if gh printed no such list."""
        query = ("--head", self._branch.name, "--state", "all", "--limit", _MOST_LISTED, "--json", _FIELDS)
        reply = self._gh("pr", "list", *self._repository, *query)
        if reply.code:
            cause = f"gh cannot list the pull requests of {self._remote.repository or 'this repository'}"
            raise GraphXError("gh_failed", f"{cause}: {reply.complaint}", "see that `gh pr list` works here")
        try:
            rows = msgspec.json.decode(reply.output, type=list[JsonObject])
            # A fork that was deleted has no owner.
            known = [{key: value for key, value in row.items() if value is not None} for row in rows]
            return list(filter(self._is_from_branch, msgspec.convert(known, list[PullRequest])))
        except msgspec.DecodeError:
            return None

    def create(self, body: str, keep: str) -> Reply:
        # With `--head`, gh neither pushes nor forks.
        head = ":".join(filter(None, (self._remote.fork_owner, self._branch.name)))
        base = ("--base", self._remote.base) if self._remote.base else ()
        text = ("--title", self._branch.title[:256], "--body", body)
        return self._gh("pr", "create", *self._repository, "--head", head, *base, *text, keep=keep)

    def _is_from_branch(self, found: PullRequest) -> bool:
        if found.head_ref_name not in ("", self._branch.name):
            return False
        if owner := self._remote.fork_owner:
            return (found.head_repository_owner or _Owner(owner)).login.lower() == owner.lower()
        return not found.is_cross_repository

    def _gh(self, *arguments: str, keep: str | None = None) -> Reply:
        require_gh()
        return call(self._root, "gh", *arguments, keep=keep)
