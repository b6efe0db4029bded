"""Where a branch is to be pushed and where its pull request goes. All that can fail early fails here."""

import os
import re
import shutil

from msgspec.structs import replace

from graphx.adapters.host.publishing.bases import commits_beyond, present
from graphx.adapters.host.publishing.github import GitHub, require_gh
from graphx.adapters.host.publishing.programs import call
from graphx.adapters.host.publishing.remotes import GitRemote
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.repository import Repository, repository_at
from graphx.protocol.branches import Branch, Remote
from graphx.protocol.errors import GraphXError

# A URL, or ssh's short form, with a path of two parts.
_HOSTED = re.compile(
    r"(?:(?P<scheme>[\w+]+)://)?(?:[^/]*@)?(?P<host>\w[\w.-]*)(?(scheme)(?::\d+)?/|:/?)"
    r"(?P<path>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


def plan_pull_request(origin: str, branch: Branch) -> Branch:
    require_gh()
    repository = repository_at(os.fsencode(origin))
    remotes = _Remotes(repository, branch)
    pushed = GitRemote(repository, remotes.for_push())
    target = GitRemote(repository, remotes.for_pull_request(pushed.name), pushing=False)
    head, into = remotes.on_github(pushed), os.getenv("GH_REPO") or remotes.chosen_repository(target)
    is_fork = head and into and head.lower().split("/")[-2:] != into.lower().split("/")[-2:]
    remote = Remote(pushed.name, into, head.split("/")[1] if is_fork else "")

    github = GitHub(repository.root, replace(branch, remote=remote))
    github.require_login()
    github.listed()
    pushed.tip_of(branch)
    source = _source_of_base(pushed, target, remote)
    names = remotes.bases()
    refs = source.refs("HEAD", *(f"refs/heads/{name}" for name in names))
    base = next((name for name in names if f"refs/heads/{name}" in refs), refs.get("HEAD", ""))
    if into and not base:
        cause = f"the remote {target.name} has no branch for a pull request to go into"
        raise GraphXError("no_remote", cause, "push your main branch first")
    if base == branch.name and not is_fork:
        cause = f"a pull request cannot be from {base} into itself"
        raise GraphXError("invalid_branch", cause, "give another name with `--branch`")
    ahead = 0 if branch.is_continued else _count_ahead(repository, branch, source, base)
    return replace(branch, remote=replace(remote, base=base, ahead=ahead))


def remote_of(repository: Repository, branch: Branch | None) -> GitRemote:
    """Where a run's branch was pushed, or would be."""
    if branch and branch.remote:
        return GitRemote(repository, branch.remote.name)
    return GitRemote(repository, _Remotes(repository, branch or Branch("", "")).for_push())


def remotes_for(repository: Repository, branch: Branch) -> list[GitRemote]:
    """Where a planned branch is pushed, and then where its pull request's base is, if that is elsewhere."""
    assert branch.remote
    pushed = GitRemote(repository, branch.remote.name)
    target = GitRemote(repository, _Remotes(repository, branch).for_pull_request(pushed.name), pushing=False)
    return list(dict.fromkeys((pushed, _source_of_base(pushed, target, branch.remote))))


def _source_of_base(pushed: GitRemote, target: GitRemote, remote: Remote) -> GitRemote:
    """A remote that is read from a mirror has its branches where it is pushed to."""
    return pushed if target.name == pushed.name and not remote.fork_owner else target


def _count_ahead(repository: Repository, branch: Branch, remote: GitRemote, base: str) -> int:
    ref, git = f"refs/heads/{base}", repository.git
    tips = remote.refs(ref).values()
    if tips and not present(git, tips):
        remote.try_to_fetch([ref])
    known = present(git, tips) or present(git, [f"refs/remotes/{remote.name}/{base}"])
    return len(commits_beyond(git, branch.base, known)) if known else 0


class _Remotes:
    """What a repository's settings say about its remotes, for one branch and its base."""

    def __init__(self, repository: Repository, branch: Branch) -> None:
        self._repository, self._branch = repository, branch
        self._names = os.fsdecode(repository.git("remote")).splitlines()
        settings = (os.fsdecode(each).partition("\n") for each in fields(repository.git("config", "-lz")))
        self._settings = {key: value for key, _, value in settings}
        self._base, self._tracked = "", None
        if branch.base_ref.startswith("refs/heads/"):
            self._base = branch.base_ref.removeprefix("refs/heads/")
            self._tracked = self._first(self._settings.get(f"branch.{self._base}.remote"))
        for name in sorted(self._names, key=len):
            if branch.base_ref.startswith(prefix := f"refs/remotes/{name}/"):
                self._base, self._tracked = branch.base_ref.removeprefix(prefix), name

    def for_push(self) -> str:
        keys = (
            f"branch.{self._branch.name}.pushremote",
            f"branch.{self._base}.pushremote",
            "remote.pushdefault",
        )
        # By custom, `upstream` is the project, and `origin` the user's fork of it.
        fork = "origin" if self._tracked == "upstream" else None
        only = self._names if len(self._names) == 1 else ()
        if name := self._first(*map(self._settings.get, keys), fork, self._tracked, "origin", *only):
            return name
        if self._names:
            cause = f"nothing says which remote to push to, of {', '.join(self._names)}"
            raise GraphXError("no_remote", cause, "choose one with `git config remote.pushDefault NAME`")
        cause = f"{os.fsdecode(self._repository.root)} has no remote to push to"
        raise GraphXError("no_remote", cause, "add one with `git remote add origin URL`, or leave out `--pr`")

    def for_pull_request(self, pushed: str) -> str:
        """The choice of `gh repo set-default`, or else where the base comes from."""
        chosen = (name for name in self._names if f"remote.{name}.gh-resolved" in self._settings)
        return next(chosen, self._tracked or pushed)

    def bases(self) -> list[str]:
        """The base's name, and that of the branch that it tracks."""
        merged = self._settings.get(f"branch.{self._base}.merge", "").removeprefix("refs/heads/")
        return [name for name in (self._base, merged) if name not in ("", self._branch.name)]

    def chosen_repository(self, remote: GitRemote) -> str:
        found, choice = self.on_github(remote), self._settings.get(f"remote.{remote.name}.gh-resolved", "")
        return f"{found.partition('/')[0]}/{choice}" if found and choice.count("/") == 1 else found

    def on_github(self, remote: GitRemote) -> str:
        """`HOST/OWNER/REPO`, if its address has that form, after `insteadOf` or before."""
        for url in (remote.url, self._settings.get(f"remote.{remote.name}.url", "")):
            if found := _HOSTED.fullmatch(url):
                is_ssh = "ssh" in (found["scheme"] or "ssh")
                host = (self._behind_alias(found["host"]) if is_ssh else found["host"]).lower()
                return f"{'github.com' if host.endswith('.github.com') else host}/{found['path']}"
        return ""

    def _behind_alias(self, host: str) -> str:
        """People with two accounts name the host in ssh's configuration. `-G` only prints that."""
        if host == "github.com" or not shutil.which("ssh"):
            return host
        found = re.search(
            r"^hostname (\S+)$", call(self._repository.root, "ssh", "-G", host).output, re.MULTILINE
        )
        return found[1] if found else host

    def _first(self, *names: str | None) -> str | None:
        return next((name for name in names if name in self._names), None)
