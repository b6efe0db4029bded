"""Looking for secrets in the commits that a push would send."""

import os
from collections.abc import Iterable

from graphx.adapters.host.workspace.git import Git
from graphx.protocol.masks import Form, Mask

_CHANGES = ("diff-tree", "--patch", "--cc", "--root", "--text", "--unified=0", "--no-commit-id")


def find_leak(git: Git, mask: Mask, tip: str, published: Iterable[str]) -> tuple[str, str] | None:
    """The first commit that adds a secret, and its variable. `published` are arguments for `git rev-list`."""
    if not mask:
        return None
    listed = git("rev-list", "--reverse", "--topo-order", "--boundary", tip, "--not", *published, "--")
    commits = listed.decode().split()
    known = [each[1:] for each in commits if each.startswith("-")]
    for commit in (each for each in commits if not each.startswith("-")):
        for form in sorted(_whole_forms(mask, _added_by(git, commit))):
            # A password such as `postgres`, or the first line of a key, may be all over the project.
            search = ("grep", "--quiet", "--fixed-strings", "-f", "-", *known, "--")
            if not known or "\n" in form.text or git.run(*search, stdin=os.fsencode(form.text), allow=[1])[0]:
                return commit, form.name
    return None


def _added_by(git: Git, commit: str) -> str:
    """Its message, and the names and new lines of its files. Without NULs, UTF-16 reads as ASCII."""
    lines = git(*_CHANGES, commit).split(b"\n")
    added = (each.removeprefix(b"+") for each in lines if each.startswith((b"+", b"diff ")))
    message = git("cat-file", "commit", commit).partition(b"\n\n")[2]
    return os.fsdecode(b"\n".join([message, *added]).replace(b"\0", b""))


def _whole_forms(mask: Mask, text: str) -> set[Form]:
    """A mask also finds a beginning before an ellipsis, as in `ghp_...`, which is no reason to refuse."""
    found = mask.find(text)
    ended = {each.form for each in found if each.offset + each.end - each.start == len(each.form.text)}
    return ended & {each.form for each in found if not each.offset}
