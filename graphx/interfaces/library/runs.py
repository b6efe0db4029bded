"""Starting, following and deciding on runs from a program. docs/library.md explains each call."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args
lazy import logging

from graphx.adapters.host.functions.results import plain
from graphx.adapters.host.functions.variables import callers_variables
from graphx.application.client import Client
from graphx.core.ir import is_same
from graphx.interfaces.arguments import branch_request, resumption
from graphx.interfaces.library.handles import OnEvent, RunHandle, Target
from graphx.interfaces.library.workflows import StrPath, Workflow, load
from graphx.protocol.decisions import Answer, Cancel, Pause, PersonsDecision, Resolve, Resume, Tell
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import Report, RunDetails
from graphx.protocol.requests import Start
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.undo import Undone
from graphx.protocol.values import JsonObject, Resolution
from graphx.protocol.workspace import describe_paths
from graphx.wiring import Embedding, open_client

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from anyio.from_thread import BlockingPortal
    from pydantic import BaseModel

    from graphx.adapters.host.llm.executor import Models

type Values = Mapping[str, Any] | BaseModel | DataclassInstance

_RESOLUTIONS = get_args(Resolution.__value__)


class Options(TypedDict, total=False):
    home: StrPath | None
    """In place of GRAPHX_HOME."""
    models: Models | None
    """pydantic-ai models for `llm` nodes, by the name in their `model`."""
    on_event: OnEvent | None
    """Called with each event, in order, on the caller's thread or loop."""


class StartOptions(Options, total=False):
    branch: str | None
    """Work in a worktree, and put a success on this new branch."""
    base: str | None
    """Where the branch starts, in place of HEAD."""
    pr: bool
    """Work on a branch, then push it and open a pull request."""
    title: str | None
    """For the commit and the pull request."""
    request_id: str | None
    """A repeat with this key follows the first run, and starts none."""


class ResumeOptions(Options, total=False):
    tokens: int | None
    """A new total for the run's budget, as are `time` and `usd`."""
    time: float | str | None
    usd: float | None
    after: int | None
    """The `seq` of the last event that the caller has seen."""


def run(
    workflow: Workflow | StrPath,
    inputs: Values | None = None,
    *,
    directory: StrPath = ".",
    **options: Unpack[StartOptions],
) -> Report:
    """Run a workflow in `directory` until it ends or needs a person. Ctrl-C cancels the run."""
    return _starting(workflow, inputs, directory, **options).block()


async def arun(
    workflow: Workflow | StrPath,
    inputs: Values | None = None,
    *,
    directory: StrPath = ".",
    **options: Unpack[StartOptions],
) -> Report:
    """`run` for asyncio and trio. Cancelling its task cancels the run, waits for that, and then raises."""
    return await _starting(workflow, inputs, directory, **options).wait()


def resume(run: str | Report, workflow: Workflow | None = None, **options: Unpack[ResumeOptions]) -> Report:
    """Go on with a run, or watch its live host, until it ends or needs a person.

    A run that was built from callables needs its `workflow`.
    """
    return _resuming(run, workflow, **options).block()


async def aresume(
    run: str | Report, workflow: Workflow | None = None, **options: Unpack[ResumeOptions]
) -> Report:
    """`resume` for asyncio and trio."""
    return await _resuming(run, workflow, **options).wait()


