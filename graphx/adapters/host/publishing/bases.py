"""Which commits are published already. The remotes are asked, as a remote-tracking branch may be stale."""

import os
from collections.abc import Iterable, Sequence

from graphx.adapters.host.publishing.remotes import GitRemote
from graphx.adapters.host.workspace.disk import read_if_present, shown
from graphx.adapters.host.workspace.git import Git
from graphx.adapters.host.workspace.repository import Repository
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.masks import first

_NAMED_COMMITS = 10
_SUBJECT_CHARACTERS = 72


def published_commits(repository: Repository, remotes: Sequence[GitRemote], branch: Branch) -> set[str]:
    """Commits that the remotes have. Each step costs more, so it stops once the base is behind them."""
    assert branch.remote
    git = repository.git
    # Where a shallow clone ends, it was fetched. CI may have a merge that GitHub has since made anew.
    tips = set(read_if_present(repository.common + b"/shallow").decode().split())
    likely = {f"refs/heads/{branch.remote.base}", branch.base_ref, branch.ref}
    for is_thorough in (False, True):
        # CI may be at a tag, or at a pull request's merge.
        listings = [(each, each.listed(only_branches=not is_thorough)) for each in remotes]
        tips |= present(git, (each for _, refs in listings for each in refs.values()))
        for remote, refs in listings:
            if not commits_beyond(git, branch.base, tips):
                return tips
            heads = (ref for ref in refs if ref.startswith("refs/heads/") and (is_thorough or ref in likely))
            # A branch that has moved on hides what is behind it until it is fetched.
            if moved := [ref for ref in heads if refs[ref] not in tips]:
                remote.try_to_fetch(moved)
                tips |= present(git, (refs[ref] for ref in moved))
        if not commits_beyond(git, branch.base, tips):
            break
    return tips


def require_published(repository: Repository, remotes: Sequence[GitRemote], branch: Branch) -> None:
    """The last of `remotes` has the pull request's base."""
    assert branch.remote
    git, published = repository.git, published_commits(repository, remotes, branch)
    if not (commits := commits_beyond(git, branch.base, published)):
        return
    if not any(each.listed(only_branches=True) for each in remotes):
        # The first push to an empty remote can leave nothing out.
        return
    listing = git("rev-list", "--no-walk=unsorted", "--oneline", "--abbrev=12", *commits[:_NAMED_COMMITS], "--")
    named = [first(each, _SUBJECT_CHARACTERS) for each in shown(listing).splitlines()]
    if more := len(commits[_NAMED_COMMITS:]):
        named.append(f"and {more:,} more")
    base = branch.base_ref.split("/", 2)[2] if branch.base_ref.startswith("refs/") else "HEAD"
    where = " or ".join(dict.fromkeys(each.name for each in remotes))
    cause = f"the pull request would publish commits of {base} that are on no branch of {where}"
    fix = f"to include them, push them first or give `--base {base}`"
    if branch.remote.base:
        fix = f"leave them out with `--base {remotes[-1].name}/{branch.remote.base}`; {fix}"
    raise GraphXError("unpushed_base", f"{cause}: {', '.join(named)}", fix)


def commits_beyond(git: Git, tip: str, published: Iterable[str]) -> list[str]:
    """Newest first."""
    return walk(git, tip, published).decode().split()


def walk(git: Git, tip: str, published: Iterable[str], *options: str) -> bytes:
    lines = "".join(f"^{each}\n" for each in published)
    return git("rev-list", *options, "--stdin", tip, "--", stdin=os.fsencode(lines))


def present(git: Git, names: Iterable[str]) -> set[str]:
    """The commits among them that are here. With `--missing`, a partial clone does not fetch the others."""
    options = ("--missing=allow-any", "--ignore-missing", "--no-walk", "--stdin")
    lines = "".join(f"{each}\n" for each in names)
    return set(git("rev-list", *options, stdin=os.fsencode(lines)).decode().split())
