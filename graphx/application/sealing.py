"""Which parts of a run's records may hold a secret, and their way into the store and back.

`_Rewrite` lists them once for both ways. All else, such as paths, ids, trees and codes, is GraphX's own and is
never touched. Sealing makes copies, because the engine goes on with the originals.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from graphx.application.secrets import Secrets
from graphx.core.engine.changes import Changes, Stored
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.records import Attempt, Earlier, Instance, NodeState, Run
from graphx.core.engine.site import Site
from graphx.core.ir import Workflow, node_at
from graphx.core.kinds import KINDS
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.commands import VerifierState
from graphx.core.kinds.deciding import ApprovalState
from graphx.core.kinds.worktree import WorktreeState
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence
from graphx.protocol.execution import Failed, Returned
from graphx.protocol.keys import Kind
from graphx.protocol.references import REFERENCE, escape
from graphx.protocol.talk import Question, Said
from graphx.protocol.values import Failure, Json, JsonObject

# The keys of values that GraphX makes. Like those that a workflow spells out, they tell nothing.
_OWN_KEYS = {
    *(
        "arguments",
        "code",
        "content",
        "error",
        "id",
        "index",
        "item",
        "items",
        "message",
        "name",
        "passed",
        "question",
        "role",
        "said",
        "state",
    ),
    *(output.name for kind in KINDS.values() for output in kind.outputs),
}
# Fields of stored states that list files, and fields whose records have such lists.
_NAMES_OF_FILES = {
    "build_scripts", "changed", "conflicts", "current", "doubtful", "empty", "files", "forbidden", "left_out",
    "found_half_done", "half_done", "large_files", "of_set_up", "old_output", "report_names", "unbuilt",
    "wrote",
}  # fmt: skip
_WITH_NAMES = ("staged", "destination")
_OWN_DETAILS = ("lease.", "workspace.", "run.created")


class _Rewrite:
    """`data` is for what later nodes work on, and `prose` for what is written for people."""

    def __init__(
        self,
        data: Callable[[str], Json],
        prose: Callable[[str], str],
        key: Callable[[str], str],
        number: Callable[[float], Json] = lambda number: number,
    ) -> None:
        self._data, self._prose, self._key, self._number = data, prose, key, number

    def json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._data(value)
        if isinstance(value, dict):
            return {self._key(key): self.json(item) for key, item in cast("JsonObject", value).items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in cast("list[Json]", value)]
        return self._number(value) if type(value) in (int, float) else value

    def value(self, kind: Kind, value: JsonObject | None) -> JsonObject | None:
        holds = {each.name: each.holds for each in KINDS[kind].outputs}

        def field(key: str, item: Json) -> Json:
            if holds.get(key) == "own":
                return item
            return self._prose(item) if holds.get(key) == "prose" else self.json(item)

        return value and {self._key(key): field(key, item) for key, item in value.items()}

    def text(self, text: str | None) -> str | None:
        return text and self._prose(text)

    def told[T: Failure | AttentionRequest](self, record: T | None) -> T | None:
        return record and replace(record, message=self._prose(record.message))

    def run(self, run: Run) -> Run:
        run = copy(run)
        run.output, run.error, run.attention = (
            self.json(run.output),
            self.told(run.error),
            self.told(run.attention),
        )
        state = self._names(run.state)
        models = {key: tuple(map(self._prose, getattr(state, key))) for key in ("unpriced", "uncounted")}
        run.state = replace(state, cleanup=self.told(state.cleanup), site=self._site(state.site), **models)
        return run

    def _site(self, site: Site) -> Site:
        return replace(self._names(site), writers={self._prose(key): it for key, it in site.writers.items()})

    def _names[T: Struct](self, record: T) -> T:
        """A command may put a secret in a file's name."""
        changed: dict[str, object] = {}
        for field in record.__struct_fields__:
            if field in _NAMES_OF_FILES and (names := getattr(record, field)):
                changed[field] = tuple(map(self._prose, names))
            elif field in _WITH_NAMES and (part := getattr(record, field)):
                changed[field] = self._names(part)
            elif field == "parts":
                changed[field] = tuple(self._names(each) for each in getattr(record, field))
        return replace(record, **changed) if changed else record

    def instance(self, instance: Instance, value: JsonObject | None) -> Instance:
        each = copy(instance)
        each.value, each.state = value, self._state(each.kind, each.state)
        each.error, each.attention, each.reason = (
            self.told(each.error),
            self.told(each.attention),
            self.text(each.reason),
        )
        return each

    def _state(self, kind: Kind, state: NodeState) -> NodeState:
        if isinstance(state, VerifierState) and state.check:
            task = state.check.task
            run = self._data(task.run) if isinstance(task.run, str) else tuple(self.json(task.run))
            task = replace(task, run=run, env=self.json(task.env), stdin=self.json(task.stdin))
            state = replace(state, check=replace(state.check, task=replace(task, cwd=self.json(task.cwd))))
        elif isinstance(state, ApprovalState):
            state = replace(state, prompt=self._prose(state.prompt), answer=self.json(state.answer))
            state = replace(state, choices=self.json(state.choices))
        elif isinstance(state, AgentState):
            asked = state.question
            state = replace(
                state,
                question=asked and Question(self._prose(asked.text), tuple(map(self._prose, asked.choices))),
                said=self._said(state.said),
                said_before=self._said(state.said_before),
            )
        elif isinstance(state, WorktreeState) and state.site:
            state = replace(state, site=self._site(state.site))
        choice, latest, checkpoint, doubt = state.choice, state.latest, state.checkpoint, state.doubt
        return replace(
            self._names(state),
            checkpoint=checkpoint and replace(checkpoint, state=self.json(checkpoint.state)),
            choice=choice and replace(choice, output=self.value(kind, choice.output)),
            doubt=doubt and replace(doubt, finding=self._prose(doubt.finding)),
            patch=self.json(state.patch),
            latest=latest and replace(latest, value=self.value(kind, latest.value)),
        )

    def _said(self, said: tuple[Said, ...]) -> tuple[Said, ...]:
        return tuple(replace(it, text=self._prose(it.text), question=self.text(it.question)) for it in said)

    def attempt(self, attempt: Attempt) -> Attempt:
        each, submission = copy(attempt), attempt.state.submission
        if isinstance(submission, Returned):
            submission = Returned(self.json(submission.value))
        elif submission:
            submission = Failed(self.told(submission.failure) or submission.failure)
        follow_up, model = self.text(each.state.follow_up), self.text(each.state.model)
        state, left = self._names(each.state), self.text(each.state.left)
        each.state = replace(state, follow_up=follow_up, model=model, left=left, submission=submission)
        each.state.value = self.value(each.kind, state.value)
        each.input, each.error = self.text(each.input), self.told(each.error)
        return each

    def event(self, event: Event) -> Event:
        if event.detail and event.kind.startswith(_OWN_DETAILS):
            return replace(event, detail=escape(event.detail))
        return replace(event, detail=self.text(event.detail))

    def evidence(self, row: Evidence) -> Evidence:
        return replace(row, command=self.text(row.command), note=self.text(row.note))

    def earlier(self, kind: Kind, result: Earlier) -> Earlier:
        return replace(
            result,
            value=self.value(kind, result.value),
            error=self.told(result.error),
            state=self._state(kind, result.state),
            evidence=tuple(map(self.evidence, result.evidence)),
        )


