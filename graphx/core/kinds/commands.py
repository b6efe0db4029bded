"""`command` and `verifier`: a shell script or a program. A verifier's exit code is a verdict."""

from typing import TYPE_CHECKING

from graphx.core.engine.params import (
    environment,
    is_list,
    listed,
    optional_text,
    params_of,
    texts,
    timeout_of,
    whole_number,
)
from graphx.core.engine.records import Attempt, Instance, NodeState
from graphx.core.expressions.evaluate import as_text
from graphx.core.ir import Field, Node
from graphx.core.kinds.base import (
    BOOLEAN,
    INTEGER,
    STRING,
    ExecutingKind,
    Finished,
    Output,
    Result,
    case_field,
    text_from_value,
    value_from_text,
)
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Ending, Exited, Stopped
from graphx.protocol.masks import last
from graphx.protocol.tasks import CommandTask, Task
from graphx.protocol.values import Failure, JsonObject, Record

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine

# What a shell answers when it cannot run the program.
_SHELL_CANNOT_START = (126, 127)
_STDOUT = Output("stdout", STRING, "")
_TIMED_OUT, _LOG = Output("timedOut", BOOLEAN, False), Output("log", STRING, "", "prose")


class _Process(ExecutingKind):
    runs_command = outlives_host = True

    def describe(self, task: Task) -> str | None:
        assert isinstance(task, CommandTask)
        return task.command_line


class CommandKind(_Process):
    outputs = (_STDOUT,)
    side_effect = "workspaceMutation"
    is_program = True
    watched_output = _STDOUT.name

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        return command_task(params_of(instance), wants_stdout=True)

    def result(self, instance: Instance, attempt: Attempt, ending: Finished, log_path: str) -> Result:
        if not isinstance(ending, Exited):
            return super().result(instance, attempt, ending, log_path)
        if ending.code:
            return Result(failure=_exit_failure(ending.code, ending.log))
        if isinstance(ending.stdout, str):
            return Result(value_from_text(instance.node, ending.stdout, _STDOUT))
        return Result(self.blank_value()) if instance.node.unread else Result(failure=ending.stdout)

    def case_ending(self, instance: Instance, result: JsonObject) -> Ending:
        return Exited(0, text_from_value(instance.node, result, _STDOUT))


class Check(Record, frozen=True):
    """A verifier as it first ran, so that it can be asked again on another revision."""

    task: CommandTask
    pass_codes: tuple[int, ...]
    timeout: float


class VerifierState(NodeState):
    check: Check | None = None
    # With `old_output`: the path of the node that had it run, and the root of the workspace.
    ran_for: str | None = None
    ran_in: str | None = None


class VerifierKind(_Process):
    state = VerifierState
    outputs = (
        Output("exitCode", INTEGER, -1),
        _TIMED_OUT,
        _LOG,
        Output("logPath", STRING, "", "own"),
        Output("revision", STRING, "", "own"),
    )
    is_check = True

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        return check_of(instance).task

    def timeout(self, instance: Instance, attempt: Attempt) -> float | None:
        return check_of(instance).timeout

    def result(self, instance: Instance, attempt: Attempt, ending: Finished, log_path: str) -> Result:
        assert isinstance(ending, Exited | Stopped) and attempt.before
        code = ending.code if isinstance(ending, Exited) else -1
        passed = code in check_of(instance).pass_codes
        if code in _SHELL_CANNOT_START and not passed:
            return Result(failure=_exit_failure(code, ending.log))
        value = {"exitCode": code, "timedOut": isinstance(ending, Stopped), "log": ending.log}
        return Result(value | {"logPath": log_path, "revision": attempt.before.tree}, passed)

    def blank_value(self) -> JsonObject:
        return super().blank_value() | {"log": "A person accepted this without a verdict."}

    def case_fields(self, node: Node, given: JsonObject) -> tuple[Field, ...]:
        if "error" in given:
            return super().case_fields(node, given)
        # Without an exit code, the case gets one that fits `passed`.
        exit_code = Field("exitCode", {"type": ["integer", "null"], "default": None})
        return (Field("passed", BOOLEAN), case_field(_LOG), exit_code, case_field(_TIMED_OUT))

    def case_ending(self, instance: Instance, result: JsonObject) -> Ending:
        passing, code = check_of(instance).pass_codes, result["exitCode"]
        if code is None:
            code = next(each for each in range(1000) if (each in passing) == result["passed"])
        if result["passed"] != (code in passing and not result["timedOut"]):
            raise GraphXError("invalid_case", f"{instance.path}: `passed` contradicts `exitCode` or `timedOut`")
        return Stopped(result["log"]) if result["timedOut"] else Exited(code, "", result["log"])


def check_of(verifier: Instance) -> Check:
    state = VerifierState.of(verifier)
    if state.check is None:
        params = params_of(verifier)
        codes = tuple(whole_number(code, "passExitCodes", 0) for code in listed(params.get("passExitCodes", 0)))
        state.check = Check(command_task(params, wants_stdout=False), codes, timeout_of(verifier))
    return state.check


def command_task(params: JsonObject, *, wants_stdout: bool) -> CommandTask:
    run = texts(params["run"]) if is_list(params["run"]) else as_text(params["run"])
    if not run:
        raise GraphXError("cannot_start", "`run` is empty", "name a program")
    stdin, cwd = optional_text(params, "stdin"), optional_text(params, "cwd")
    return CommandTask(run, environment(params), stdin, cwd, wants_stdout)


def _exit_failure(code: int, log: str) -> Failure:
    last_lines = last("\n".join(log.strip().splitlines()[-5:]), 500)
    said = f": {last_lines}" if last_lines else ""
    if code in _SHELL_CANNOT_START:
        return Failure("cannot_start", f"a program is missing or cannot be run (exit code {code}){said}")
    return Failure("exit_code", f"exit code {code}{said}")
