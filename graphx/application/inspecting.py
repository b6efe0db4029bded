"""One node up close: its attempts, their logs, and what they changed."""

import re

from graphx.application import exposure
from graphx.application.deciding import place_of
from graphx.application.lookup import find_instance, find_run
from graphx.application.reporting import node_report
from graphx.application.secrets import Secrets
from graphx.application.services import Logs, Services
from graphx.application.store import Reader
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.ir import Node, node_at
from graphx.core.kinds import KINDS
from graphx.core.kinds.deciding import ApprovalMemo
from graphx.core.kinds.worktree import checkout_of, checkouts_among
from graphx.protocol.errors import GraphXError
from graphx.protocol.masks import MASK, WRAPPED_LINE, Mask
from graphx.protocol.report import AttemptReport, NodeReport
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import Record
from graphx.protocol.workspace import STAGING, describe_paths

# Git repeats the start of an earlier line after a hunk's numbers, and may cut a secret there.
_HUNK_HEADING = re.compile(r"^(@@ [-+,\d ]+ @@) .*", re.MULTILINE)

# A workspace and two of its trees. None is the tree as it is now.
type _Change = tuple[str, str, str | None]


class LogPage(Record, frozen=True):
    text: str
    # Where the next page starts, and whether the attempt may still write more.
    offset: int
    attempt: int
    live: bool


def node(services: Services, reference: str, path: str) -> NodeReport:
    with services.store.read() as reader:
        return node_report(find_instance(reader, find_run(reader, reference).id, path))


def definition(services: Services, reference: str, path: str) -> Node:
    """The compiled node behind an instance, such as an approval with the fields that it asks for."""
    with services.store.read() as reader:
        run = find_run(reader, reference)
        find_instance(reader, run.id, path)
        return node_at(reader.workflow(run.digest), path)


def attempts(services: Services, reference: str, path: str | None = None) -> list[AttemptReport]:
    with services.store.read() as reader:
        found = reader.attempts(find_run(reader, reference).id, path)
    return [
        AttemptReport(
            each.id,
            each.path,
            each.number,
            each.status,
            each.input,
            each.handle if KINDS[each.kind].is_agent else None,
            each.error,
            each.usage,
            each.before and each.before.tree,
            each.after and each.after.tree,
            each.reserved_at,
            each.ended_at,
        )
        for each in found
    ]


def log(
    services: Services, reference: str, path: str, offset: int, limit: int, number: int | None = None
) -> LogPage:
    """A page of an attempt's log, the latest attempt's by default. A negative `offset` counts from the end."""
    with services.store.read() as reader:
        run = find_run(reader, reference)
        instance = find_instance(reader, run.id, path)
        found = [each for each in reader.attempts(run.id, path) if number in (None, each.number)]
        secrets = _secrets(services, reader, run)
    if not found:
        if number is not None:
            raise GraphXError("unknown_attempt", f"{path} has had {instance.attempts} attempts, not {number}")
        return LogPage("", 0, 0, not instance.ended)
    attempt = found[-1]
    live = attempt.ended_at is None and attempt.status != "ambiguous"
    # A log is masked when its attempt ends, but a cancelled run may have had a host without the secrets.
    if secrets.missing and (live or run.memo.cancelling):
        names = ", ".join(secrets.missing)
        raise GraphXError("secrets", f"this log may not have been masked yet; to read it, set {names}")
    files = f"{services.hosts.files(run.id)}/{attempt.serial}"
    _require_values(services, secrets, files)
    text, end = _masked_page(services.logs, files, offset, limit, secrets.mask, live)
    # A turn may have begun meanwhile.
    _require_values(services, secrets, files)
    return LogPage(text, end, attempt.number, live)


def _require_values(services: Services, secrets: Secrets, files: str) -> None:
    if secrets.names and (names := ", ".join(secrets.unknown(services.logs.exposure(files)))):
        message = f"{names} had another value when this log was written, and the log has not been masked yet"
        raise GraphXError("secrets", f"{message}; to read it, set that value")


