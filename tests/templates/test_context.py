"""What a function sees of its workspace."""

from tests.support.repository import write_files

STEPS = """
from graphx import Context

def look(context: Context):
    added, modified, deleted, earlier = context.changes()
    texts = {path: earlier[path].decode() for path in earlier}
    return {"changes": [added, modified, deleted], "earlier": texts, "path": context.env["PYTHONPATH"]}
"""
WORKFLOW = """
nodes:
  first: {type: command, run: "echo 1 > old"}
  work:
    type: worktree
    needs: [first]
    nodes:
      edit: {type: command, run: "echo 2 > old; rm README.md; touch new"}
      look:
        type: function
        needs: [edit]
        sideEffect: none
        call: steps.py:look
        output: {changes: array, earlier: object, path: string}
  done: {type: terminal, outcome: success, needs: [work], output: {work: "{{ work }}"}}
"""


def test_a_function_in_a_worktree_sees_its_changes_and_runs_its_code(local, monkeypatch):
    write_files(local.outside, {"steps.py": STEPS})
    monkeypatch.setenv("PYTHONPATH", str(local.repository))
    output = local.run(WORKFLOW)["output"]["work"]
    assert output["look"]["changes"] == [["new"], ["old"], ["README.md"]]
    assert output["look"]["earlier"] == {"README.md": "scratch\n", "old": "1\n"}
    assert output["look"]["path"] == output["path"]
