"""A run follows the workflow that it was started with, whichever process loads it."""

import msgspec

from graphx.adapters.files.workflows import load_text
from graphx.core import ir
from tests.recovery.scenes import gated, hostless, open_gate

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


def test_a_new_host_ignores_edits_to_the_workflow_and_its_prompt_file(product, codex):
    prompt = product.outside / "prompt.md"
    prompt.write_text("echo frozen > said.txt")
    text = f"""
    nodes:
      first: {{type: command, run: '{gated("edit")}'}}
      second: {{type: agent, needs: [first], promptFile: prompt.md}}
      done: {{type: terminal, outcome: success, needs: [second], output: {{copy: frozen}}}}
    """
    run = hostless(product, text)
    prompt.write_text("echo edited > said.txt")
    (workflow,) = product.outside.glob("*.yaml")
    workflow.write_text(workflow.read_text().replace("frozen", "edited"))
    open_gate(product, "edit")
    assert product.json("resume", run)["output"] == {"copy": "frozen"}
    assert (product.repository / "said.txt").read_text() == "frozen\n"
