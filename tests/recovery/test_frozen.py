"""A run follows the workflow that it was started with, whichever process loads it."""

import msgspec

from graphx.adapters.files.workflows import load_text
from graphx.core import ir

DEFAULTS = """
version: 1
name: defaults
nodes:
  walk:
    type: machine
    start: look
    maxSteps: 1
    state: {seen: {type: integer, default: 0%s}}
    nodes:
      look: {type: command, run: "true", sideEffect: none, next: end}
  done: {type: terminal, outcome: success, needs: [walk]}
"""


def test_a_default_that_is_written_out_keeps_its_digest_in_the_store():
    workflow = load_text(DEFAULTS % ", reduce: replace", ".").workflow
    stored = msgspec.json.decode(msgspec.json.encode(workflow), type=ir.Workflow)
    assert ir.digest(stored) == ir.digest(workflow) == ir.digest(load_text(DEFAULTS % "", ".").workflow)