def seal_json(secrets: Secrets, value: Json) -> Json:
    """For data outside the run's rows. Its keys are sealed too."""
    return _Rewrite(secrets.seal, secrets.seal, secrets.seal, secrets.seal_number).json(value)


def unseal_json(secrets: Secrets, value: Json, lost: set[str]) -> Json:
    return _opener(secrets, lost).json(value)


def _opener(secrets: Secrets, lost: set[str]) -> _Rewrite:
    def data(text: str) -> Json:
        return secrets.unseal(text, lost)

    return _Rewrite(data, lambda text: secrets.unseal(text, set()), data)


class Sealer:
    """For one run whose workflow has secrets."""

    def __init__(self, secrets: Secrets, workflow: Workflow) -> None:
        self._secrets, self._workflow = secrets, workflow
        self._seal = _Rewrite(secrets.seal, secrets.seal, self._seal_key, secrets.seal_number)
        # A result is final, so it is written back as it was read, whoever sealed it and however.
        self._final: dict[str, tuple[JsonObject | None, JsonObject | None]] = {}

    def json(self, value: Json) -> Json:
        return self._seal.json(value)

    def new_run(self, run: Run, earlier: dict[str, Earlier]) -> tuple[Run, dict[str, Earlier]]:
        sealed = self._seal.run(run)
        sealed.inputs = self.json(run.inputs)
        return sealed, {path: self._seal.earlier(self._kind(path), each) for path, each in earlier.items()}

    def changes(self, changes: Changes) -> Changes:
        seal = self._seal
        return replace(
            changes,
            run=changes.run and seal.run(changes.run),
            instances={
                path: seal.instance(each, self._value(each)) for path, each in changes.instances.items()
            },
            attempts={key: seal.attempt(each) for key, each in changes.attempts.items()},
            events=list(map(seal.event, changes.events)),
            evidence=list(map(seal.evidence, changes.evidence)),
        )

    def _value(self, instance: Instance) -> JsonObject | None:
        true, sealed = self._final.get(instance.path, (None, None))
        return sealed if instance.value is true else self._seal.value(instance.kind, instance.value)

    def _seal_key(self, key: str) -> str:
        return escape(key) if key in self._known_keys else self._secrets.seal(key)

    @cached_property
    def _known_keys(self) -> set[str]:
        return {*_OWN_KEYS, *_words(msgspec.to_builtins(self._workflow))}

    def _kind(self, path: str) -> Kind:
        return node_at(self._workflow, path).kind

    def open(self, stored: Stored, *, every_value: bool = False) -> tuple[Stored, dict[str, set[str]]]:
        """The run with its true text, and for each part whose data cannot be had, the secrets that it takes.

        A part is a node's path, or `inputs.NAME`. A secret that is lost from prose only leaves the mask there,
        as it does in the stdout of a command that nothing reads, unless `every_value` is wanted.
        """
        lost: dict[str, set[str]] = {}

        def part(name: str) -> _Rewrite:
            return _opener(self._secrets, lost.setdefault(name, set()))

        lenient = _opener(self._secrets, set())
        run = lenient.run(stored.run)
        run.inputs = {name: part(f"inputs.{name}").json(value) for name, value in run.inputs.items()}
        instances = [
            self._open(each, lenient if not every_value and self._is_only_a_log(each) else part(each.path))
            for each in stored.instances
        ]
        opened = replace(
            stored,
            run=run,
            instances=instances,
            attempts=[part(each.path).attempt(each) for each in stored.attempts],
            evidence=list(map(lenient.evidence, stored.evidence)),
            earlier={path: part(path).earlier(self._kind(path), each) for path, each in stored.earlier.items()},
        )
        return opened, {name: secrets for name, secrets in lost.items() if secrets}

    def open_ended(self, sealed: list[Instance], lost: set[str]) -> list[Instance]:
        """For the archive. The engine keeps any of them that it has already."""
        held = {each.path: self._final[each.path] for each in sealed if each.path in self._final}
        strict, lenient = _opener(self._secrets, lost), _opener(self._secrets, set())
        opened = [self._open(each, lenient if self._is_only_a_log(each) else strict) for each in sealed]
        self._final |= held
        return opened

    def _open(self, sealed: Instance, rewrite: _Rewrite) -> Instance:
        value = rewrite.value(sealed.kind, sealed.value)
        if sealed.ended:
            self._final[sealed.path] = value, sealed.value
        return rewrite.instance(sealed, value)

    def in_data(self, sealed: Iterable[Instance]) -> set[tuple[str, str]]:
        """The names and checks of the values without which these cannot be opened."""
        found: set[tuple[str, str]] = set()

        def note(text: str) -> str:
            found.update((each["name"], each["check"]) for each in REFERENCE.finditer(text) if each["name"])
            return text

        look = _Rewrite(note, str, note)
        for each in sealed:
            if not self._is_only_a_log(each):
                look.instance(each, look.value(each.kind, each.value))
        return found

    def _is_only_a_log(self, instance: Instance) -> bool:
        return instance.kind == "command" and node_at(self._workflow, instance.path).unread


def _words(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in cast("list[Json]", [*value.items()] if isinstance(value, dict) else value):
            yield from _words(item)
