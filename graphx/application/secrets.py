"""A workflow's `secrets` as this process has them.

The engine works on true text. What is stored is sealed: it has a reference in each secret's place. What is
shown has the mask. docs/secrets.md tells the whole story.
"""

import hashlib
import os
import re
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager

from graphx.application import secret_history
from graphx.application.secret_history import History
from graphx.application.services import Services
from graphx.core.engine.records import Run
from graphx.core.ir import Workflow
from graphx.protocol.errors import GraphXError
from graphx.protocol.fingerprints import RecognisingMask, fingerprints_of
from graphx.protocol.masks import MASK, SHORTEST, Mask, Occurrence, forms_of
from graphx.protocol.references import OPENER, REFERENCE, escape
from graphx.protocol.values import Json, texts_in

_NUMBER = "number"


class Secrets:
    def __init__(
        self,
        names: Iterable[str],
        environment: Mapping[str, str],
        public: Iterable[str] = (),
        history: History | None = None,
    ) -> None:
        self.names = tuple(names)
        self.values = {name: value for name in self.names if (value := environment.get(name))}
        self.missing = tuple(name for name in self.names if name not in self.values)
        self.checks = {name: _check(name, value) for name, value in self.values.items()}
        forms = [form for name, value in self.values.items() for form in forms_of(name, value)]
        self._texts = {(form.name, form.label): form.text for form in forms}
        self.earlier = {
            each
            for each in (history.fingerprints if history else ())
            if self.checks.get(each.name) not in (None, each.check)
        }
        if history and self.earlier:
            self.mask: Mask = RecognisingMask(forms, public, self.earlier, history.salt)
        else:
            self.mask = Mask(forms, public if forms else ())

    @classmethod
    def of(cls, services: Services, workflow: Workflow, run: Run) -> Secrets:
        history = secret_history.read(services, run.id) if workflow.secrets else None
        public = (run.state.site.place.origin, services.home)
        return cls(workflow.secrets, services.environment, public, history)

    def is_like(self, other: Secrets) -> bool:
        return (self.names, self.values, self.earlier) == (other.names, other.values, other.earlier)

    def added_to(self, history: History, in_data: Iterable[tuple[str, str]]) -> History:
        new = (
            each
            for name, check in self.checks.items() - history.used
            for each in fingerprints_of(name, check, self.values[name], history.salt)
        )
        used = history.used.union(self.checks.items())
        return History(history.salt, used, history.fingerprints.union(new), history.in_data.union(in_data))

    def seal(self, text: str) -> str:
        return self.mask.replace(text, self._reference, escape)

    def _reference(self, found: Occurrence) -> str:
        form, size = found.form, found.end - found.start
        piece = f"{found.offset}:{found.offset + size}" if size < len(form.text) else ""
        check = form.check or self.checks[form.name]
        return OPENER + " ".join(filter(None, (form.name, check, form.label, piece))) + "}"

    def _text(self, name: str, check: str, label: str) -> str | None:
        """Of an earlier value, only what this process has come across."""
        if check == self.checks.get(name):
            return self._texts.get((name, label))
        forms = self.mask.forms.values() if self.earlier else ()
        return next(
            (each.text for each in forms if (each.name, each.check, each.label) == (name, check, label)), None
        )

    def seal_number(self, number: float) -> Json:
        """A PIN that a command printed as JSON is still a secret."""
        text = repr(number)
        if self.earlier:
            self.mask.find(text)
        if (form := self.mask.forms.get(text)) is None or len(text) < SHORTEST:
            return number
        check = form.check or self.checks[form.name]
        is_whole = text == self._text(form.name, check, "trimmed")
        return f"{OPENER}{form.name} {check} {_NUMBER}}}" if is_whole else number

    def unseal(self, sealed: str, lost: set[str]) -> Json:
        """The true text, or number. A secret that is unset or has changed is masked, and added to `lost`."""
        if OPENER not in sealed:
            return sealed

        def text_of(match: re.Match[str]) -> str:
            name, label = match["name"], match["label"] or ""
            if name not in self.names:
                return match[0] if name else OPENER
            text = self._text(name, match["check"], "trimmed" if label == _NUMBER else label)
            if text is None:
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

    def refuse_earlier_in(self, typed: Json) -> None:
        """No later process could read it back."""
        found = (each.form for text in texts_in(typed) for each in self.mask.find(text))
        if names := ", ".join(sorted({form.name for form in found if form.check})):
            raise GraphXError("secrets", f"this text holds an earlier value of {names}", "leave that out")

    @contextmanager
    def masking_errors(self) -> Generator[None]:
        """A refusal may quote what it refuses."""
        try:
            yield
        except GraphXError as error:
            error.cause, error.fix, error.message = map(self.mask, (error.cause, error.fix, error.message))
            error.args = (error.message,)
            raise


def _check(name: str, value: str) -> str:
    """Enough to notice another value, and too little to give a strong one away."""
    return hashlib.sha256(os.fsencode(f"{name}={value}")).hexdigest()[:6]
