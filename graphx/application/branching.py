"""Giving a new run a branch and a worktree of its own, and handing both on to a rerun."""

import os
import re
from collections.abc import Callable
from typing import cast

from msgspec.structs import replace

from graphx.application.publicity import PublicText
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.application.undo_journal import entries_of
from graphx.core.engine.params import is_list
from graphx.core.engine.records import Run
from graphx.core.engine.site import Site
from graphx.core.ir import Workflow
from graphx.core.kinds.worktree import commands_ahead, copy_for_branch
from graphx.protocol.branches import LANDING, PUSH, Branch, BranchReport, BranchRequest
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import TEST_INPUT
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.tasks import CheckoutTask
from graphx.protocol.values import Json
from graphx.protocol.workspace import Place

_TITLE_CHARACTERS = 72
_SLUG_CHARACTERS = 40
# The landing refuses a name that is taken in any case. This only says so early.
_RUNS_LOOKED_AT = 200


def plan_branch(services: Services, workflow: Workflow, run: Run, request: BranchRequest) -> Branch:
    origin, mask = run.state.site.place.origin, _title_mask(services, workflow, run, request.pull_request)
    title = _one_line(mask(request.title or "")) or _title_from_inputs(workflow, run, mask)
    name = f"graphx/{_slug(title)}-{run.id[:6]}" if request.name is None else request.name
    with services.store.read() as reader:
        require_unclaimed(reader, run.state.site.place, name)
    branch = services.workspaces.plan_branch(origin, name, request.base)
    branch = replace(branch, title=title, pull_request=request.pull_request, first_run=run.id)
    branch = with_remote(services, run, branch)
    if request.pull_request and request.base is None:
        # Publishing cannot be taken back, so only a base that was named may bring commits of its own.
        services.publisher().require_published_base(origin, branch)
    return branch


def require_unclaimed(reader: Reader, place: Place, name: str) -> None:
    """Refuse the branch, or the worktree, of an open run. Its success would remove that worktree."""
    for other in reader.runs(place.origin, _RUNS_LOOKED_AT):
        if other.status in RUN_ENDED or not (taken := other.state.site.destination):
            continue
        if other.state.site.place.root == place.root:
            cause = f"run {other.id} is already going on in {place.root}"
            raise GraphXError("branch_taken", cause, "let that run end, or cancel it")
        if taken.name == name:
            cause = f"run {other.id} is working towards the branch {name}"
            raise GraphXError("branch_taken", cause, "give another name with `--branch`, or cancel that run")


def with_remote(services: Services, run: Run, branch: Branch) -> Branch:
    """Refuses a run whose pull request could not be opened."""
    origin = run.state.site.place.origin
    return services.workspaces.plan_pull_request(origin, branch) if branch.pull_request else branch


def check_out(services: Services, workflow: Workflow, run: Run, branch: Branch) -> None:
    """Move a run that is yet to be stored into a worktree. It holds no lease on the user's checkout."""
    place = replace(run.state.site.place, root=f"{services.hosts.worktrees(run.id)}/{LANDING}-{run.id[:6]}")
    commands = commands_ahead(workflow.graph, "", run.lookup, run.lookup("run"))
    task = CheckoutTask(place, copy_for_branch(workflow, run), commands=commands)
    tree = services.workspaces.check_out_branch(task, branch, run.state.directory(place.root)).tree
    run.state.site = Site(place, tree, tree, destination=branch)


def hand_on(services: Services, old: Run, new: Run, name: str | None) -> None:
    """A rerun goes on in the same worktree, towards the same branch unless it is given another `name`."""
    site = old.state.site
    if not (branch := site.destination):
        if name is not None:
            cause = f"run {old.id} worked in your checkout, so it has no branch to rename"
            raise GraphXError("invalid_branch", cause, "start a new run with `--branch`")
        return
    if old.error and old.error.code == "secret_in_work":
        branch = replace(branch, lands_anew=True)
    if any(each.branch for each in entries_of(services, old.id)):
        # An undo has moved the branch back, so the work must land again.
        branch = replace(branch, at=branch.base)
    if not os.path.isdir(site.place.root):
        fix = f"start a new run with `--branch {branch.name} --base {branch.name}`" if branch.commit else ""
        cause = f"the worktree of run {old.id} has been removed"
        raise GraphXError("workspace_missing", cause, fix or "start a new run")
    if name not in (None, branch.name):
        planned = services.workspaces.plan_branch(site.place.origin, name, branch.base)
        branch = replace(branch, name=planned.name, at=planned.at, url=None, lacks_note=False)
    new.state.site = Site(replace(new.state.site.place, root=site.place.root), site.base, destination=branch)


def retitle(services: Services, workflow: Workflow, rerun: Run, title: str) -> None:
    site = rerun.state.site
    if not (branch := site.destination):
        cause = "the run worked in your checkout, so it has no title to change"
        raise GraphXError("invalid_branch", cause, "start a new run with `--branch`")
    title = _one_line(_title_mask(services, workflow, rerun, branch.pull_request)(title))
    site.destination = replace(branch, title=title or branch.title)


def report_on(run: Run) -> BranchReport | None:
    site = run.state.site
    if not (branch := site.destination):
        return None
    worktree = site.place.root if os.path.isdir(site.place.root) else None
    remarks = [branch.remote.remark()] if branch.remote and branch.remote.ahead else []
    if branch.lacks_note:
        remarks.append(f"The receipt's git note did not reach the remote; see `graphx logs {run.id} {PUSH}`.")
    known = (branch.name, branch.base, branch.commit, branch.url, worktree, branch.left_out)
    return BranchReport(*known, tuple(remarks))


def _title_mask(services: Services, workflow: Workflow, run: Run, is_published: bool) -> Callable[[str], str]:
    secrets = Secrets.of(services, workflow, run)
    return PublicText(services, run, secrets, is_published=True).users_words if is_published else secrets.mask


def _title_from_inputs(workflow: Workflow, run: Run, mask: Callable[[str], str]) -> str:
    """The first line of the first input that has text. One word, such as a spec's name, says too little."""
    values = (run.inputs.get(field.name) for field in workflow.graph.fields if field.name != TEST_INPUT)
    texts = (each for value in values for each in (cast("list[Json]", value) if is_list(value) else [value]))
    text = next((_one_line(mask(each)) for each in texts if isinstance(each, str) and each.strip()), "")
    title = text if " " in text else _one_line(f"{workflow.name} {text}")
    if len(title) <= _TITLE_CHARACTERS:
        return title
    # Some scripts have no spaces to cut at.
    words = (cut := title[: _TITLE_CHARACTERS - 1]).rpartition(" ")[0]
    return f"{words} …" if len(words) > _TITLE_CHARACTERS // 2 else f"{cut}…"


def _one_line(text: str) -> str:
    lines = (
        " ".join("".join(filter(str.isprintable, each.expandtabs(1))).split()) for each in text.splitlines()
    )
    return next(filter(None, lines), "")


def _slug(title: str) -> str:
    return re.sub(r"[\W_]+", "-", title.lower())[:_SLUG_CHARACTERS].strip("-") or "run"
