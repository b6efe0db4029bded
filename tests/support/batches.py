"""Changes that are ready to land together."""

import json

# It signs a ledger wherever it runs but in a worktree, with the files that it saw.
SUITE = 'case $PWD in */worktrees/*[0-9]) ;; *) echo $(ls *.txt) >> "$OUTSIDE/suite";; esac'


def together(edits, check="true", merge=None, before_check=None):
    """A worktree for each edit, named w0, w1 and so on, and merges m0, m1 and so on that wait for them all."""
    nodes, worktrees = {}, [f"w{number}" for number in range(len(edits))]
    for number, edit in enumerate(edits):
        steps = {"edit": edit} | ({"build": before_check(number)} if before_check else {})
        body, last = {}, []
        for name, run in steps.items():
            body[name], last = {"type": "command", "run": run, "needs": last}, [name]
        own = check if isinstance(check, str) else check(number)
        body["suite"] = {"type": "verifier", "run": f"{SUITE}; {own}", "needs": last}
        nodes[f"w{number}"] = {"type": "worktree", "nodes": body}
        keys = {"commit": f"Change {number}", "onFailure": "continue"} | (merge or {})
        keys = {key: value for key, value in keys.items() if value is not None}
        nodes[f"m{number}"] = {"type": "merge", "from": f"w{number}", "needs": worktrees, **keys}
    merges = [name for name in nodes if name.startswith("m")]
    nodes["done"] = {"type": "terminal", "outcome": "success", "always": merges}
    return f"nodes: {json.dumps(nodes)}\n"


def new_files(count):
    return [f"echo {number} > {number}.txt" for number in range(count)]


def suite_runs(product):
    return [line.split() for line in (product.outside / "suite").read_text().splitlines()]
