"""One definition for each kind of node.

A definition is an `ExecutingKind`, a `BlockKind` or a `DecidingKind`; a worktree is both of the first two. It
gives the kind's traits, its built-in outputs and the class of its stored state. A kind that executes also says
how its evaluated keys become a task, and what each ending of that task means. Definitions change no state: the
compiler and the engine look one up in `KINDS` and ask it for a trait.

A rule that changes the run's state and belongs to one kind is in the engine's module for that kind:
`approvals.py`, `merges.py`, `checks.py` for verifiers, `blocks.py` and `machines.py`.

To add a kind that executes:

1. Give its name and keys in `protocol/keys.py` and `protocol/workflow.py`, and its task in `protocol/tasks.py`.
2. Subclass `base.ExecutingKind` in a file here, and add it to `KINDS`.
3. Write the task's executor, and name it in `wiring.py`.
4. Give the library's builder a method for it.

A block or a deciding kind also has a `name`. Add it to that attribute's type, and the type checker lists the
rules that need a case for it.
"""

from graphx.core.kinds.agent import AgentKind
from graphx.core.kinds.base import ExecutingKind, NodeKind
from graphx.core.kinds.blocks import BlockKind, LoopKind, MachineKind, MapKind, SubWorkflowKind
from graphx.core.kinds.closing import ClosingKind
from graphx.core.kinds.commands import CommandKind, VerifierKind
from graphx.core.kinds.deciding import ApprovalKind, DecidingKind, GateKind, TerminalKind
from graphx.core.kinds.function import FunctionKind
from graphx.core.kinds.llm import LlmKind
from graphx.core.kinds.merge import MergeKind
from graphx.core.kinds.worktree import WorktreeKind
from graphx.protocol.keys import Kind

KINDS: dict[Kind, NodeKind] = {
    "agent": AgentKind(),
    "command": CommandKind(),
    "verifier": VerifierKind(),
    "gate": GateKind(),
    "approval": ApprovalKind(),
    "terminal": TerminalKind(),
    "function": FunctionKind(),
    "llm": LlmKind(),
    "merge": MergeKind(),
    "loop": LoopKind(),
    "map": MapKind(),
    "worktree": WorktreeKind(),
    "machine": MachineKind(),
    "workflow": SubWorkflowKind(),
    "closing": ClosingKind(),
}


def _all_of[K: NodeKind](family: type[K]) -> dict[Kind, K]:
    return {name: kind for name, kind in KINDS.items() if isinstance(kind, family)}


# The kinds that have attempts, those with other nodes in them, and the rest.
EXECUTING, BLOCKS, DECIDING = _all_of(ExecutingKind), _all_of(BlockKind), _all_of(DecidingKind)