def _masked_page(logs: Logs, files: str, offset: int, limit: int, mask: Mask, live: bool) -> tuple[str, int]:
    """A page stops short of what may be a secret, or grows to hold all of it."""
    text, end = logs.read(files, offset, limit)
    has_more = bool(mask and logs.read(files, end, 1)[0])
    if live or has_more:
        start = end - len(text.encode())
        earlier = (
            logs.read(files, max(0, start - WRAPPED_LINE), min(start, WRAPPED_LINE))[0] if start > 0 else ""
        )
        settled = mask.settled(text, earlier)
        if has_more and not settled:
            return _masked_page(logs, files, offset, 2 * limit + 1, mask, live)
        text, end = text[:settled], end - len(text[settled:].encode())
    if offset < 0 and end > len(text.encode()) and (rest := mask.rest_at(text, 0)):
        text = MASK + text[rest.end :]
    return mask(text), end


def diff(services: Services, reference: str, path: str | None = None) -> str:
    """What the run, a node or a block changed. For an approval, what it is about."""
    return exact_diff(services, reference, path).encode(errors="surrogateescape").decode(errors="replace")


def exact_diff(services: Services, reference: str, path: str | None = None) -> str:
    """As `diff`, with surrogate escapes for bytes that are not UTF-8, so that it can be saved as a patch."""
    with services.store.read() as reader:
        run = find_run(reader, reference)
        site, secrets = run.memo.site, _secrets(services, reader, run)
        if path is None:
            latest = site.latest if run.status in RUN_ENDED else None
            changes: list[_Change] = [(site.place.root, site.base, latest)] if site.base else []
        else:
            changes = _changes_of(reader, run, find_instance(reader, run.id, path))
        places = {root: place_of(reader, run, root) for root, _, _ in changes}
    parts: list[str] = []
    for root, old, new in changes:
        place = places[root]
        new = new or services.workspaces.measure(place).tree
        if not (why := _why_hidden(services, secrets, run)):
            text = services.workspaces.diff(place, old, new)
        elif paths := services.workspaces.changed(place, old, new):
            text = f"# {describe_paths(paths)} changed. {why}\n"
        else:
            text = ""
        parts.append(f"# in {root}\n{text}" if text and len(changes) > 1 else text)
    text = "".join(parts)
    return secrets.mask(_HUNK_HEADING.sub(r"\1", text)) if secrets.names else text


def _why_hidden(services: Services, secrets: Secrets, run: Run) -> str | None:
    if secrets.missing:
        return f"To see how, set {', '.join(secrets.missing)}, so that it can be masked."
    used = exposure.of_workspaces(services, run.id)
    if not (names := ", ".join(secrets.unknown(used))):
        return None
    # No shell has two values of one variable.
    can_be_set = len(used) == len(dict(used))
    fix = "set that value, or use" if can_be_set else "use"
    return f"They may hold another value of {names}. To see how, {fix} `git diff`, which masks nothing."


def _changes_of(reader: Reader, run: Run, instance: Instance) -> list[_Change]:
    if site := checkout_of(instance):
        return [(site.place.root, site.base or "", site.latest if instance.ended else None)]
    if isinstance(instance.memo, ApprovalMemo) and (about := instance.memo.about):
        sites = [run.memo.site, *checkouts_among(reader.current_instances(run.id))]
        return [
            (each.place.root, each.base, about[each.place.root])
            for each in sites
            if each.place.root in about and each.base
        ]
    if instance.memo.kept_from and (edit := instance.memo.edit):
        return [(edit.root, edit.before, edit.after)]
    inside = (f"{instance.path}[", f"{instance.path}/")
    by_root: dict[str, list[Attempt]] = {}
    for attempt in reader.attempts(run.id, instance.path if instance.attempts else None):
        if (
            attempt.before
            and attempt.kind != "worktree"
            and not (attempt.is_staging or attempt.workspace.endswith(STAGING))
            and (attempt.path == instance.path or attempt.path.startswith(inside))
        ):
            by_root.setdefault(attempt.workspace, []).append(attempt)
    changes: list[_Change] = []
    for root, found in by_root.items():
        # A verifier's later attempts look at other trees, and change none.
        first, last = found[-1 if instance.kind == "verifier" else 0], found[-1]
        assert first.before
        changes.append((root, first.before.tree, last.after.tree if last.after and last.ended_at else None))
    return changes


def _secrets(services: Services, reader: Reader, run: Run) -> Secrets:
    return Secrets.of(services, reader.workflow(run.digest), run)
