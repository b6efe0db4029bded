"""Masks the files of a turn that has ended, without losing its true ending to a crash.

An executor collects an ending from those same files. So the ending is first kept beside them, sealed, and a
later host takes that one. Files that may hold an earlier value cannot be masked, so they are emptied.
"""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from graphx.application import exposure
from graphx.application.secrets import Secrets
from graphx.application.services import Logs
from graphx.protocol.execution import Answered, Ending, Exited, Failed, Limited, Lost, Stopped
from graphx.protocol.limits import LOG_TAIL_BYTES
from graphx.protocol.masks import MASK
from graphx.protocol.tasks import AgentTask, CommandTask, Job
from graphx.protocol.values import Failure, Json, Usage


def scrub(logs: Logs, secrets: Secrets, job: Job, ending: Ending, usage: Usage) -> Ending:
    """Returns the ending, less any piece of a secret at which its log was cut."""
    unknown = secrets.unknown(logs.exposure(job.files))
    ends_in_files = isinstance(job.task, CommandTask | AgentTask)
    if changed := tuple(name for name in unknown if name in secrets.values):
        if ends_in_files:
            ending = _without_output(ending, exposure.discarded(changed))
            logs.keep_ending(job, msgspec.json.encode((ending, usage)))
        exposure.discard(logs, job.files, changed)
        return ending
    if isinstance(ending, Exited | Stopped) and len(ending.log) >= LOG_TAIL_BYTES // 4:
        rest = secrets.mask.rest_at(ending.log, 0)
        ending = replace(ending, log=MASK + ending.log[rest.end :]) if rest and rest.offset else ending
    if logs.holds(job.files, secrets.mask):
        if ends_in_files and logs.kept_ending(job) is None:
            logs.keep_ending(job, msgspec.json.encode((_rewritten(ending, secrets.seal), usage)))
        logs.scrub(job.files, secrets.mask)
    if not unknown:
        logs.set_exposure(job.files, frozenset())
    return ending


def _without_output(ending: Ending, why: str) -> Ending:
    match ending:
        case Exited() | Answered() | Failed() | Limited():
            return Failed(Failure("secrets", why))
        case Stopped():
            return Stopped()
        case Lost():
            return Lost(why)
        case _:
            return ending


def kept(logs: Logs, secrets: Secrets, job: Job) -> tuple[Ending, Usage] | None:
    if (sealed := logs.kept_ending(job)) is None:
        return None
    ending, usage = msgspec.json.decode(sealed, type=tuple[Ending, Usage])
    lost: set[str] = set()
    ending = _rewritten(ending, lambda text: secrets.unseal(text, lost))
    if lost and isinstance(ending, Exited | Answered):
        return Lost(f"its output holds an earlier value of {', '.join(sorted(lost))}"), usage
    return ending, usage


def _rewritten(ending: Ending, rewrite: Callable[[str], Json]) -> Ending:
    match ending:
        case Exited(code, stdout, log):
            return Exited(code, rewrite(stdout) if isinstance(stdout, str) else stdout, rewrite(log))
        case Answered(text, sandboxed):
            return Answered(rewrite(text), sandboxed)
        case Failed(failure):
            return Failed(replace(failure, message=rewrite(failure.message)))
        case Limited(message, reset_at):
            return Limited(rewrite(message), reset_at)
        case Stopped(log):
            return Stopped(rewrite(log))
        case Lost(reason):
            return Lost(rewrite(reason))
        case _:
            return ending
