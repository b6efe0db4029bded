"""What each ending of a turn means for each kind of node. The engine gets facts only: no git, shell or store.

The expected values are those of "Executing" in plan.md, and of the codes in docs/errors.md.
"""

import re
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import replace

from graphx.adapters.files.workflows import load_text
from graphx.core.compiler.shapes import keys_of
from graphx.core.engine import steps
from graphx.core.engine.changes import Records, Stored
from graphx.core.engine.decisions import decide
from graphx.core.engine.engine import HostState
from graphx.core.engine.leases import LeaseTable
from graphx.core.engine.messages import Close, Closed, Ended, Measure, Measured, Prepared
from graphx.core.engine.records import Run, RunState
from graphx.core.engine.site import Site
from graphx.core.kinds import BLOCKS, DECIDING, EXECUTING, KINDS
from graphx.protocol.decisions import Cancel
from graphx.protocol.execution import (
    Answered,
    Ending,
    Exited,
    Failed,
    Limited,
    Lost,
    NeverStarted,
    Returned,
    Stopped,
)
from graphx.protocol.keys import Kind
from graphx.protocol.values import Failure
from graphx.protocol.workflow import SHAPES
from graphx.protocol.workspace import Place, Revision

# A subject is a kind with a side effect: `r` only reads, `w` is a workspaceMutation and `x` is external.
EFFECTS = {"r": "none", "w": "workspaceMutation", "x": "external"}
GROUPS = {
    "agents": "agent.r agent.w agent.x",
    "commands": "command.r command.w command.x",
    "functions": "function.r function.w function.x",
    "readers": "agent.r command.r",
    "leaseless": "function.r llm",
    "writers": "agent.w command.w function.w",
    "externals": "agent.x command.x function.x",
}
GROUPS["workers"] = " ".join(GROUPS[name] for name in ("readers", "leaseless", "writers", "externals"))

TABLE = Path(__file__).with_name("verdicts.txt").read_text()

KEYS = {
    "agent": "prompt: Go",
    "command": "run: work",
    "verifier": "run: check",
    "function": "call: 'builtins:dict'",
    "llm": "model: any, prompt: Go",
    "merge": "from: work",
    "worktree": "nodes: {ask: {type: approval}}",
}
OK = {
    "agent": Answered("done"),
    "command": Exited(0, "done"),
    "verifier": Exited(0),
    "function": Returned({}),
    "llm": Returned({"text": "done"}),
    "merge": Returned({"files": ["a.py"], "conflicts": []}),
    "worktree": Returned(None),
    "closing": Returned({}),
}
ENDINGS = {
    "sandboxed": Answered("done", sandboxed=True),
    "exit_1": Exited(1),
    "exit_127": Exited(127),
    "failure": Failed(Failure("provider", "it broke")),
    "conflict": Returned({"files": [], "conflicts": ["a.py"]}),
    "limit": Limited("slow down"),
    "stopped": Stopped(),
    "lost": Lost("it was killed"),
    "unstarted": NeverStarted(),
}
EXTRA_KEYS = {"protected": "protect: [a.py]", "wants_fields": "output: {count: integer}"}
RETRY = "retry: {maxAttempts: 2, delay: 1m}"
RETRY_NAMED = (
    "retry: {maxAttempts: 2, delay: 1m, on: [exit_code, cannot_start, provider, invalid_output, timeout]}"
)
BEFORE = Revision("before", "head")


@cache
def workflow_with(subject, *more):
    if subject == "closing":
        # No file can name this kind.
        workflow = workflow_with("function.r", *more)
        it, *others = workflow.graph.nodes
        return replace(workflow, graph=replace(workflow.graph, nodes=(replace(it, kind="closing"), *others)))
    kind, _, effect = subject.partition(".")
    keys = ", ".join([KEYS[kind], *more, *([f"sideEffect: {EFFECTS[effect]}"] if effect else [])])
    source = "  work: {type: worktree, nodes: {fine: {type: gate, condition: true}}}\n" * (kind == "merge")
    nodes = (
        f"{source}  it: {{type: {kind}, {keys}}}\n  done: {{type: terminal, outcome: success, needs: [it]}}\n"
    )
    return load_text(f"version: 1\nname: table\nnodes:\n{nodes}", "/").workflow


class Trial:
    """Stands in for a host, and answers every order but those that start or stop the node `it`."""

    def __init__(self, subject, *more):
        self.ok, self.now, self.revision = OK[subject.partition(".")[0]], 1.0, BEFORE
        run = Run("run", "", "", None, {}, "host", RunState(Site(Place("/work", "/work")), "", ""), "")
        hosting = HostState(worktrees="/worktrees")
        self.engine = steps.load(Stored(workflow_with(subject, *more), run), hosting, LeaseTable(run.id))
        self.starts = []
        self.tell()
        self.node, self.first = self.engine.records.instances["it"], self.engine.records.attempt_of["it"]

    def tell(self, *facts):
        for order in steps.step(self.engine, facts, self.now).orders:
            if isinstance(order, Close):
                self.tell(Closed())
            elif isinstance(order, Measure):
                self.tell(Measured(order.path, {place.root: self.revision for place in order.places}))
            else:
                self.carry_out(order)
        if self.engine.schedule.postponed:
            self.tell()

    def carry_out(self, order):
        if order.action == "prepare":
            self.tell(Prepared(order.job.attempt, self.revision if order.measured else None))
        elif order.job.path != "it":
            self.tell(Ended(order.job.attempt, Returned(None), after=self.revision))
        elif order.action == "start":
            self.starts.append(order)

    def end(self, ending, *circumstances):
        if "cancel" in circumstances:
            workflow, run = self.engine.workflow, self.engine.run
            decided = Stored(workflow, replace(run, state=deepcopy(run.state)))
            decide(workflow, Records(decided), Cancel(), self.now)
            steps.take_up(self.engine, decided)
        self.now += 3601 * ("timeout" in circumstances)
        self.tell()
        changed = ("a.py",) if {"changed", "protected"} & {*circumstances} else ()
        tree, head = (
            self.revision.tree + "+" * len(changed),
            "other" if "head_moved" in circumstances else "head",
        )
        self.revision, order = Revision(tree, head), self.starts[-1]
        after = self.revision if order.measured else None
        self.tell(
            Ended(order.job.attempt, ending, "unstoppable" not in circumstances, after=after, changed=changed)
        )

    def outcome(self):
        node, first, last = self.node, self.first, self.starts[-1]
        started = "-" if last is self.starts[0] else "turn" if last.job.attempt == first.id else "attempt"
        return (
            "no" if (node.status, node.passed) == ("succeeded", False) else node.status,
            first.status,
            first.error.code if first.error else "-",
            started,
            "held"
            if any(lease.held and lease.mode != "agent" for lease in self.engine.leases.of("it"))
            else "free",
        )


