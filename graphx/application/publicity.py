"""Making a run's text fit to leave the machine: without secrets, and without local paths."""

import os
import re

from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.core.engine.records import Run
from graphx.protocol.masks import MASK

# Marks the place of a known folder, whose name may have spaces. No command can hold it.
_HIDDEN = "\0"
_PART = r"""(?:\\.|[^\s'"`;:,=|&<>()\\])"""
# An absolute path begins a word, or follows a short option or `file://`. In quotes it may have spaces.
_PATH = re.compile(
    rf"""(?<=['"])(?:{_HIDDEN}|~(?=/)|/(?=\w))(?:{_PART}| (?=\w))*/{_PART}*(?=['"])"""
    rf"|(?:{_HIDDEN}|(?:(?<![\w.~/*)}}\]-])|(?<=\s-[A-Za-z])|(?<=file://)|(?<=:-))(?:~\w*)?/(?!/)){_PART}*"
)
_ON_EVERY_MACHINE = re.compile(r"/(?:dev|bin|usr/bin)/[\w.+-]+")
_PASSWORD = re.compile(r"(?<=://)[^\s/]+(?=@)")


class PublicText:
    """A path in the project becomes relative, and any other keeps only its last part, as in `…/python`."""

    def __init__(self, services: Services, run: Run, secrets: Secrets) -> None:
        self._mask = secrets.mask
        worktrees = re.escape(os.path.dirname(services.hosts.worktrees(run.id)))
        self._project = _folders(
            rf"{worktrees}/\w+/[\w-]+(?:\.merged)?", re.escape(run.state.site.place.origin)
        )
        homes = (services.home, os.path.expanduser("~"))
        self._homes = _folders(*(re.escape(each) for each in homes if each.strip("/")))

    def __call__(self, text: str) -> str:
        text = _PASSWORD.sub(MASK, self._mask(text).replace(_HIDDEN, ""))
        text = self._homes.sub(_HIDDEN, self._project.sub(".", text))
        return _PATH.sub(_shortened, text).replace(_HIDDEN, "…")

    def optional(self, text: str | None) -> str | None:
        return self(text) if text else None


def _folders(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(patterns)})(?![\w-]|\.\w)")


def _shortened(found: re.Match[str]) -> str:
    path = found[0]
    first, *rest = path.strip("/").split("/")
    if path.startswith("/"):
        # What names no folder here is a route or a pattern, as in `/api/v1` and `/^total/`.
        is_local = first in ("home", "Users") or (first and os.path.lexists(f"/{first}"))
        if not is_local or _ON_EVERY_MACHINE.fullmatch(path):
            return path
        # The second part is often a user's name.
        rest = rest[1:]
    return f"…/{rest[-1]}" if rest else "…"
