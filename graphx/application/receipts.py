"""Making a run's receipt from the store, and keeping it as a git note. docs/receipts.md has the rules.

From the landing on, a run gives the same receipt each time. So the signature in its note also covers what
`graphx receipt --json` prints later.
"""

from base64 import b64encode
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from graphx.application.lookup import find_run
from graphx.application.publicity import PublicText
from graphx.application.receipt_checks import Checks, Work
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.application.verifying import verify
from graphx.application.worktrees import worktrees_of
from graphx.core import ir
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.kinds import KINDS
from graphx.protocol.branches import LANDING
from graphx.protocol.errors import GraphXError
from graphx.protocol.receipts import (
    PAYLOAD_TYPE,
    PREDICATE_TYPE,
    STATEMENT_TYPE,
    Agent,
    Envelope,
    Kept,
    Predicate,
    Receipt,
    Signature,
    Subject,
    WorkflowId,
)
from graphx.protocol.tasks import Staged
from graphx.protocol.values import NO_USAGE
from graphx.protocol.workspace import describe_paths


def receipt_of(services: Services, run_id: str) -> Receipt:
    """Call it outside any transaction."""
    with services.store.read() as reader:
        run = find_run(reader, run_id)
        workflow, instances = reader.workflow(run.digest), reader.instances(run.id)
        evidence = reader.evidence(run.id)
        originals, attempts = _with_kept(reader, run, instances)
        turns = {each.id: each for each in (*_earlier_edits(reader, run), *attempts)}
    secrets, passed = Secrets.of(services, workflow, run), {each.path for each in instances if each.passed}
    public, digest = PublicText(services, run, secrets), ir.digest(ir.as_written(workflow))
    work, staged = _work_of(run, instances, [each for each in attempts if each.path in passed])
    subject, mismatch = Subject({"sha256": digest.removeprefix("sha256:")}, "workflow"), None
    if staged and staged.commit:
        subject, mismatch = _compare(services, run, staged, work, names_files=not secrets.missing)
    elif staged and (branch := run.state.site.destination):
        # A run that changed nothing is about its base, if it checked that.
        unchanged = replace(work, trees={*work.trees, staged.tree})
        base, _ = _compare(services, run, replace(staged, commit=branch.base), unchanged, names_files=False)
        if any(each.vouches for each in Checks(workflow, instances, evidence, unchanged, public).verdicts()):
            subject, work = base, unchanged
    checks = Checks(workflow, instances, evidence, work, public)
    agents = _agents(run, instances, list(turns.values()), public)
    predicate = Predicate(
        run.id,
        WorkflowId(public(workflow.name), digest),
        # A step after the landing, such as the push, says nothing about the work.
        "success" if LANDING in passed else run.outcome or run.status,
        tuple(checks.verdicts()),
        tuple(checks.approvals()),
        tuple(checks.overrides(originals)),
        tuple(checks.skipped()),
        agents,
        sum((each.usage for each in agents), NO_USAGE),
        public.optional(mismatch),
    )
    return Receipt(STATEMENT_TYPE, (subject,), PREDICATE_TYPE, predicate)


def signed(services: Services, directory: str, receipt: Receipt) -> Envelope | None:
    """None if git has no SSH signing key."""
    envelope = Envelope(PAYLOAD_TYPE, msgspec.json.encode(receipt))
    signature = services.notary().sign(directory, envelope.signed_bytes)
    return replace(envelope, signatures=(Signature(signature),)) if signature else None


def keep_receipt(services: Services, run_id: str, *, replaces: bool = False) -> Kept:
    """Write the note of a run's commit, if it has one. A key that cannot be used leaves the note unsigned.

    Unless it `replaces`, a run that changed nothing leaves a good receipt of its base, which says who made it.
    """
    receipt = receipt_of(services, run_id)
    if not receipt.commit:
        return Kept(None)
    with services.store.read() as reader:
        run = find_run(reader, run_id)
    place, branch = run.state.site.place.checkout, run.state.site.destination
    envelope = warning = None
    try:
        envelope = signed(services, place.root, receipt)
    except GraphXError as error:
        again = f"graphx receipt {run.id} {'--push' if branch and branch.remote else '--keep'}"
        warning = f"the receipt is kept unsigned, as {error.message}, then `{again}`"
    if not envelope and _has_signed_note(services, place.root, receipt):
        return Kept(receipt.commit, True)
    if branch and not branch.commit and not replaces and _has_good_note(services, place.root, receipt.commit):
        return Kept(None)
    note = msgspec.json.format(msgspec.json.encode(envelope or receipt)) + b"\n"
    services.notary().keep_note(place, receipt.commit, note, f"{services.hosts.files(run.id)}/receipt")
    return Kept(receipt.commit, envelope is not None, warning)


def _has_good_note(services: Services, directory: str, commit: str) -> bool:
    return verify(services.notary(), directory, commit, None, None).verified


