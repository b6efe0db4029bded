"""What each tool does. These functions block, and run on worker threads."""

import os

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from graphx.adapters.files.catalogue import Entry, read_catalogue
from graphx.adapters.files.project import read_project
from graphx.adapters.files.workflows import Loaded, load_text, load_workflow
from graphx.application.client import Client
from graphx.application.describing import Description, describe
from graphx.interfaces.arguments import branch_request, is_workflow_text, resumption
from graphx.interfaces.mcp import catalogue, pages
from graphx.interfaces.mcp.progress import progress, progress_after
from graphx.interfaces.mcp.sizes import clip, fill, leading, size
from graphx.interfaces.showing import words
from graphx.protocol import decisions
from graphx.protocol.errors import GraphXError, InvalidWorkflow, Problem
from graphx.protocol.limits import MCP_PAGE_BYTES, MCP_WAIT_SECONDS
from graphx.protocol.requests import Start
from graphx.protocol.values import JsonObject

_RECENT_RUNS = 10
_LONG_TEXT = 4000


def perform(client: Client, arguments: catalogue.Arguments) -> JsonObject:
    match arguments:
        case catalogue.List():
            return _list(client, _directory(arguments.workspace))
        case catalogue.Validate():
            return _validate(arguments.workflow, _directory(arguments.workspace))
        case catalogue.Start():
            return _start(client, arguments)
        case catalogue.Next():
            return _next(client, arguments)
        case catalogue.Bind():
            return _bind(client, arguments)
        case catalogue.Submit():
            return _submit(client, arguments)
        case catalogue.Status():
            return pages.status(client, arguments)
        case catalogue.Answer(run, path, approve, note, fields, tree):
            if approve is UNSET:
                raise GraphXError("invalid_arguments", "this client has no forms", "ask, and pass `approve`")
            return _decide(client, run, decisions.Answer(path, approve, note, fields, _given(tree)))
        case catalogue.Tell(run, path, text, question):
            if text is UNSET:
                fix = "ask the person, never answer for them, and pass their words as `text`"
                raise GraphXError("invalid_arguments", "this client has no forms", fix)
            return _decide(client, run, decisions.Tell(path, text, _given(question)))
        case catalogue.Pause(run):
            return _decide(client, run, decisions.Pause())
        case catalogue.Resolve(run, path, action, output, attempt):
            return _decide(client, run, decisions.Resolve(path, action, _given(output), _given(attempt)))
        case catalogue.Resume(run, tokens, time, usd):
            return _decide(client, run, resumption(_given(tokens), _given(time), _given(usd)))
        case _:
            assert isinstance(arguments, catalogue.Cancel)
            return _decide(client, arguments.run, decisions.Cancel())


def _decide(client: Client, run: str, decision: decisions.PersonsDecision) -> JsonObject:
    return progress_after(client, client.carry_out(run, decision))


def _given[T](value: T | UnsetType) -> T | None:
    return None if isinstance(value, UnsetType) else value


def _directory(workspace: str) -> str:
    directory = os.path.abspath(os.path.expanduser(workspace))
    if not os.path.isdir(directory):
        raise GraphXError("invalid_workspace", f"{directory} is not a directory", "give the project's folder")
    return directory


def _load(workflow: str, directory: str) -> Loaded:
    if is_workflow_text(workflow):
        return load_text(workflow, directory)
    return load_workflow(workflow.strip(), directory)


def _list(client: Client, directory: str) -> JsonObject:
    workspace = client.workspace_of(directory)
    runs = [
        {"run": each.run, "workflow": clip(each.workflow, 100), "status": each.status, "at": each.created_at}
        for each in client.recent_runs(workspace, _RECENT_RUNS)
    ]
    result: JsonObject = {"workspace": workspace, "runs": runs}
    listed = read_catalogue(directory)
    for key, kinds in (("templates", ("template",)), ("workflows", ("project", "user"))):
        entries = [_entry(each) for each in listed if each.kind in kinds]
        room = MCP_PAGE_BYTES - size(result) - 300
        fill(result, key, entries if size(entries) <= room else [{"name": e["name"]} for e in entries], room)
    return result | {"next": "graphx_validate shows a workflow's inputs and steps; graphx_start runs it."}


