"""`graphx graph`, drawn by real Mermaid in Chromium."""

import json
import random
import re
from itertools import combinations
from pathlib import Path

import pytest

from graphx.adapters.files.workflows import load_data, load_workflow
from graphx.core.ir import walk
from graphx.interfaces.showing.mermaid import flowchart
from graphx.interfaces.showing.picture import Box, Picture, workflow_picture

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
EVERY_KIND = ROOT / "tests/compiler/every_kind.yaml"
FOUND = [*ROOT.glob("graphx/templates/**/*.yaml"), *ROOT.glob("examples/**/*.yaml"), EVERY_KIND]
WORKFLOWS = sorted(path for path in FOUND if re.search("^nodes:", path.read_text(), re.MULTILINE))
KEYWORDS = [
    *("end", "graph", "class", "click", "style", "default", "o", "x", "subgraph", "flowchart", "direction"),
    *("classDef", "linkStyle", "call", "href", "v", "TD", "n1", "constructor", "interpolate", "a__b__c"),
]
TRICKS = [
    *('"]', "');", "<b>b</b>", "<img src=x>", "&lt;", "#35;", "`*a*`", "**b**", "_c_", "[d](e)", "$$x^2$$"),
    *("%%{init: {}}%%", "%% c", "fa:fa-car", "direction LR", "style a:#f;", "-->|x|", "\\n", "www.a.invalid"),
    *("a@b.invalid", "ﬂ°°60¶ß", ":::c", "@{ shape: circle }", "~~s~~", "- x", "1. y", "日本語", "end", "\\"),
]
DRAW = """async (text) => {
    document.body.innerHTML = (await mermaid.render("chart", text)).svg;
    const lines = (label) => [...label.childNodes].map((line) => line.textContent);
    const labels = (selector) => [...document.querySelectorAll(selector)].map(lines);
    return {nodes: labels(".node text"), blocks: labels(".cluster text"), arrows: labels(".edgeLabel text")};
}"""


@pytest.fixture(scope="module")
def draw(browser):
    page = browser.new_page()
    page.add_script_tag(path=ROOT / "tools/node_modules/mermaid/dist/mermaid.min.js")
    yield lambda text: page.evaluate(DRAW, text)
    page.close()


def chart_of(workflow):
    return flowchart(workflow_picture(workflow.graph), workflow.name)


def names_in(drawn):
    return {word for lines in drawn["nodes"] + drawn["blocks"] for word in lines[0].split()[:1]}


def unwrapped(labels):
    """Without spaces, since Mermaid breaks long lines where it likes."""
    return sorted(re.sub("[ \u200b]", "", "".join(lines)) for lines in labels)


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_template_and_example_is_drawn_with_all_its_nodes(draw, path):
    workflow = load_workflow(str(path), str(path.parent)).workflow
    assert names_in(draw(chart_of(workflow))) >= {node.id for node in walk(workflow.graph)}


def test_the_page_lays_out_every_template_and_example_without_overlaps(page, site):
    def check(laid):
        for one, other in combinations(laid["boxes"], 2):
            sides = (("left", "width"), ("top", "height"))
            assert any(a[at] + a[size] <= b[at] for a, b in ((one, other), (other, one)) for at, size in sides)
        for box in laid["boxes"]:
            assert 0 <= box["left"] <= laid["width"] - box["width"]
            if "inner" in box:
                check(box["inner"])

    page.goto(site.url)
    for path in WORKFLOWS:
        picture = workflow_picture(load_workflow(str(path), str(path.parent)).workflow.graph).to_dict()
        check(page.evaluate("async (it) => (await import('/static/js/layout.js')).arrange(it)", picture))


def test_the_diagrams_of_the_plan_are_drawn(draw):
    diagrams = re.findall("```mermaid\n(.*?)```", (ROOT / "plan.md").read_text(), re.DOTALL)
    assert diagrams
    for diagram in diagrams:
        assert names_in(draw(diagram)) >= set(re.findall(r"--> (\w+)", diagram))


