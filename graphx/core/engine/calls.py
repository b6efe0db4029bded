"""A machine's routers and reducers are the user's code, so the host calls them, as it does any other work.

The rule that needs an answer is broken off. It starts over when the answer has come, and then finds it here.
"""

from collections.abc import Callable

import msgspec

from graphx.core.engine.messages import Call, Called
from graphx.core.engine.state import RunState
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Failure, Json

# Finds the function that a `call` reference names.
type Functions = Callable[[str], Callable[..., Json]]


class Unanswered(Exception):
    """The instance that is taking its step must wait for a call."""


def answer_to(state: RunState, reference: str, *arguments: Json) -> Json:
    hosting, path = state.hosting, state.advancing.path
    request = msgspec.json.encode((reference, arguments))
    called = hosting.answers.get(path, {}).get(request)
    if called is None:
        if path not in hosting.calling:
            hosting.calling.add(path)
            state.records.order(Call(path, request))
        raise Unanswered
    if called.fault:
        raise GraphXError(called.fault.code, called.fault.message)
    return called.value


def take_answer(state: RunState, called: Called) -> None:
    if called.path in state.hosting.calling:
        state.hosting.calling.remove(called.path)
        state.hosting.answers.setdefault(called.path, {})[called.request] = called
        instance = state.records.instances[called.path]
        # The files may have changed meanwhile.
        instance.seen = None
        state.schedule.agenda.append(instance)


def forget_answers(state: RunState, path: str) -> None:
    """An answer that is still to come is dropped too."""
    state.hosting.calling.discard(path)
    state.hosting.answers.pop(path, None)


def carry_out(call: Call, functions: Functions) -> Called:
    """For a host, or whatever stands in for one."""
    reference, arguments = msgspec.json.decode(call.request)
    try:
        function = functions(reference)
    except GraphXError as error:
        return Called(call.path, call.request, fault=error.failure)
    try:
        return Called(call.path, call.request, msgspec.json.decode(msgspec.json.encode(function(*arguments))))
    except (Exception, SystemExit) as error:
        fault = Failure("exception", f"{reference} raised {type(error).__name__}: {error}")
        return Called(call.path, call.request, fault=fault)
