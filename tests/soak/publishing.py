"""A run on a branch that ends in a pull request: what it needs, and the judge of what it left."""

import os
import shutil

from tests.branches.scenes import own_state
from tests.soak.ledger import DISTURBED, LOST, REPUBLISHED
from tests.soak.merging import HOOKS
from tests.support.github import GitHub
from tests.support.repository import git

BRANCH, NOTES = "topic", "refs/notes/graphx"


class Publication:
    """The real gh, behind a script that can pause, and a GitHub that would accept a second pull request."""

    def __init__(self, product, stack):
        self._product, self.github = product, GitHub(product.folder / "github")
        stack.callback(self.github.close)
        self.github.refuses_twins = False
        self._remote = self.github.host(product.repository)
        shutil.copytree(HOOKS / "remote", self._remote / "hooks")
        git(product.repository, "config", "core.logAllRefUpdates", "always")
        environment = product.environment
        environment |= self.github.environment | {"REAL_GH": shutil.which("gh")}
        environment["PATH"] = f"{HOOKS / 'gh'}:{environment['PATH']}"
        # Any `git status` would now save the index.
        os.utime(product.repository / "staged", (1, 1))
        self._own = own_state(product.repository)

    def pushed_files(self):
        (folder := self._product.folder / "pushed").mkdir(exist_ok=True)
        for name in git(self._remote, "ls-tree", "--name-only", BRANCH).split():
            (folder / name).write_text(git(self._remote, "show", f"{BRANCH}:{name}"))
        return folder

    def judge(self):
        """Call this first, since `git status` saves the index."""
        repository, remote = self._product.repository, self._remote
        if own_state(repository) != self._own:
            yield DISTURBED, "the user's files, index, HEAD or settings changed"
        commit, pulls = git(repository, "rev-parse", BRANCH), self.github.pulls()
        counts = {
            "pushes of the branch": len(git(remote, "reflog", "--format=%H", BRANCH).split()),
            "pushes of the note": len(git(remote, "reflog", "--format=%H", NOTES).split()),
            "notes": len(git(remote, "notes", f"--ref={NOTES}", "list").splitlines()),
            "pull requests": len(pulls),
        }
        for what, count in counts.items():
            if count != 1:
                yield REPUBLISHED if count else LOST, f"there were {count} {what}"
        if git(remote, "rev-parse", BRANCH) != commit or any(
            each["headRefOid"] != commit.strip() for each in pulls
        ):
            yield LOST, "the remote or the pull request has another commit than the branch"
        show = ("notes", f"--ref={NOTES}", "show", commit.strip())
        if git(remote, *show) != git(repository, *show):
            yield LOST, "the remote has another receipt"
        if pulls and pulls[-1]["url"] not in str(self._product.sql("SELECT value FROM v_nodes")):
            yield LOST, "no node has the address of the pull request"