def cases():
    for line in re.findall(r"(?m)^\w.*", TABLE):
        subjects, ending, circumstance, *expected, retry = line.split()
        for subject in " ".join(GROUPS.get(name, name) for name in subjects.split(",")).split():
            case = (subject, ending, circumstance.split(","), tuple(expected), retry == "yes")
            yield pytest.param(*case, id=f"{subject}-{ending}-{circumstance}")


@pytest.mark.parametrize(("subject", "ending", "circumstances", "expected", "is_retried"), list(cases()))
def test_an_ending_has_the_verdict_of_the_table(subject, ending, circumstances, expected, is_retried):
    def outcome(*keys):
        trial = Trial(subject, *keys, *(EXTRA_KEYS[each] for each in circumstances if each in EXTRA_KEYS))
        trial.end(ENDINGS.get(ending, trial.ok), *circumstances)
        return trial.outcome()

    assert outcome() == expected
    # These have no `retry`.
    if subject not in ("worktree", "closing"):
        with_retry = outcome(RETRY_NAMED if subject.endswith(".x") else RETRY)
        assert with_retry == (("sleeping", *expected[1:]) if is_retried else expected)


def test_the_table_has_every_kind_that_executes_and_every_ending():
    assert {case.values[0].partition(".")[0] for case in cases()} == set(EXECUTING)
    assert {type(each) for each in (*OK.values(), *ENDINGS.values())} == set(get_args(Ending.__value__))


def test_every_kind_has_a_definition_and_a_shape_that_agree():
    assert list(KINDS) == [*SHAPES, "closing"] == list(get_args(Kind.__value__))
    for name, shape in SHAPES.items():
        kind, keys = KINDS[name], shape.model_fields
        assert kind.executes == (name in EXECUTING), name
        assert not kind.asks_model or {"prompt", kind.instead_of_prompt} <= keys_of(SHAPES[name]).keys(), name
        assert kind.is_block == ("nodes" in keys or "uses" in keys) == (name in BLOCKS), name
        assert (name in DECIDING) != (kind.executes or kind.is_block), name
        assert name not in BLOCKS | DECIDING or kind.name == name
        assert kind.runs_command == ("run" in keys), name
        assert "side_effect" not in keys or keys["side_effect"].default == kind.side_effect, name


@pytest.mark.parametrize("subject", ["agent.r", "command.r", "function.r", "llm", "verifier"])
def test_a_lost_reader_runs_again_ten_times(subject):
    trial = Trial(subject)
    for _ in range(10):
        trial.end(ENDINGS["lost"])
        assert trial.node.status == "running"
    trial.end(ENDINGS["lost"])
    assert (trial.node.status, trial.node.error.code) == ("failed", "lost")


def test_an_agent_is_asked_twice_and_read_only_to_repair_its_answer():
    trial = Trial("agent.w", EXTRA_KEYS["wants_fields"])
    for _ in range(3):
        trial.end(Answered("no JSON"))
    assert [each.job.task.read_only for each in trial.starts] == [False, True, True]
    assert trial.outcome() == ("failed", "failed", "invalid_output", "turn", "free")


def test_a_verifier_that_changes_files_twice_blocks():
    trial = Trial("verifier")
    trial.end(Exited(0), "changed")
    trial.end(Exited(0), "changed")
    assert trial.outcome() == ("blocked", "failed", "undeclared_mutation", "attempt", "free")


@pytest.mark.parametrize(
    ("subject", "retry", "ending", "circumstance", "node", "lease"),
    [
        ("verifier", "on: [exit_code]", Exited(1), "-", "sleeping", "free"),
        ("verifier", "on: [timeout]", Stopped(), "timeout", "sleeping", "free"),
        ("verifier", "on: [timeout]", Exited(1), "-", "no", "free"),
        ("command.x", "on: [timeout]", Exited(1), "-", "failed", "free"),
        ("command.w", "restore: true", Exited(1), "changed", "sleeping", "held"),
        ("command.w", "restore: true", Exited(0), "protected", "sleeping", "held"),
        ("command.w", "restore: true", Exited(137), "changed", "sleeping", "held"),
        ("command.w", "restore: false", Exited(137), "changed", "ambiguous", "held"),
    ],
)
def test_a_retry_follows_its_own_keys(subject, retry, ending, circumstance, node, lease):
    protect = [EXTRA_KEYS[circumstance]] if circumstance == "protected" else []
    trial = Trial(subject, f"retry: {{maxAttempts: 2, delay: 1m, {retry}}}", *protect)
    trial.end(ending, circumstance)
    assert trial.outcome()[::4] == (node, lease)
