"""One run on a branch, from its start to its undo, through the command line, MCP and the library.

.venv/bin/python -m benchmarks.features
"""

import itertools
import sysconfig
from functools import partial
from pathlib import Path

import graphx
from benchmarks.measuring import duration, environment_of, medians, scratch_product, seconds
from benchmarks.worktrees import settle
from tests.mcp.client import Client
from tests.support.repository import make_repository

WORKFLOW = """
nodes:
  edit: {type: command, run: 'git ls-files | sed -n 1~20p | while read -r f; do echo "#" >> "$f"; done'}
  check: {type: verifier, run: "true", needs: [edit]}
  ok: {type: approval, prompt: Go, needs: [check]}
  done: {type: terminal, outcome: success, needs: [ok]}
"""
FEATURES = {
    "start": "Start, up to the approval",
    "status": "Status",
    "diff": "Diff",
    "pause": "Pause",
    "resume": "Resume",
    "approve": "Approve, up to the landed branch",
    "receipt": "Receipt",
    "verify": "Verify",
    "undo": "Undo",
}
_branches = (f"topic-{number}" for number in itertools.count())


def command_line(product, root, workflow, branch):
    cli = partial(product.cli, cwd=root)
    started = {}
    yield "start", lambda: started.update(product.json("run", workflow, "--branch", branch, cwd=root, code=4))
    for verb in ("status", "diff", "pause"):
        yield verb, partial(cli, verb, run := started["run"], code=None)
    yield "resume", partial(cli, "resume", run, code=4)
    yield "approve", lambda: (cli("approve", run, "ok"), cli("resume", run))
    yield from (("receipt", partial(cli, "receipt", run)), ("verify", partial(cli, "verify", branch)))
    yield "undo", partial(cli, "undo", run)


def mcp(product, root, workflow, branch):
    client, seen = Client(product, cwd=root), {}

    def to_rest(tool, sign, **arguments):
        seen.update(client.call(tool, **arguments))
        assert client.call("next", run=seen["run"])[sign]

    yield "start", partial(to_rest, "start", "attention", workflow=workflow, branch=branch)
    yield "status", partial(client.call, "status", run=(run := seen["run"]))
    yield "diff", partial(client.call, "status", run=run, part="diff")
    yield "pause", partial(client.call, "pause", run=run)
    yield "resume", partial(to_rest, "resume", "attention", run=run)
    yield "approve", partial(to_rest, "answer", "outcome", run=run, path="ok", approve=True)
    yield "receipt", partial(client.call, "status", run=run, part="receipt")
    client.close()


def library(product, root, workflow, branch):
    reports = []
    with environment_of(product):
        yield "start", lambda: reports.append(graphx.run(workflow, directory=root, branch=branch))
        for verb in ("status", "pause", "resume"):
            yield verb, partial(getattr(graphx, verb), reports[0])
        yield "approve", partial(graphx.approve, reports[0], "ok")
        yield "receipt", partial(graphx.receipt, reports[0])
        yield "verify", partial(graphx.verify, branch, directory=root)
        yield "undo", partial(graphx.undo, reports[0])


def journey(interface, *scene):
    return {name: seconds(step) for name, step in interface(*scene, next(_branches))}


def measure(sources):
    files = {str(each.relative_to(sources)): each.read_bytes() for each in sources.rglob("*.py")}
    with scratch_product() as product:
        scene = (product, make_repository(product.folder / "project", files), product.workflow(WORKFLOW))
        settle()
        return len(files), medians(
            {each: partial(journey, each, *scene) for each in (command_line, mcp, library)}
        )


def main():
    paths = sysconfig.get_paths()
    (few, small), (many, large) = measure(Path(paths["stdlib"], "email")), measure(Path(paths["purelib"]))
    print(f"| {few:,} files; {many:,} files | Command line | MCP | Library |\n|---|---|---|---|")
    for name, label in FEATURES.items():
        cells = (
            "; ".join(duration(at[each][name]) for at in (small, large) if name in at[each]) for each in small
        )
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
