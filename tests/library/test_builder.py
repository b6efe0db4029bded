import datetime
import enum
import functools
import inspect
import json
import runpy
import sys
import uuid
from datetime import timedelta
from typing import Annotated, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, Field

import graphx
from graphx.interfaces.library import keys
from graphx.protocol import workflow as shapes
from tests.library.flows import one_function
from tests.support.repository import write_files

STEPS = """\
from typing import Annotated, Literal
from pydantic import BaseModel
from graphx import Reduce

def longer(old, new):
    return max(old, new, key=len)

class State(BaseModel):
    n: Annotated[int, Reduce("add")] = 0
    word: Annotated[str, Reduce(longer)] = ""

class Size(BaseModel):
    size: int

def measure(text: str) -> Size:
    return Size(size=len(text))

def count(state: State):
    return {"n": 1, "word": ["a", "ccc", "bb"][state.n]}

def again(state: State) -> Literal["count", "end"]:
    return "count" if state.n < 3 else "end"
"""
MACHINE = """\
  counter:
    type: machine
    needs: [ask]
    start: count
    maxSteps: 5
    state:
      n: {type: integer, default: 0, reduce: add}
      word: {type: string, default: "", reduce: "twin_steps.py:longer"}
    nodes:
      count:
        type: function
        call: twin_steps.py:count
        with: {state: "{{ state }}"}
        next: {router: "twin_steps.py:again", to: [count, end]}
"""
EVERYTHING = f"""\
version: 1
name: twin
description: Every kind of node.
inputs: {{task: string, names: {{type: array, items: {{type: string}}}}}}
maxParallel: 2
agents: {{reader: {{sideEffect: none, retry: {{maxAttempts: 2, maxDelay: 5s}}}}}}
workspace: {{ignore: ["*.log"]}}
secrets: [TOKEN]
budget: {{tokens: 1000}}
nodes:
  size: {{type: function, call: "twin_steps.py:measure", with: {{text: "{{{{ inputs.task }}}}"}},
         output: {{size: integer}}}}
  short: {{type: gate, condition: size.size < 100}}
  ask: {{type: approval, prompt: "Go?", needs: [short]}}
  look: {{type: agent, agent: reader, promptFile: look.md, output: {{size: integer}}, onFailure: continue}}
  sum: {{type: llm, model: fast, prompt: Sum up, after: [look]}}
  side:
    type: worktree
    copy: [.env]
    nodes:
      fix:
        type: loop
        max: 3
        until: tests.passed
        nodes:
          edit: {{type: command, run: [touch, a], env: {{snake_case: kept}}}}
          tests: {{type: verifier, run: make test, settles: edit, passExitCodes: [0, 5]}}
  land: {{type: merge, from: side, onConflict: markers}}
  each: {{type: map, over: inputs.names, as: name, maxParallel: 2, nodes: {{
    inner: {{type: workflow, uses: inner.yaml, with: {{who: "{{{{ name }}}}"}}}}}}}}
{MACHINE}\
  done: {{type: terminal, outcome: success, needs: [land, each, counter], always: [sum]}}
"""
INNER = "{version: 1, name: inner, inputs: {who: string}, nodes: {done: {type: terminal, outcome: success}}}"


@pytest.fixture
def steps(product, monkeypatch):
    write_files(product.outside, {"twin_steps.py": STEPS, "look.md": "Look", "inner.yaml": INNER})
    monkeypatch.syspath_prepend(product.outside)
    yield __import__("twin_steps")
    del sys.modules["twin_steps"]


def test_every_kind_of_node_builds_to_the_digest_of_its_file(product, steps):
    flow = graphx.Builder(
        "twin",
        base=product.outside,
        description="Every kind of node.",
        inputs={"task": str, "names": list[str]},
        max_parallel=2,
        agents={"reader": {"side_effect": "none", "retry": {"max_attempts": 2, "max_delay": "5s"}}},
        workspace={"ignore": ["*.log"]},
        secrets=["TOKEN"],
        budget={"tokens": 1000},
    )
    flow.function("size", steps.measure, with_={"text": "{{ inputs.task }}"})
    flow.approval("ask", prompt="Go?", needs=flow.gate("short", "size.size < 100"))
    look = flow.agent("look", agent="reader", prompt_file="look.md", output=steps.Size, on_failure="continue")
    flow.llm("sum", "fast", prompt="Sum up", after=[look])
    with flow.worktree("side", copy=[".env"]) as side, side.loop("fix", 3, until="tests.passed") as fix:
        edit = fix.command("edit", ("touch", "a"), env={"snake_case": "kept"})
        fix.verifier("tests", "make test", settles=edit, pass_exit_codes=[0, 5])
    flow.merge("land", side, on_conflict="markers")
    each = flow.map("each", "inputs.names", as_="name", max_parallel=2)
    each.workflow("inner", "inner.yaml", with_={"who": "{{ name }}"})
    flow.machine("counter", steps.State, max_steps=5, needs="ask").step("count", steps.count, next=steps.again)
    flow.terminal("done", "success", needs=["land", each, "counter"], always="sum")

    built, loaded = flow.build(), graphx.load(product.workflow(EVERYTHING))
    assert built.loaded.workflow == loaded.loaded.workflow
    assert built.digest == loaded.digest == flow.build().digest and not built.embedded