def _has_signed_note(services: Services, directory: str, receipt: Receipt) -> bool:
    note = services.notary().note(directory, receipt.commit or "") or b""
    return b64encode(msgspec.json.encode(receipt)) in note


def _with_kept(reader: Reader, run: Run, instances: list[Instance]) -> tuple[list[Instance], list[Attempt]]:
    """The run's nodes and attempts, after those of earlier runs whose results it kept."""
    kept: dict[str, set[str]] = {}
    for each in instances:
        if each.state.kept_from:
            kept.setdefault(each.state.kept_from, set()).add(each.path)
    originals = [each for old, paths in kept.items() for each in reader.instances(old) if each.path in paths]
    attempts = [each for old, paths in kept.items() for each in reader.attempts(old) if each.path in paths]
    attempts.sort(key=lambda each: each.reserved_at)
    return originals + instances, attempts + reader.attempts(run.id)


def _earlier_edits(reader: Reader, run: Run) -> list[Attempt]:
    """A rerun goes on from the files that earlier runs left, also where it does not keep their results."""
    if not (old := reader.run(run.state.rerun_of) if run.state.rerun_of else None):
        return []
    places = _places_of(old, reader.instances(old.id))
    edits = (each for each in reader.attempts(old.id) if each.workspace in places and each.before != each.after)
    return [*_earlier_edits(reader, old), *edits]


def _places_of(run: Run, instances: list[Instance]) -> set[str]:
    """The run's workspace, and the worktrees that were merged."""
    merged = (each.place.root for each in worktrees_of(run, instances).values() if each.merged)
    return {run.state.site.place.root, *merged}


def _work_of(run: Run, instances: list[Instance], attempts: list[Attempt]) -> tuple[Work, Staged | None]:
    """With the landing, or the last commit in the user's repository. A worktree has a private copy of that."""
    site, last, staged_at = run.state.site, None, dict[str, str]()
    work = Work(places=_places_of(run, instances))
    for each in attempts:
        if each.is_staging:
            staged_at[each.path] = each.reserved_at
        elif each.kind == "merge" and each.status in ("succeeded", "resolved"):
            staged = each.state.staged
            commits = bool(staged and staged.commit)
            if each.path == LANDING if site.destination else commits and each.workspace == site.place.root:
                last, work.staged_at = staged, staged_at.get(each.path, each.reserved_at)
            if each.workspace in work.places and (commits or each.before != each.after):
                work.trees.update(filter(None, (each.state.tip, staged and staged.tree)))
    return work, last


def _compare(
    services: Services, run: Run, staged: Staged, work: Work, *, names_files: bool
) -> tuple[Subject, str | None]:
    """The commit, and how it differs from the snapshot that was checked. If it does not, `work` is told."""
    assert staged.commit
    place, notary, digest = run.state.site.place.checkout, services.notary(), {"gitCommit": staged.commit}
    try:
        if not (commit := notary.commit(place.root, staged.commit)):
            return Subject(digest, "commit"), "the repository no longer has the commit"
        digest["gitTree"] = commit.tree
        found = notary.differences(place, staged.tree, commit.id)
    except GraphXError as error:
        return Subject(digest, "commit"), f"the files can no longer be compared ({error.code})"
    if paths := [path for path, how in found.items() if how == "differs" or not staged.is_pristine]:
        # A file may be named after a secret, which a process that lacks it cannot mask.
        where = f" in {describe_paths(paths, 5)}" if names_files else ""
        return Subject(digest, "commit"), f"the checked files differ from the commit's{where}"
    work.exact, work.is_partial = staged.tree, bool(found)
    return Subject(digest, "commit"), None


def _agents(
    run: Run, instances: list[Instance], attempts: list[Attempt], public: PublicText
) -> tuple[Agent, ...]:
    totals: dict[Agent, Agent] = {}
    for each in _model_calls(run, instances, attempts, public):
        key = replace(each, attempts=0, usage=NO_USAGE)
        total = totals.get(key, key)
        totals[key] = replace(key, attempts=total.attempts + each.attempts, usage=total.usage + each.usage)
    return tuple(totals.values())


def _model_calls(
    run: Run, instances: list[Instance], attempts: list[Attempt], public: PublicText
) -> Iterator[Agent]:
    for each in attempts:
        if KINDS[each.kind].asks_model:
            state, its_run = each.state, each.id.partition("-")[0]
            named = (public.optional(state.provider), public.optional(state.model), state.model_reported)
            yield Agent(
                ir.without_indices(each.path), *named, 1, each.usage, None if its_run == run.id else its_run
            )
    known = {each.path for each in attempts}
    for each in instances:
        if KINDS[each.kind].asks_model and each.state.kept_from and each.path not in known:
            # `gc` has removed that run.
            yield Agent(ir.without_indices(each.path), None, None, False, 0, NO_USAGE, each.state.kept_from)
