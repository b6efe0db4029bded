"""What the engine does by an agent's provider."""

import pytest

from graphx.adapters.files.workflows import load_text
from graphx.core.engine.messages import Prepared
from graphx.core.needs import needed_executors
from graphx.protocol.execution import NeverStarted
from tests.engine.test_verdict_tables import Trial


class Binding(Trial):
    """As a host, it makes a thread for a turn that has none."""

    def carry_out(self, order):
        if order.action == "prepare" and order.job.handle is None:
            self.tell(Prepared(order.job.attempt, self.revision, handle=f"thread {order.job.turn}"))
        else:
            super().carry_out(order)


@pytest.mark.parametrize(("provider", "thread"), [("claude", "thread 2"), ("opencode", "thread 1")])
def test_a_first_turn_that_never_began_gets_a_new_thread_only_if_its_provider_has_lost_that(provider, thread):
    trial = Binding("agent.r", f"provider: {provider}")
    trial.end(NeverStarted())
    assert [each.job.handle for each in trial.starts] == ["thread 1", thread] and trial.node.thread_id == thread


def test_the_providers_that_a_run_needs_follow_its_inputs_into_a_sub_workflow():
    text = """
version: 1
name: outer
inputs: {who: string}
nodes:
  pick: {type: command, run: echo claude}
  later: {type: agent, prompt: x, provider: "{{ pick.stdout | trim }}"}
  work: {type: workflow, uses: review, needs: [later], with: {task: x, implementer: "{{ inputs.who }}"}}
  done: {type: terminal, outcome: success, needs: [work]}
"""
    graph = load_text(text, "/").workflow.graph
    assert list(needed_executors(graph, {"who": "gemini"})) == ["gemini", "codex"]
