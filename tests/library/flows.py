"""Small workflows that many tests need."""

import graphx


def one_function(call, **keys):
    flow = graphx.Builder("one")
    flow.function("only", call, **{"side_effect": "none"} | keys)
    flow.terminal("done", "success", needs="only")
    return flow.build()


def asking(call=lambda: None):
    """An approval, and then a function that only this program has."""
    flow = graphx.Builder("asking")
    flow.approval("ask", output={"size": {"type": "integer", "default": 1}})
    flow.function("then", call, needs="ask", side_effect="none")
    flow.terminal("done", "success", needs="then", output={"size": "{{ ask.size }}", "note": "{{ ask.note }}"})
    flow.terminal("refused", "failure", when="not ask.passed")
    return flow.build()


def is_whole(events):
    """Every stored event once and in order, and the only final one last."""
    numbers = [event.seq for event in events if event.kind != "activity"]
    finals = [event for event in events if event.final]
    return numbers == list(range(1, len(numbers) + 1)) and finals == events[-1:]
