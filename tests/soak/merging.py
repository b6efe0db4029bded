"""The stages of a merge and of closing nodes at which the soak kills, and the judge of the repository."""

import os
import sys
from pathlib import Path

from graphx.core.engine.messages import AttemptOrder
from graphx.protocol.tasks import LandTask, MergeTask, PullRequestTask, PushTask, StageTask
from tests.soak.ledger import DOUBLED, LITTER, LOST, UNCHECKED
from tests.support.repository import git

HOOKS = Path(__file__).parent / "hooks"

# In these the host is at work. It signals itself just before it starts a git or changes a file.
STAGING, WRITING, INDEX, LANDING, NOTING, PUBLISHING = IN_THE_HOST = (
    "while a merge is staged",
    "while a merge's files are written",
    "at the swap of the index",
    "elsewhere in a merge's landing",
    "while the receipt is kept",
    "between the calls that publish a branch",
)
# In these another process is, and it waits for the killer in `bin/pause`, with this word.
HOOK, CHECK, BRANCH = "in a commit hook", "in a staged check", "while the branch moves"
PUSH, PULL = "in a push", "around gh pr create"
PAUSES = {HOOK: "hook", CHECK: "check", BRANCH: "branch", PUSH: "push", PULL: "pull"}
STAGES = (STAGING, HOOK, CHECK, WRITING, BRANCH, INDEX, LANDING)
CLOSING_STAGES = (STAGING, HOOK, CHECK, BRANCH, LANDING, NOTING, PUBLISHING, PUSH, PULL)

# Python's audit events for an effect, with the position of the path that each changes.
_EFFECTS = {"subprocess.Popen": 0, "os.rename": 1, "os.link": 1, "os.symlink": 1, "os.remove": 0}


def watch_effects(repository, on_effect):
    """From now on, tell `on_effect` the stage of each effect that a merge is about to have."""

    def audit(event, arguments):
        if event not in _EFFECTS:
            return
        job = _job_of_this_thread()
        task = job and job.task
        if isinstance(task, StageTask):
            on_effect(STAGING)
        elif isinstance(task, PushTask | PullRequestTask):
            on_effect(PUBLISHING)
        elif job and job.path == "keep-receipt":
            on_effect(NOTING)
        elif isinstance(task, MergeTask | LandTask):
            if event == "subprocess.Popen":
                _pause_in_update_ref(arguments[1])
            on_effect(_stage_of(Path(os.fsdecode(arguments[_EFFECTS[event]])), repository))

    sys.addaudithook(audit)


def _job_of_this_thread():
    frame = sys._getframe()
    while frame := frame.f_back:
        if "order" in frame.f_code.co_varnames and isinstance(
            order := frame.f_locals.get("order"), AttemptOrder
        ):
            return order.job
    return None


def _stage_of(path, repository):
    if path.is_relative_to(repository / ".git"):
        return INDEX if path.name in ("index", "index.lock") else LANDING
    return WRITING if path.is_relative_to(repository) else LANDING


def _pause_in_update_ref(command):
    """Only a hook can hold git in the middle of moving a branch."""
    if "update-ref" in command:
        at = command.index("update-ref")
        command[at:at] = ["-c", f"core.hooksPath={HOOKS / 'branch'}"]


def judge_repository(product, lines, commits, hooked, branch="main"):
    """Yield each fault, given how many commits were wanted and whether they have hooks and checks."""
    repository = product.repository
    # The reflog also has a commit that was on the branch for a while.
    *made, start = git(repository, "log", "--walk-reflogs", "--format=%H", "main").split()
    if branch != "main":
        made += git(repository, "log", "--walk-reflogs", "--format=%H", branch).split()
    kept = git(repository, "rev-list", f"{start}..{branch}").split()
    if max(len(made), len(kept)) > commits:
        yield DOUBLED, f"the branch moved {len(made)} times and gained {len(kept)} commits, not {commits}"
    elif len(kept) < commits:
        yield LOST, f"the branch gained {len(kept)} commits, not {commits}"
    for commit in made if hooked else ():
        # A check in the target itself comes too late to count.
        verdicts = {line.word for line in lines if line.token == commit and line.name != repository.name}
        if verdicts != {"passed"}:
            yield UNCHECKED, f"{commit} is on the branch, and its checks said {sorted(verdicts)}"
        if git(repository, "show", "--no-patch", commit).count("Seen by the hook.") != 1:
            yield UNCHECKED, f"{commit} did not go through the hooks exactly once"
    committed = git(repository, "diff", "--name-only", start, "main").split()
    if committed and (stale := git(repository, "status", "--short", "--", *committed)):
        yield LOST, f"the index or the files do not match the commit: {stale}"
    litter = [
        *repository.glob(".git/**/*.lock"),
        *repository.glob(".git/graphx-*"),
        *product.home.glob("worktrees/**/*.merged*"),
        *product.home.glob("worktrees/**/index.lock"),
        *(line for line in git(repository, "worktree", "list").splitlines() if ".merged" in line),
    ]
    yield from ((LITTER, str(each)) for each in litter)