def _entry(entry: Entry) -> JsonObject:
    about = {"problem": clip(str(entry.problems[0]), 300)} if entry.problems else _about(entry)
    return about | {"name": entry.name} | ({"kind": entry.kind} if entry.kind == "user" else {})


def _about(workflow: Entry | Description) -> JsonObject:
    inputs = workflow.inputs
    if size(inputs) > MCP_PAGE_BYTES // 4:
        inputs = clip(msgspec.json.encode(inputs).decode(), MCP_PAGE_BYTES // 4)
    about = {"name": clip(workflow.name, 100), "description": clip(workflow.description, 500), "inputs": inputs}
    return about | ({"secrets": leading(workflow.secrets, 1000)} if workflow.secrets else {})


def _validate(reference: str, directory: str) -> JsonObject:
    try:
        workflow = describe(_load(reference, directory).workflow, read_project(directory))
    except InvalidWorkflow as error:
        result: JsonObject = {"valid": False, "next": "Mend each problem, and validate again."}
        fill(result, "problems", [_brief(each) for each in error.problems], MCP_PAGE_BYTES - 200)
        return result
    result = {"valid": True, "problems": [], **_about(workflow)}
    result["next"] = "Tell the person what it executes, then call graphx_start."
    actions = [replace(each, runs=clip(each.runs, _LONG_TEXT)) for each in workflow.executes]
    fill(result, "executes", actions, MCP_PAGE_BYTES - size(result) - 100)
    return result


def _brief(problem: Problem) -> Problem:
    return replace(
        problem, **{key: clip(getattr(problem, key), _LONG_TEXT) for key in ("file", "message", "fix")}
    )


def _start(client: Client, arguments: catalogue.Start) -> JsonObject:
    directory = _directory(arguments.workspace)
    loaded = _load(arguments.workflow, directory)
    given = (arguments.branch or None, arguments.base or None, arguments.title or None)
    request_id, branch = arguments.request_id or None, branch_request(*given, arguments.pr)
    start = Start(arguments.inputs, directory, arguments.dispatch, request_id=request_id, branch=branch)
    run = client.start(loaded, start)
    client.detach(run)
    result: JsonObject = {"run": run, "next": "Call graphx_next."}
    details = client.find(run)
    if branch and details.branch:
        result["branch"] = details.branch.name
    if news := ", and that ".join(clip(each, 600) for each in words.at_the_start(details)):
        result["next"] = f"Tell the person that {news}. Then call graphx_next."
    return result


def _next(client: Client, arguments: catalogue.Next) -> JsonObject:
    seconds = min(arguments.wait_seconds or 0, MCP_WAIT_SECONDS)
    work = client.await_work(arguments.run, seconds, arguments.ended)
    return progress(client, work.run, work)


def _claimant(client: Client, thread_id: str) -> Client:
    """What the MCP client says about its caller outranks what the model says."""
    return client.on_behalf_of(replace(client.caller, thread_id=client.caller.thread_id or thread_id))


def _bind(client: Client, arguments: catalogue.Bind) -> JsonObject:
    attempt, contract = _claimant(client, arguments.thread_id).bind(arguments.ticket)
    rule = "Change no files." if contract.side_effect == "none" else "Leave no process running."
    output = "your answer as text" if contract.output_schema is None else "an object that fits outputSchema"
    advice = (
        f"Do the prompt yourself, in `directory`. {rule} Then call graphx_submit with {output} as `output`."
    )
    return {"attempt": attempt, "contract": contract, "next": advice}


def _submit(client: Client, arguments: catalogue.Submit) -> JsonObject:
    _claimant(client, arguments.thread_id).submit(
        arguments.ticket, _given(arguments.output), _given(arguments.error)
    )
    return {"accepted": True, "next": "Change nothing more, and end your turn."}
