"""A workflow's `secrets` as this process has them.

The engine works on true text. What is stored is sealed: it has a reference in each secret's place. What is
shown has the mask. docs/secrets.md tells the whole story.
"""

import hashlib
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import cast

from graphx.application.services import Services
from graphx.core.engine.records import Run
from graphx.core.ir import Workflow
from graphx.protocol.errors import GraphXError
from graphx.protocol.masks import MASK, SHORTEST, Mask, Occurrence, forms_of
from graphx.protocol.references import OPENER, REFERENCE, escape
from graphx.protocol.values import Json, JsonObject

_NUMBER = "number"


class Secrets:
    def __init__(
        self, names: Iterable[str], environment: Mapping[str, str], public: Iterable[str] = ()
    ) -> None:
        self.names = tuple(names)
        self.values = {name: value for name in self.names if (value := environment.get(name))}
        self.missing = tuple(name for name in self.names if name not in self.values)
        self.mask = Mask.of(self.values, public if self.values else ())
        self.checks = {name: _check(name, value) for name, value in self.values.items()}
        self._texts = {
            (name, form.label): form.text
            for name, value in self.values.items()
            for form in forms_of(name, value)
        }

    @classmethod
    def of(cls, services: Services, workflow: Workflow, run: Run) -> "Secrets":
        return cls(workflow.secrets, services.environment, (run.state.site.place.root, services.home))

    def seal(self, text: str) -> str:
        return self.mask.replace(text, self._reference, escape)

    def _reference(self, found: Occurrence) -> str:
        form, size = found.form, found.end - found.start
        piece = f"{found.offset}:{found.offset + size}" if size < len(form.text) else ""
        return OPENER + " ".join(filter(None, (form.name, self.checks[form.name], form.label, piece))) + "}"

    def seal_number(self, number: float) -> Json:
        """A PIN that a command printed as JSON is still a secret."""
        form = self.mask.forms.get(text := repr(number))
        if form is None or len(text) < SHORTEST or text != self._texts[form.name, "trimmed"]:
            return number
        return f"{OPENER}{form.name} {self.checks[form.name]} {_NUMBER}}}"

    def unseal(self, sealed: str, lost: set[str]) -> Json:
        """The true text, or number. A secret that is unset or has changed is masked, and added to `lost`."""
        if OPENER not in sealed:
            return sealed

        def text_of(match: re.Match[str]) -> str:
            name, label = match["name"], match["label"] or ""
            if name not in self.names:
                return match[0] if name else OPENER
            text = self._texts.get((name, "trimmed" if label == _NUMBER else label))
            if text is None or match["check"] != self.checks[name]:
                lost.add(name)
                return MASK
            return text[int(match["start"]) : int(match["end"])] if match["start"] else text

        text, whole = REFERENCE.sub(text_of, sealed), REFERENCE.fullmatch(sealed)
        if whole and whole["label"] == _NUMBER and text not in (MASK, sealed):
            return int(text) if text.lstrip("-").isdecimal() else float(text)
        return text

    def unknown(self, used: Iterable[tuple[str, str]]) -> tuple[str, ...]:
        """Of these names and checks, the names whose value is unset here or is another."""
        return tuple(sorted({name for name, check in used if self.checks.get(name) != check}))

    def require_for(self, typed: Json, what: str) -> None:
        """Text that may hold a secret cannot be stored by a process that does not know the secret."""
        if self.missing and any(texts_in(typed)):
            names = ", ".join(self.missing)
            raise GraphXError(
                "secrets",
                f"{names} is not set here, so GraphX cannot keep it out of {what}",
                "set it and try again (from Codex, run `graphx setup --env NAME` and restart Codex)",
            )

    @contextmanager
    def masking_errors(self) -> Generator[None]:
        """A refusal may quote what it refuses."""
        try:
            yield
        except GraphXError as error:
            error.cause, error.fix, error.message = map(self.mask, (error.cause, error.fix, error.message))
            error.args = (error.message,)
            raise


def texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in(list(cast("JsonObject", value).values()))
    elif isinstance(value, list | tuple):
        for item in cast("list[Json]", value):
            yield from texts_in(item)


def _check(name: str, value: str) -> str:
    """Enough to notice another value, and too little to give a strong one away."""
    return hashlib.sha256(os.fsencode(f"{name}={value}")).hexdigest()[:6]
