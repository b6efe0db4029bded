"""The tools that decide. A client may send any call twice, and the second must not count for something new."""

from anyio.from_thread import check_cancelled
from msgspec.structs import replace

from graphx.application import following
from graphx.application.callers import Caller, refuse_attempts
from graphx.application.deciding import decide
from graphx.application.questions import last_answer, read_instance, resolve_once, see_carried_out
from graphx.application.services import Services
from graphx.core.engine.approvals import shown_tree
from graphx.interfaces.mcp.progress import progress
from graphx.protocol.decisions import Answer, Cancel, Resolve, Resume
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject

_REST_WAIT = 30.0
_ASKED_AGAIN = (
    "The files changed, so that yes does not count and the approval is asked again. Show the new diff "
    "(graphx_status with path), then call graphx_answer with the new `tree`. The person decides."
)


def answer(services: Services, caller: Caller, reference: str, given: Answer) -> JsonObject:
    run = following.read_run(services, reference).id
    approval = read_instance(services, run, given.path)
    if given.tree is not None or not (given.approve and last_answer(approval)):
        decide(services, run, given, caller)
    elif approval.is_asked:
        # A second yes that names no tree is the first one again, and nobody has seen the new files.
        with services.store.read() as reader:
            refuse_attempts(services, reader, caller, "answer")
    else:
        try:
            # The host may ask again at any moment.
            decide(services, run, replace(given, tree=shown_tree(approval)), caller)
        except GraphXError as error:
            if error.code != "outdated":
                raise
    return after_answer(services, run, given.path)


def after_answer(services: Services, run: str, path: str) -> JsonObject:
    """The view once the host has looked at the files. It has no `approved` if the approval is asked again."""
    approval = see_carried_out(services, run, path, check_cancelled)
    if approval.is_asked:
        return progress(services, run, lead={"next": _ASKED_AGAIN})
    _await_host(services, run)
    return progress(services, run, lead={"approved": last_answer(approval)})


def resolve(services: Services, caller: Caller, reference: str, given: Resolve) -> JsonObject:
    run, undecided = resolve_once(services, reference, given, caller)
    _await_host(services, run)
    if undecided is None:
        return progress(services, run)
    how = "show the person its diff, and pass their choice to graphx_resolve with that as `attempt`."
    return progress(services, run, lead={"next": undecided.explain(how)})


def steer(services: Services, caller: Caller, reference: str, decision: Resume | Cancel) -> JsonObject:
    run = decide(services, reference, decision, caller)
    _await_host(services, run, to_rest=isinstance(decision, Cancel))
    return progress(services, run)


def _await_host(services: Services, run: str, *, to_rest: bool = False) -> None:
    """Wait until a host has taken up a decision, or with `to_rest` until all work has stopped."""
    following.ensure_host(services, run)

    def is_taken_up() -> bool:
        check_cancelled()
        return following.is_at_rest(services, run) or not (to_rest or following.read_run(services, run).idle)

    following.wait_until(is_taken_up, _REST_WAIT)
