"""MCP Inspector's command line, a client that shares nothing with Codex or the server's SDK."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.agents import conftest
from tests.mcp.test_talking import asking
from tests.support.scripted_model import ask_user

codex, model = conftest.codex, conftest.model
pytestmark = pytest.mark.slow

INSPECTOR = Path(__file__).parents[2] / "tools" / "node_modules" / ".bin" / "mcp-inspector"


def test_inspector_lists_the_tools_strictly_and_takes_a_run_from_start_to_outcome(product, codex, model):
    def inspect(*arguments):
        command = [INSPECTOR, "--cli", "graphx", "mcp", "-e", f"GRAPHX_HOME={product.home}", *arguments]
        done = subprocess.run(
            command, cwd=product.repository, env=product.environment, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return json.loads(done.stdout)

    def call(tool, *pairs):
        return inspect("--method", "tools/call", "--tool-name", tool, "--tool-arg", *pairs)["structuredContent"]

    workflow = product.workflow("""
        inputs: {word: string}
        nodes:
          say: {type: command, run: [printf, "{{ inputs.word }}"]}
          work: {type: agent, prompt: Work., ask: true}
          done: {type: terminal, outcome: success, needs: [work], output: {said: "{{ say.stdout }}"}}
    """)
    model.script = asking(ask_user("Go on?", "yes", "no"))

    assert len(inspect("--method", "tools/list", "--strict")["tools"]) == 13
    run = call("graphx_start", f"workflow={workflow}", 'inputs={"word": "hello"}')["run"]
    assert call("graphx_next", f"run={run}", "waitSeconds=40")["attention"][0]["choices"] == ["yes", "no"]
    assert call("graphx_tell", f"run={run}", "path=work", "question=1", "text=yes")["told"] == "answer"
    view = call("graphx_next", f"run={run}", "waitSeconds=40")

    assert (view["outcome"], view["output"]) == ("success", {"said": "hello"})