def approve(
    run: str | Report,
    path: str,
    *,
    note: str = "",
    fields: Values | None = None,
    tree: str | None = None,
    workflow: Workflow | None = None,
    wait: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Answer an approval with yes. Then go on as `resume` does, unless `wait` is false.

    With the `tree` of the attention that was shown, the answer is refused for any other files.
    """
    return _deciding(run, workflow, _answer(path, True, note, fields, tree), options, wait=wait).block()


def reject(
    run: str | Report,
    path: str,
    *,
    note: str = "",
    fields: Values | None = None,
    tree: str | None = None,
    workflow: Workflow | None = None,
    wait: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Answer an approval with no. Then go on as `resume` does, unless `wait` is false."""
    return _deciding(run, workflow, _answer(path, False, note, fields, tree), options, wait=wait).block()


def tell(
    run: str | Report,
    path: str,
    text: str,
    *,
    question: int | None = None,
    workflow: Workflow | None = None,
    wait: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Answer an agent's question, or give it guidance. Then go on as `resume` does, unless `wait` is false.

    With the `question_number` of the attention that was shown, the text answers no other, and is no guidance.
    """
    return _deciding(run, workflow, _words(path, text, question), options, wait=wait).block()


def resolve(
    run: str | Report,
    path: str,
    action: Resolution,
    *,
    output: Values | None = None,
    attempt: str | None = None,
    workflow: Workflow | None = None,
    wait: bool = True,
    **options: Unpack[Options],
) -> Report:
    """Decide on an ambiguous or blocked node. Then go on as `resume` does, unless `wait` is false.

    With the `attempt` of the attention that was shown, the decision is refused for any other.
    """
    if action not in _RESOLUTIONS:
        raise GraphXError("invalid_input", f"{action!r} is no action", f"use one of {', '.join(_RESOLUTIONS)}")
    decision = Resolve(
        path, action, None if output is None else _object(output, "output"), _name(attempt, "attempt")
    )
    return _deciding(run, workflow, decision, options, wait=wait).block()


def pause(run: str | Report, *, home: StrPath | None = None) -> Report:
    """Start nothing new until `resume`. It returns at once, and work in flight finishes."""
    return _deciding(run, None, Pause(), {"home": home}, wait=False).block()


def cancel(run: str | Report, *, home: StrPath | None = None, on_event: OnEvent | None = None) -> Report:
    """Cancel a run, whoever hosts it, and wait until its work has stopped."""
    return _deciding(run, None, Cancel(), {"home": home, "on_event": on_event}).block()


def status(run: str | Report, *, brief: bool = False, home: StrPath | None = None) -> Report:
    """The report of a run, by its id or a unique prefix. It changes nothing.

    A `brief` one leaves out the values of blocks, and most rounds, items and steps that have ended.
    """
    with closing(_opener(None, {"home": home})(None)) as client:
        return client.outline(id_of(run)).report if brief else client.report(id_of(run))


def undo(
    run: str | Report,
    path: str | None = None,
    *,
    redo: bool = False,
    dry_run: bool = False,
    home: StrPath | None = None,
) -> Undone:
    """Take back what an ended run, or its node at `path`, changed. With `redo`, take that undo back.

    A conflict changes nothing and raises `undo_conflict`. A dry run returns it in `conflicts`.
    """
    with closing(_opener(None, {"home": home})(None)) as client:
        undone = client.undo(id_of(run), _name(path, "path", "pass a node's path"), redo=redo, dry_run=dry_run)
    if undone.conflicts and not dry_run:
        cause = f"later changes conflict in {describe_paths(undone.conflicts)}, so nothing was changed"
        raise GraphXError(
            "undo_conflict", cause, "take those changes out, or undo the later nodes or runs first"
        )
    return undone


def _starting(
    given: Workflow | StrPath,
    inputs: Values | None,
    directory: StrPath,
    branch: str | None = None,
    base: str | None = None,
    pr: bool = False,
    title: str | None = None,
    request_id: str | None = None,
    **options: Unpack[Options],
) -> RunHandle:
    home = options.get("home")
    workflow = load(given, directory=directory, home=home) if isinstance(given, str | os.PathLike) else given
    opener, models = _opener(workflow, options), options.get("models")
    own_models = (() if callable(models) else tuple(models)) if models else None
    values, place = _object(inputs, "inputs"), os.path.abspath(directory)
    if not os.path.isdir(place):
        raise GraphXError("invalid_input", f"there is no directory {place}", "create it, or pass another")
    for name, text in {"branch": branch, "base": base, "title": title, "request_id": request_id}.items():
        _name(text, name, "pass text")
    request = branch_request(branch, base, title, bool(pr))
    start = Start(values, place, "host", workflow.embedded, own_models, request_id or None, request)

    def begin(client: Client) -> Target:
        started = client.start(workflow.loaded, start)
        return Target(started, is_repeat=not client.has_started(started))

    return RunHandle(opener, begin, options.get("on_event"))


def _resuming(
    run: str | Report,
    workflow: Workflow | None,
    tokens: int | None = None,
    time: float | str | None = None,
    after: int | None = None,
    usd: float | None = None,
    **options: Unpack[Options],
) -> RunHandle:
    return _deciding(run, workflow, resumption(tokens, time, usd), options, after=after)


def _deciding(
    reference: str | Report,
    workflow: Workflow | None,
    decision: PersonsDecision,
    options: Options,
    *,
    wait: bool = True,
    after: int | None = None,
) -> RunHandle:
    def begin(client: Client) -> Target:
        run = client.find(id_of(reference))
        # A caller that is told that the run has ended also gets its final event.
        seen = run.last_event - (run.status in RUN_ENDED)
        if workflow and not is_same(workflow.loaded.workflow, client.workflow(run.run)):
            differs = f"run {run.run} follows the workflow {run.digest}, but this one is {workflow.digest}"
            raise GraphXError("workflow_changed", differs, "pass the workflow as it was, or start a new run")
        obstacle = None if isinstance(decision, Cancel) else _why_not_hostable(run, workflow, options)
        if obstacle and isinstance(decision, Resume):
            raise obstacle
        if undecided := client.decide(run.run, decision).undecided:
            logging.getLogger("graphx").warning(undecided.explain(f'pass attempt="{undecided.attempt}"'))
        since = seen if after is None else max(0, after)
        return Target(run.run, since, follows=wait and not obstacle, is_guest=run.host_alive)

    return RunHandle(_opener(workflow, options), begin, options.get("on_event"))


def _why_not_hostable(run: RunDetails, workflow: Workflow | None, options: Options) -> GraphXError | None:
    """Why this call cannot host the run."""
    if run.can_detach or run.status in RUN_ENDED:
        return None
    if workflow is None:
        cause = f"run {run.run} uses Python objects that only the program that started it has"
        return GraphXError("missing_callable", cause, f'call graphx.resume("{run.run}", workflow) there')
    # A name that `models` lacks would go to a real provider.
    names, models = run.own_models, options.get("models") or {}
    if names is None or callable(models):
        return None
    if missing := [repr(name) for name in names if name not in models]:
        cause = f"run {run.run} was started with its own model for {', '.join(missing)}"
        return GraphXError("missing_model", cause, "pass models= again")
    if not names:
        cause = f"run {run.run} was started with a function that supplies its models"
        return GraphXError("missing_model", cause, "pass models= a function again")
    return None


def _opener(workflow: object, options: Options) -> Callable[[BlockingPortal | None], Client]:
    if unknown := options.keys() - Options.__optional_keys__:
        fix = 'a workflow\'s inputs go in one mapping, as in graphx.run(workflow, {"name": value})'
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}; {fix}")
    on_event: object = options.get("on_event")
    if not (on_event is None or callable(on_event)):
        raise TypeError(f"on_event is of type {type(on_event).__name__}; pass a function that takes an event")
    if not isinstance(workflow, Workflow | None):
        wrong = type(workflow).__name__
        raise TypeError(f"expected a workflow, not {wrong}; get one from graphx.load() or Builder.build()")
    home = options.get("home")
    callables: Mapping[str, Callable[..., Any]] = workflow.callables if workflow else {}
    variables = callers_variables()
    return lambda portal: open_client(
        os.fspath(home) if home else None, Embedding(callables, options.get("models"), portal, variables)
    )


def id_of(run: object) -> str:
    if not isinstance(run, str | Report):
        raise TypeError(f"expected a run's id or its report, not {type(run).__name__}")
    return run.run if isinstance(run, Report) else run


def _object(values: Values | None, name: str) -> JsonObject:
    try:
        copy = plain({} if values is None else values)
    except GraphXError as error:
        raise GraphXError("invalid_input", error.cause.replace("result", name, 1), error.fix) from None
    if type(copy) is not dict:
        raise GraphXError("invalid_input", f"{name} is of type {type(values).__name__}", "pass a mapping")
    return copy  # pyright: ignore[reportUnknownVariableType]


def _answer(path: str, yes: bool, note: object, fields: Values | None, tree: object) -> Answer:
    if not isinstance(note, str):
        raise GraphXError("invalid_input", f"note is of type {type(note).__name__}", "pass text")
    return Answer(path, yes, note, _object(fields, "fields"), _name(tree, "tree"))


def _words(path: str, text: object, question: object) -> Tell:
    if not isinstance(text, str):
        raise GraphXError("invalid_input", f"text is of type {type(text).__name__}", "pass text")
    if question is not None and type(question) is not int:
        fix = "pass the `question_number` of an entry of report.attention"
        raise GraphXError("invalid_input", f"question is of type {type(question).__name__}", fix)
    return Tell(path, text, question)


def _name(given: object, name: str, fix: str = "") -> str | None:
    if not isinstance(given, str | None):
        fix = fix or f"pass the `{name}` of an entry of report.attention"
        raise GraphXError("invalid_input", f"{name} is of type {type(given).__name__}", fix)
    return given
