"""Keeps secrets' true text out of a turn's files.

Its job is sealed before it is stored. Its log and its result are written as they come, and masked once it has
ended. An executor collects an ending from those same files, so the ending is first kept beside them, sealed,
and a later host takes that one. Files that may hold an earlier value cannot be masked, so they are emptied.
"""

import json
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from graphx.application import exposure
from graphx.application.sealing import seal_json, unseal_json
from graphx.application.secrets import Secrets
from graphx.application.services import Logs
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Ending, Exited, Failed, Limited, Lost, Stopped
from graphx.protocol.limits import LOG_TAIL_BYTES
from graphx.protocol.masks import MASK
from graphx.protocol.tasks import Job
from graphx.protocol.values import Failure, Json, Usage


def keep_job(logs: Logs, secrets: Secrets, job: Job) -> None:
    plain = msgspec.to_builtins(job)
    # Not msgspec's encoder, which refuses the surrogates that stand for a variable's or a path's odd bytes.
    text = json.dumps(seal_json(secrets, plain) if secrets.names else plain)
    try:
        logs.keep_job(job, text.encode())
    except OSError as error:
        raise GraphXError("cannot_start", f"{job.path}: cannot record the turn: {error}") from error


def kept_job(logs: Logs, secrets: Secrets, files: str, turn: int) -> Job | None:
    """The job that a turn was started with.

    None if the turn never started, is of the first layout, or lost the file in a restart. Also if a secret in
    it is unset or has changed, since the turn can then only be stopped.
    """
    lost: set[str] = set()
    try:
        plain = json.loads(logs.kept_job(files, turn) or b"")
        kept = msgspec.convert(unseal_json(secrets, plain, lost) if secrets.names else plain, Job)
    except ValueError, msgspec.ValidationError:
        return None
    return None if lost else kept


def scrub(logs: Logs, secrets: Secrets, job: Job, ending: Ending, usage: Usage) -> Ending:
    """Returns the ending, less any piece of a secret at which its log was cut."""
    unknown = secrets.unknown(logs.exposure(job.files))
    ends_in_files = job.outlives_host
    if changed := tuple(name for name in unknown if name in secrets.values):
        if ends_in_files:
            ending = _without_output(ending, exposure.discarded(changed))
            logs.keep_ending(job, msgspec.json.encode((ending, usage)))
        exposure.discard(logs, job.files, changed)
        return ending
    # First, as only the whole log shows an earlier value that its tail has cut.
    holds_secret = logs.holds(job.files, secrets.mask)
    if isinstance(ending, Exited | Stopped) and len(ending.log) >= LOG_TAIL_BYTES // 4:
        rest = secrets.mask.rest_at(ending.log, 0)
        ending = replace(ending, log=MASK + ending.log[rest.end :]) if rest and rest.offset else ending
    if holds_secret:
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


def kept_ending(logs: Logs, secrets: Secrets, job: Job) -> tuple[Ending, Usage] | None:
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
