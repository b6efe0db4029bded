"""Which of several turns that ran at once wrote an artifact.

No system tells that without privileges, so it goes by which of them names the file.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from graphx.protocol.tasks import AgentTask, CommandTask, FunctionTask, Job
from graphx.protocol.values import Json

_LOG_BYTES = 1 << 20
# What stands before a path, in a script or a log.
_LEAD_CHARACTERS = 300
_WRITES = re.compile(r"(>|\b(tee( -a)?|touch|rm( -r?f)?|[Ww]rite|changed)\s| -o\s|--output[=\s])\s*[^\s;&|]*\Z")
_LOOKS = re.compile(r"(<|(\[|\btest)( !)? -[efs]\s|\b(cat|ls|[Rr]ead)\s)\s*[^\s;&|>]*\Z")


def likeliest(jobs: Sequence[Job], name: str) -> list[Job]:
    """All of them, if nothing tells them apart."""
    for clue in (_task_names, _log_names, _values_in_name):
        if len(jobs) > 1:
            scores = [clue(job, name) for job in jobs]
            jobs = [job for job, score in zip(jobs, scores, strict=True) if score == max(scores)]
    return list(jobs)


def _task_names(job: Job, name: str) -> int:
    return _mentions("\n".join(_values(job)), name)


def _log_names(job: Job, name: str) -> int:
    with suppress(OSError), open(job.log, "rb") as log:
        log.seek(max(0, os.path.getsize(job.log) - _LOG_BYTES))
        return _mentions(os.fsdecode(log.read()), name)
    return 0


def _values_in_name(job: Job, name: str) -> int:
    """How much of the name its id and its variables spell, as `security` does of `review-security.md`."""
    stem, node = os.path.splitext(name)[0], job.path.rpartition("/")[2]
    words = {word for word in (node, *_values(job)) if word and word in stem}
    return sum(len(word) for word in words if re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", stem))


def _mentions(text: str, name: str) -> int:
    """Writing it counts most, and looking at it not at all. The whole path beats its last part."""
    score = 0
    for part in (name, os.path.basename(name)):
        found = re.finditer(rf"(?<![\w.-]){re.escape(part)}(?!\.?[\w-])", text)
        leads = [text[max(0, each.start() - _LEAD_CHARACTERS) : each.start()] for each in found]
        score += max((3 if _WRITES.search(lead) else not _LOOKS.search(lead) for lead in leads), default=0)
    return score


def _values(job: Job) -> Iterator[str]:
    match task := job.task:
        case CommandTask():
            return _texts([task.run, task.env, task.stdin])
        case AgentTask():
            return _texts([task.prompt, task.env])
        case FunctionTask():
            return _texts(task.arguments)
        case _:
            return iter(())


def _texts(value: Json) -> Iterator[str]:
    if value.__class__ in (dict, list, tuple):
        for each in value.values() if value.__class__ is dict else value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)
