"""What an ending means for a node: its value, or why it has none. Nothing here changes the state."""

from graphx.core.engine.jobs import check_of
from graphx.core.engine.messages import Ended
from graphx.core.engine.params import params_of, protected, timeout_of
from graphx.core.engine.records import Attempt, Instance
from graphx.core.fields import check_fields, read_answer
from graphx.core.ir import Field
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Ending, Exited, Failed, Returned, Stopped
from graphx.protocol.masks import last
from graphx.protocol.values import Failure, Json, JsonObject, Record
from graphx.protocol.workspace import Revision, describe_paths

# What a shell answers when it cannot run the program.
_SHELL_CANNOT_START = (126, 127)


class Result(Record, frozen=True):
    value: JsonObject | None = None
    passed: bool = True
    failure: Failure | None = None


def trespass(instance: Instance, attempt: Attempt, ended: Ended) -> Failure | None:
    """A change to the workspace that the node had no right to make, or that came while it was reading."""
    before, after, ending = attempt.before, ended.after, ended.ending
    if before is None or after is None or attempt.kind in ("worktree", "merge"):
        return None
    if attempt.side_effect != "none":
        return _forbidden_change(instance, before, ended)
    # With no path to name, the trees differ only in another verifier's reports.
    is_same = before.head == after.head and not ended.changed
    if is_same or (isinstance(ending, Answered) and ending.sandboxed):
        return None
    moved = f"HEAD (from {before.head} to {after.head})" if before.head != after.head else ""
    if has_undone(attempt, ended):
        undone = ended.traces.undone if ended.traces else ()
        deeds = [moved and f"moved {moved}", undone and f"undid the work in {describe_paths(undone)}"]
        what = " and ".join(each for each in deeds if isinstance(each, str) and each)
        message = f"it {what}, so its verdict is not about the work; check the files as they are"
        return Failure("undeclared_mutation", message)
    changes = " and ".join(filter(None, [describe_paths(ended.changed), moved]))
    fix = "stop what writes there, or have git ignore files that the node itself writes"
    return Failure(
        "undeclared_mutation", f"{changes} changed while {instance.path}, which only reads, ran; {fix}"
    )


def _forbidden_change(instance: Instance, before: Revision, ended: Ended) -> Failure | None:
    touched = protected(instance, (*ended.changed, *ended.wrote, *ended.deleted))
    deeds = [f"changed {describe_paths(touched)}"] if touched else []
    if ended.committed:
        deeds.append(f"committed or staged a change to {describe_paths(ended.committed)}")
    if not deeds:
        return None
    message = f"it {' and '.join(deeds)}, which `protect` forbids"
    if ended.committed:
        message += f"; take that out of git's index and history (HEAD was {before.head or 'absent'})"
    return Failure("protected_path", message)


def has_undone(attempt: Attempt, ended: Ended) -> bool:
    """Whether a verifier moved HEAD or took back uncommitted work."""
    if attempt.kind != "verifier" or attempt.before is None or ended.after is None:
        return False
    return attempt.before.head != ended.after.head or bool(ended.traces and ended.traces.undone)


def result_of(instance: Instance, attempt: Attempt, ending: Ending, log_path: str) -> Result:
    try:
        if isinstance(ending, Failed):
            return Result(failure=ending.failure)
        if instance.kind == "verifier":
            return _verdict(instance, attempt, ending, log_path)
        match ending:
            case Returned(value) if attempt.is_staging:
                failure = _merged(instance, value).failure
                return Result(
                    {"files": [], "conflicts": list(value["conflicts"])} if failure else value, True, failure
                )
            case Returned(value) if instance.kind == "merge":
                return _merged(instance, value)
            case Returned({"finishReason": "length"}) if instance.node.unread:
                fix = f"ask for less, or read `{instance.node.id}.finishReason` if part of the text will do"
                raise GraphXError("invalid_output", f"the model's answer was cut at its token limit; {fix}")
            case Returned(value):
                return Result(checked_value(instance, value))
            case Answered(text):
                return Result(_read(instance, text, "text"))
            case Exited(0, str(stdout)):
                return Result(_read(instance, stdout, "stdout"))
            case Exited(0, Failure()) if instance.node.unread:
                return Result({"stdout": ""})
            case Exited(0, Failure() as failure):
                return Result(failure=failure)
            case Exited(code, _, log):
                return Result(failure=_exit_failure(code, log))
            case _:
                message = f"it was stopped after {timeout_of(instance):g}s; raise `timeout` if it needs longer"
                return Result(failure=with_cleanup(instance.kind, Failure("timeout", message), ending))
    except GraphXError as error:
        return Result(failure=error.failure)


def with_cleanup(kind: str, failure: Failure, ending: Ending) -> Failure:
    """A stopped function's log names the resources that failed to close."""
    if kind == "function" and isinstance(ending, Stopped) and ending.log:
        return Failure(failure.code, f"{failure.message}; also, {ending.log}")
    return failure


def checked_value(instance: Instance, value: Json) -> JsonObject:
    fields = instance.node.output
    if fields is None and instance.kind != "function":
        return value or {}
    value = {} if value is None else value
    if returns_patch(instance):
        machine = instance.scope.block.node.body
        assert machine
        # Only the names. The values are checked once they have been reduced.
        check_fields([Field(each.name, {"default": None}) for each in machine.fields], value, "the patch")
        return value
    return check_fields(fields or (), value, "the output")


def returns_patch(instance: Instance) -> bool:
    """A machine's function that declares neither `output` nor `patch` returns some of the state's fields."""
    node = instance.node
    return bool(node.routes) and node.kind == "function" and node.output is None and not node.patch


def _read(instance: Instance, text: str, plain_field: str) -> JsonObject:
    if len(text) > limits.VALUE_BYTES:
        raise GraphXError("invalid_output", f"the answer is past the limit of {limits.VALUE_BYTES} bytes")
    fields = instance.node.output
    return {plain_field: text} if fields is None else read_answer(fields, text)


def _exit_failure(code: int, log: str) -> Failure:
    last_lines = last("\n".join(log.strip().splitlines()[-5:]), 500)
    said = f": {last_lines}" if last_lines else ""
    if code in _SHELL_CANNOT_START:
        return Failure("cannot_start", f"a program is missing or cannot be run (exit code {code}){said}")
    return Failure("exit_code", f"exit code {code}{said}")


def _verdict(verifier: Instance, attempt: Attempt, ending: Ending, log_path: str) -> Result:
    assert isinstance(ending, Exited | Stopped) and attempt.before
    code = ending.code if isinstance(ending, Exited) else -1
    passed = code in check_of(verifier).pass_codes
    if code in _SHELL_CANNOT_START and not passed:
        return Result(failure=_exit_failure(code, ending.log))
    timed_out = isinstance(ending, Stopped)
    return Result(verifier_value(code, timed_out, ending.log, log_path, attempt.before.tree), passed)


def verifier_value(code: int, timed_out: bool, log: str, log_path: str, tree: str) -> JsonObject:
    return {"exitCode": code, "timedOut": timed_out, "log": log, "logPath": log_path, "revision": tree}


def _merged(merge: Instance, value: JsonObject) -> Result:
    if not value["conflicts"] or params_of(merge).get("onConflict") == "markers":
        return Result(value)
    paths = describe_paths(value["conflicts"])
    message = (
        f"conflicts in {paths}; nothing was changed. Merge the worktree by hand, or set `onConflict: markers`"
    )
    return Result(value, failure=Failure("merge_conflict", message))