def test_the_builder_has_every_kind_and_key_of_a_file():
    for kind, shape in shapes.SHAPES.items():
        given = dict(getattr(graphx.Graph, kind).__annotations__)
        typed = given.pop("keys").__args__[0].__annotations__
        assert {*given, *typed} - {"id", "return"} == {
            "copy" if name == "copy_" else name for name in shape.model_fields.keys() - {"type", "nodes"}
        }
    assert keys.AgentSet.__annotations__.keys() == shapes.AgentSet.model_fields.keys()
    assert {*keys.WorkflowKeys.__annotations__, "version", "name", "nodes"} == {
        *shapes.WorkflowFile.model_fields
    }


def test_the_command_line_finishes_a_run_whose_callables_can_be_imported(product, steps):
    flow = graphx.Builder("importable", base=product.outside)
    flow.approval("ask")
    flow.machine("counter", steps.State, max_steps=5, needs="ask").step("count", steps.count, next=steps.again)
    flow.terminal("done", "success", output="{{ counter.state }}")

    run = graphx.approve(graphx.run(flow.build()), "ask", wait=False).run
    assert product.json("resume", run)["output"] == {"n": 3, "word": "ccc"}


def test_an_importable_function_is_called_as_this_process_has_it(product, steps):
    steps.len = lambda text: 42
    flow = graphx.Builder("patched", base=product.outside)
    flow.function("size", steps.measure, with_={"text": ""})
    flow.terminal("done", "success", output={"size": "{{ size.size }}"})
    assert graphx.run(flow.build()).output == {"size": 42}


def test_only_what_a_fresh_process_can_import_is_referred_to_by_name(product, steps):
    script = runpy.run_path(product.outside / "twin_steps.py", run_name="__main__")

    def closure():
        pass

    only_here = [script["measure"], closure, lambda: None, functools.partial(steps.measure), [].clear]
    assert all(one_function(call).embedded for call in only_here)
    assert [*one_function(json.dumps).callables] == ["json:dumps"]
    assert [*one_function(Field).callables] == ["pydantic.fields:Field"]


def test_functions_with_one_name_stay_apart_among_thousands_of_nodes():
    def make(number):
        def numbered():
            return number

        return numbered

    flow = graphx.Builder("long")
    for number in range(5000):
        flow.function(f"n{number}", make(number), needs=[f"n{number - 1}"] * bool(number))
    flow.terminal("done", "success", needs="n4999")
    workflow = flow.build()
    nodes = workflow.loaded.workflow.graph.nodes[:-1]
    assert [workflow.callables[node.params["call"].value]() for node in nodes] == list(range(5000))


class Colour(enum.Enum):
    RED = "red"


class Tree(BaseModel):
    title: str
    children: list[Tree] = []


class Rich(BaseModel):
    tree: Tree
    colour: Colour = Colour.RED
    day: datetime.date
    tags: list[str] = Field(default_factory=list)
    token: uuid.UUID = Field(default_factory=uuid.uuid4)
    line_count: Annotated[int, Field(gt=0, alias="lineCount")]


class Sparse(TypedDict):
    title: str
    hint: NotRequired[str]


def test_models_check_and_carry_nested_recursive_and_aliased_fields():
    def echo(given: Rich) -> Rich:
        return given

    def title(tree: Tree) -> Sparse:
        return {"title": tree.children[0].title}

    def build():
        flow = graphx.Builder("rich", inputs=Rich)
        flow.function("echo", echo, with_={"given": "{{ inputs }}"})
        flow.function("title", title, with_={"tree": "{{ echo.tree }}"})
        flow.terminal("done", "success", needs="title")
        return flow.build()

    given = Rich(tree=Tree(title="a", children=[Tree(title="b")]), day=datetime.date(2020, 1, 2), lineCount=1)
    report = graphx.run(build(), given)
    assert Rich.model_validate(report.nodes["echo"].value) == given
    assert report.nodes["title"].value == {"title": "b", "hint": None}
    assert build().digest == build().digest
    wrong = given.model_dump(mode="json", by_alias=True) | {
        "lineCount": 0,
        "tree": {"title": "", "children": [1]},
    }
    with pytest.raises(graphx.GraphXError, match=r"(?s)children.*lineCount"):
        graphx.run(build(), wrong)


def test_problems_name_their_key_and_come_together():
    def hidden() -> Missing:  # noqa: F821
        pass

    flow = graphx.Builder("faulty", inputs={"lock": type("Lock", (), {})})
    flow.function("a", hidden)
    flow.function("b", print, with_={"value": {1}}, output=int)
    with pytest.raises(graphx.InvalidWorkflow) as caught:
        flow.build()
    places = [problem.message.partition(":")[0] for problem in caught.value.problems]
    assert places == ["inputs", "nodes.a.call", "nodes.b.with", "nodes.b.output"]
    with pytest.raises(graphx.InvalidWorkflow, match='already has a node "a"'):
        flow.gate("a", "true")
    with pytest.raises(graphx.InvalidWorkflow, match=r'nodes\.only\.timeuot.*did you mean "timeout"'):
        one_function(print, timeuot=5)


def test_a_problem_points_at_the_line_that_added_its_node():
    first = inspect.currentframe().f_lineno + 1
    flow = graphx.Builder("faulty", max_parallel=0)
    with flow.loop("again", 2) as again:
        again.command("fine", "true")
        again.command("odd", "true", timeuot=5)
    flow.terminal("done", "success", needs=again)
    with pytest.raises(graphx.InvalidWorkflow) as caught:
        flow.build()
    places = sorted((each.file, each.line) for each in caught.value.problems)
    assert places == [(__file__, first), (__file__, first + 3)]


def test_a_duration_may_be_a_timedelta():
    def digest(duration):
        return one_function(print, timeout=duration, retry={"max_attempts": 2, "max_delay": duration}).digest

    assert digest(timedelta(seconds=1.5)) == digest(1.5) != digest(2.5)
