"""What a node asks of a person, and what has come of their decision."""

from collections.abc import Callable
from shlex import quote

from msgspec.structs import replace

from graphx.application.callers import PERSON, Caller
from graphx.application.deciding import decide
from graphx.application.following import ensure_host, is_at_rest, wait_until
from graphx.application.inspecting import definition
from graphx.application.lookup import find_instance, find_run
from graphx.application.services import Services
from graphx.core.engine.records import Instance
from graphx.core.ir import Field
from graphx.core.kinds.deciding import ApprovalMemo
from graphx.protocol.decisions import Resolve
from graphx.protocol.values import Record

# Enough to stop what is left of an execution and restore a large tree. After it, the host goes on alone.
_PATIENCE = 15.0


class Undecided(Record, frozen=True):
    """An attempt that still waits, because a resolution was taken for a repeat of the one before."""

    run: str
    resolve: Resolve
    earlier: str | None
    attempt: str

    def explain(self, how: str) -> str:
        """`how` is the way to decide about it in the caller's interface."""
        return (
            f"Nothing was done, as this repeats the {self.resolve.action} of attempt {self.earlier}. "
            f"{self.resolve.path} now waits for a decision about attempt {self.attempt}; for that, {how}"
        )

    @property
    def command(self) -> str:
        resolve = self.resolve
        return f"graphx resolve {self.run} {quote(resolve.path)} {resolve.action} --attempt {self.attempt}"


def read_instance(services: Services, reference: str, path: str) -> Instance:
    with services.store.read() as reader:
        return find_instance(reader, find_run(reader, reference).id, path)


def fields_to_ask(services: Services, reference: str, path: str) -> tuple[Field, ...]:
    """An approval that is asked again has its earlier values as defaults. Once it has ended, they are final."""
    instance = read_instance(services, reference, path)
    fields, memo = definition(services, reference, path).output or (), instance.memo
    earlier = (memo.answer if isinstance(memo, ApprovalMemo) else None) or {}
    return tuple(
        replace(each, schema=each.schema | {"default": earlier[each.name]}) if each.name in earlier else each
        for each in fields
        if not instance.ended
    )


def last_answer(approval: Instance) -> bool | None:
    """What the person last said, whether or not it still counts. None if they have said nothing."""
    memo = approval.memo
    if not isinstance(memo, ApprovalMemo) or (approval.value if approval.ended else memo.answer) is None:
        return None
    return approval.is_asked or (approval.passed is not False and not memo.withdrawn)


def resolve_once(
    services: Services, reference: str, resolve: Resolve, caller: Caller = PERSON
) -> tuple[str, Undecided | None]:
    """Commit a resolution. Returns the run's id, and the attempt that a repeat has left waiting."""
    need = read_instance(services, reference, resolve.path).need
    run = decide(services, reference, resolve, caller)
    choice = read_instance(services, run, resolve.path).memo.choice
    if need and need.attempt and choice and choice.attempt != need.attempt:
        return run, Undecided(run, resolve, choice.attempt, need.attempt)
    return run, None


def see_carried_out(
    services: Services, run: str, path: str, check: Callable[[], None] = lambda: None
) -> Instance:
    """Have a host take up the decision on a node, wait briefly for that, and return the node.

    A resolution may still be refused then, and a yes counts only once the host has looked at the files.
    """
    ensure_host(services, run)

    def is_carried_out() -> bool:
        check()
        now = read_instance(services, run, path)
        is_open = not now.ended if now.kind == "approval" else now.status == "ambiguous" or now.memo.is_resolved
        return not is_open or now.need is not None or is_at_rest(services, run)

    wait_until(is_carried_out, _PATIENCE)
    return read_instance(services, run, path)
