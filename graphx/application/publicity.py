"""Making a run's text fit to leave the machine: without secrets, and without local paths."""

import os
import re
from functools import partial

from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.core.engine.records import Run
from graphx.protocol.branches import GH_TOKENS
from graphx.protocol.masks import MASK, Mask

# Marks the place of a known folder, whose name may have spaces. No command can hold it.
_HIDDEN = "\0"
_PART = r"""(?:\\.|[^\s'"`;:,=|&<>()\\])"""
# An absolute path begins a word, or follows a short option or `file://`. In quotes it may have spaces.
_PATH = re.compile(
    rf"""(?<=['"])(?:{_HIDDEN}|~(?=/)|/(?=\w))(?:{_PART}| (?=\w))*/{_PART}*(?=['"])"""
    rf"|(?:{_HIDDEN}|(?:(?<![\w.~/*)}}\]-])|(?<=\s-[A-Za-z])|(?<=file://)|(?<=:-))(?:~\w*)?/(?!/)){_PART}*"
)
_ON_EVERY_MACHINE = re.compile(r"/(?:dev|bin|usr/bin)/[\w.+-]+")
_WITHIN_A_PATH = re.compile(r"(?<=[\w~])(?<!\s-[A-Za-z])")
_PASSWORD = re.compile(r"(?<=://)[^\s/]+(?=@)")


class PublicText:
    """A path in the project becomes relative, and any other keeps only its last part, as in `…/python`."""

    def __init__(self, services: Services, run: Run, secrets: Secrets, *, is_published: bool = False) -> None:
        """A run that has no branch yet says whether it `is_published`. Call it outside any transaction."""
        # Commands inherit gh's token, and may print it, whether or not the workflow lists it as a secret.
        tokens = Secrets(GH_TOKENS, services.environment).values
        # Asking for the stored ones may open a keyring, so other runs do not.
        if is_published or ((branch := run.state.site.destination) and branch.pull_request):
            tokens |= services.publisher().stored_tokens()
        self._masks = (secrets.mask, Mask.of(tokens))
        worktrees = re.escape(os.path.dirname(services.hosts.worktrees(run.id)))
        self._project = _folders(
            rf"{worktrees}/\w+/[\w-]+(?:\.merged)?", re.escape(run.state.site.place.origin)
        )
        homes = (services.home, os.path.expanduser("~"))
        self._homes = _folders(*(re.escape(each) for each in homes if each.strip("/")))

    def __call__(self, text: str) -> str:
        text = self._homes.sub(_HIDDEN, self._project.sub(".", self._masked(text)))
        return _PATH.sub(_shortened, text).replace(_HIDDEN, "…")

    def users_words(self, text: str) -> str:
        """In a task or a title, `/home` is a route. Only a path in the project or in a home is local."""
        text = self._project.sub(partial(_at_start_of_path, "."), self._masked(text))
        text = self._homes.sub(partial(_at_start_of_path, _HIDDEN), text)
        text = _PATH.sub(lambda found: _shortened(found) if _HIDDEN in found[0] else found[0], text)
        return text.replace(_HIDDEN, "…")

    def optional(self, text: str | None) -> str | None:
        return self(text) if text else None

    def _masked(self, text: str) -> str:
        for mask in self._masks:
            text = mask(text)
        return _PASSWORD.sub(MASK, text.replace(_HIDDEN, ""))


def _folders(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(patterns)})(?![\w-]|\.\w)")


def _at_start_of_path(replacement: str, found: re.Match[str]) -> str:
    """With the project in `/app`, `src/app` is another folder."""
    return found[0] if _WITHIN_A_PATH.match(found.string, found.start()) else replacement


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