def test_nodes_and_blocks_named_like_keywords_are_drawn(draw):
    gates = {name: {"type": "gate", "condition": "true"} for name in KEYWORDS if name != "subgraph"}
    block = {"type": "loop", "max": 1, "needs": list(gates), "nodes": {"stop": gates["o"]}}
    nodes = gates | {
        "subgraph": block,
        "done": {"type": "terminal", "outcome": "success", "needs": ["subgraph"]},
    }
    workflow = load_data({"version": 1, "name": "graph", "nodes": nodes}, ".").workflow
    assert names_in(draw(chart_of(workflow))) >= set(KEYWORDS)


def test_any_text_is_drawn_as_it_was_written(draw):
    chance = random.Random(6)
    texts = [f"when {trick}" for trick in TRICKS] + [
        f"if {''.join(chance.sample(TRICKS, 3))}" for _ in range(30)
    ]
    boxes = tuple(Box(f"g{at}", "gate", captions=tuple(texts[at::4])) for at in range(4))
    drawn = draw(flowchart(Picture(boxes, ()), "%%{init: {}}%%\ndirection LR"))
    assert unwrapped(drawn["nodes"]) == unwrapped([box.id, "gate", *box.captions] for box in boxes)


def test_waits_routes_and_conditions_are_told_apart(draw, product):
    workflow = product.workflow("""
        nodes:
          a: {type: command, run: "true"}
          check: {type: verifier, run: "true", settles: a}
          b: {type: command, run: "true", needs: [check], when: 'a.stdout != "<|>"'}
          c: {type: command, run: "true", after: [b]}
          steps:
            type: machine
            always: [c]
            start: tick
            maxSteps: 3
            nodes: {tick: {type: gate, condition: "true", next: [{when: not tick.passed, to: tick}, {to: end}]}}
          done: {type: terminal, outcome: success, needs: [steps]}
    """)
    text = product.cli("graph", workflow, env={"PYTHONHASHSEED": "1"}).stdout
    again = product.json("graph", "workflow.yaml", "-C", product.outside, env={"PYTHONHASHSEED": "2"})
    assert again == {"workflow": "workflow", "run": None, "mermaid": text}
    drawn = draw(text)
    words = ["after", "always", "otherwise", "reads", "settles", "when not tick.passed"]
    assert unwrapped(drawn["arrows"]) == unwrapped(words)
    assert set(unwrapped([["b", "command", 'when a.stdout != "<|>"']])) < set(unwrapped(drawn["nodes"]))
    assert drawn["blocks"] == [["steps · machine"]]


def test_a_run_of_many_items_and_rounds_is_folded(draw, local):
    text = """
        inputs: {names: {type: array, items: {type: string}}}
        nodes:
          scan: {type: map, over: inputs.names, nodes: {look: {type: gate, condition: "index not in [5, 700]"}}}
          spin: {type: loop, max: 50, nodes: {enough: {type: gate, condition: round == 40}}}
          done: {type: terminal, outcome: success, always: [scan, spin]}
    """
    run = local.run(text, {"names": [f'<i>"{at}"' for at in range(1000)]})["run"]
    found = json.loads(local.product.cli("graph", run[:8], "--json").stdout)
    assert found["run"] == run
    labels = [
        ["done", "terminal · success · succeeded"],
        ["enough", "gate · succeeded", "if round == 40"],
        ["look", "gate · did not pass", "if index not in [5, 700]"],
        ["max 50", "40 rounds (39 did not pass, 1 succeeded)", "showing round 40"],
        [
            "over inputs.names",
            "1000 items (998 succeeded, 2 did not pass)",
            'showing [5] <i>"5"',
            'also [700] <i>"700" · did not pass',
        ],
    ]
    assert unwrapped(draw(found["mermaid"])["nodes"]) == unwrapped(labels)


def test_an_unknown_subject_is_a_clear_error(product):
    assert "no run or workflow 'abc123'" in product.cli("graph", "abc123", code=2).stderr
