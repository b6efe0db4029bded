from dataclasses import dataclass, field
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

import graphx
from graphx import Reduce


class Best(BaseModel):
    name: str
    score: int


def better(old: Best | None, new: Best) -> Best:
    return new if old is None or new.score > old.score else old


class State(BaseModel):
    count: Annotated[int, Reduce("add")] = 0
    log: Annotated[list[str], Reduce("append")] = []
    best: Annotated[Best | None, Reduce(better)] = None
    highest: Annotated[int, Reduce(max)] = 0
    note: str | None = "unset"


async def play(state: State, context: graphx.Context):
    score = [5, 9, 2][state.count]
    return {"count": 1, "log": [context.path], "best": Best(name=f"try {state.count}", score=score)}


def again(state: State) -> Literal["play", "finish"]:
    return "play" if state.count < 3 else "finish"


def finish(state: State):
    return {"note": None, "highest": state.best.score}


def run_machine(add_nodes, state=State, max_steps=10):
    flow = graphx.Builder("machine")
    add_nodes(flow.machine("game", state, max_steps=max_steps))
    flow.terminal("done", "success", output="{{ game.state }}", needs="game")
    return graphx.run(flow.build())


def test_steps_patch_only_what_they_return_through_reducers_and_routers_see_the_result():
    def nodes(game):
        game.step("play", play, next=again)
        game.step("finish", finish, next="idle")
        game.step("idle", lambda state: None, next="end")

    assert State.model_validate(run_machine(nodes).output) == State(
        count=3,
        log=["game[1]/play", "game[2]/play", "game[3]/play"],
        best=Best(name="try 1", score=9),
        highest=9,
        note=None,
    )


def test_lambdas_get_the_states_model_or_else_a_dict():
    @dataclass
    class Tally:
        seen: Annotated[list[int], Reduce(lambda old, new: [new, *old])] = field(default_factory=list)

    def typed(game):
        until = graphx.Router(lambda s: "end" if len(s.seen) == 3 else "add", to=["add", "end"])
        game.step("add", lambda s, /, by: {"seen": len(s.seen) * by}, with_={"by": 10}, next=until)

    def plain(game):
        routes = [{"when": "state.n < 3", "to": "add"}, {"to": "end"}]
        game.step("add", lambda s: {"n": s["n"] + 1}, next=routes)

    assert run_machine(typed, Tally).output == {"seen": [20, 10, 0]}
    assert run_machine(plain, {"n": {"type": "integer", "default": 0}}).output == {"n": 3}


@pytest.mark.parametrize(
    ("patch", "route", "code", "said"),
    [
        ({"cuont": 1}, "end", "invalid_output", "`cuont` is not a field; did you mean `count`"),
        ({"note": 5}, "end", "invalid_state", "note"),
        ({"count": "one"}, "end", "invalid_state", "count"),
        ({"best": {"name": "no score"}}, "end", "exception", "new.score: Field required"),
        ({}, "elsewhere", "invalid_route", "elsewhere"),
        ({}, "only", "step_limit", "10 steps"),
    ],
)
def test_a_faulty_patch_or_route_fails_the_machine(patch, route, code, said):
    router = graphx.Router(lambda state: route, to=["only", "end"])
    report = run_machine(lambda game: game.step("only", lambda state: patch, side_effect="none", next=router))
    assert (report.outcome, report.error.code) == (None, code) and said in report.error.message


async def slow_router(state) -> Literal["end"]:
    return "end"


def whole(state: State) -> State:
    return state


@pytest.mark.parametrize(
    ("step", "next", "said"),
    [
        (finish, lambda state: "end", "does not declare its destinations"),
        (finish, slow_router, "cannot be async"),
        (finish, again, 'no node "play"'),
        (lambda: None, "end", "cannot take the state"),
        (whole, "end", "count would be reduced with itself"),
    ],
)
def test_a_faulty_machine_is_refused_when_it_is_built(step, next, said):
    with pytest.raises(graphx.InvalidWorkflow, match=said) as caught:
        run_machine(lambda game: game.step("finish", step, next=next))
    assert "nodes.game.nodes.finish" in caught.value.problems[0].message
