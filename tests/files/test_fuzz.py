"""Damaged workflows compile or are refused with problems. GRAPHX_FUZZ_ROUNDS makes a longer campaign."""

import copy
import os
import random
from pathlib import Path

import msgspec

from graphx.adapters.files.documents import read_document
from graphx.adapters.files.workflows import load_data, load_text
from graphx.core import ir
from graphx.protocol.errors import InvalidWorkflow

SAMPLE = Path(__file__).parents[1] / "compiler/every_kind.yaml"
ROUNDS = int(os.environ.get("GRAPHX_FUZZ_ROUNDS", "120"))
SCRAPS = [
    *"{}[]:,\"'#&*!|>-?%@`\\\t\n .é\0",
    "{{",
    "}}",
    "{%",
    "<<: ",
    "&a ",
    "*a",
    "---\n",
    "!!",
    "\n  ",
    "\ud800",
]
ODD_VALUES = [None, True, 0, -1, 1.5, 10**30, "", " ", ".", "\0", "end", "previous", "{{", [], [[]], [None], {}]


def survives(load, source):
    try:
        workflow = load(source, str(SAMPLE.parent)).workflow
    except InvalidWorkflow as error:
        assert all(each.message and each.fix and each.line > 0 for each in error.problems), error
        return False
    assert msgspec.json.decode(msgspec.json.encode(workflow), type=ir.Workflow) == workflow
    return True


def slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def test_damaged_text_never_crashes_the_loader():
    outcomes = set()
    for seed in range(ROUNDS):
        chance, text = random.Random(seed), SAMPLE.read_text()
        for _ in range(chance.choice([1, 1, 1, 3])):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(["", *SCRAPS]) + text[at + chance.choice([0, 1, 1, 9]) :]
        outcomes.add(survives(load_text, text))
    assert outcomes == {True, False}


def test_damaged_data_never_crashes_the_compiler():
    outcomes, original = set(), read_document(SAMPLE).data
    for seed in range(ROUNDS):
        chance, data = random.Random(seed), copy.deepcopy(original)
        for _ in range(chance.randint(1, 3)):
            (holder, key), (other, name) = chance.choices(list(slots(data)), k=2)
            action = chance.randrange(5)
            if action == 0:
                del holder[key]
            elif action == 1 and isinstance(holder, dict):
                holder[str(name)] = copy.deepcopy(other[name])
            else:
                holder[key] = copy.deepcopy(chance.choice([other[name], name, chance.choice(ODD_VALUES)]))
        outcomes.add(survives(load_data, data))
    assert outcomes == {True, False}
