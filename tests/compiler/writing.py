"""Short ways to write a workflow in a test."""

import textwrap

import pytest

from graphx.adapters.files.workflows import load_text
from graphx.core import ir
from graphx.protocol.errors import InvalidWorkflow

INPUTS = """inputs:
  flag: boolean
  count: integer
  word: {enum: [red, green, blue]}
  words: {type: array, items: {type: string}}
"""
PRESETS = {
    "CMD": "type: command, run: x",
    "SOFT": "type: command, run: x, onFailure: continue",
    "CHECK": "type: verifier, run: x",
    "AGENT": "type: agent, prompt: p",
    "DONE": "type: terminal, outcome: success",
}


def text_of(nodes, top=""):
    """Unless `nodes` has a terminal, one is added that waits for them all. The first node is on line 4."""
    nodes = textwrap.dedent(nodes).strip()
    for name, keys in PRESETS.items():
        nodes = nodes.replace(name, keys)
    if "terminal" not in nodes:
        ids = [line.partition(":")[0] for line in nodes.splitlines() if line[0].isalpha()]
        nodes += f"\nfinish: {{type: terminal, outcome: success, always: [{', '.join(ids)}]}}"
    return f"version: 1\nname: test\nnodes:\n{textwrap.indent(nodes, '  ')}\n{INPUTS}{top}"


def compiled(nodes, top="", directory="."):
    workflow = load_text(text_of(nodes, top), str(directory)).workflow
    return {node.id: node for node in ir.walk(workflow.graph)}


def problems_in(text, directory="."):
    with pytest.raises(InvalidWorkflow) as raised:
        load_text(text, str(directory))
    assert all(problem.message and problem.fix for problem in raised.value.problems)
    return raised.value.problems


def problems(nodes, top="", directory="."):
    return problems_in(text_of(nodes, top), directory)


def waits(node):
    return [" ".join(filter(None, (wait.mode, ".".join(wait.path), wait.field))) for wait in node.waits]
