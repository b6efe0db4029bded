"""A machine's routers and reducers are the user's code, so the host calls them, as it does any other work.

The rule that needs an answer is broken off. It starts over when the answer has come, and then finds it here.
So a rule must change nothing that it goes by until it has all its answers.
"""

from collections.abc import Callable

import msgspec

from graphx.core.engine.engine import Engine
from graphx.core.engine.messages import Call, Called
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Failure, Json

# Finds the function that a `call` reference names.
type Functions = Callable[[str], Callable[..., Json]]


class Unanswered(Exception):
    """The instance that is taking its step must wait for a call."""


def answer_to(engine: Engine, reference: str, *arguments: Json) -> Json:
    host, path = engine.host, engine.advancing.path
    request = msgspec.json.encode((reference, arguments))
    called = host.answers.get(path, {}).get(request)
    if called is None:
        if path not in host.calling:
            host.calling.add(path)
            engine.records.order(Call(path, request))
        raise Unanswered
    if called.fault:
        raise GraphXError(called.fault.code, called.fault.message)
    return called.value


def take_answer(engine: Engine, called: Called) -> None:
    if called.path in engine.host.calling:
        engine.host.calling.remove(called.path)
        engine.host.answers.setdefault(called.path, {})[called.request] = called
        instance = engine.records.instances[called.path]
        # The files may have changed meanwhile.
        instance.seen = None
        engine.schedule.agenda.append(instance)


def forget_answers(engine: Engine, path: str) -> None:
    """An answer that is still to come is dropped too."""
    engine.host.calling.discard(path)
    engine.host.answers.pop(path, None)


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
