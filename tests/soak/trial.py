"""One trial: a scenario in a fresh home and repository, killed several times, driven to its end and judged."""

import contextlib
import functools
import importlib
import random
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from graphx.adapters.files.workflows import load_workflow
from graphx.adapters.store.store import SqliteStore
from tests.soak.forks import Forks, import_product
from tests.soak.killer import Blow, Killer
from tests.soak.ledger import BROKEN, ENDLESS, LEFTOVER, LOST, Ledger, judge, judge_questions
from tests.soak.merging import HOOKS, judge_repository
from tests.soak.operators import AtTheCommandLine, Cancelling, OverMcp
from tests.soak.publishing import BRANCH, Publication
from tests.soak.scenarios import SCENARIOS
from tests.soak.spending import Spending, judge_spending
from tests.soak.talking import Talking, judge_talk
from tests.support.codex import CodexHome
from tests.support.opencode import opencode_environment
from tests.support.product import Product, kill
from tests.support.repository import git, write_files

_PATIENCE = 300
# For what is already on its way out, such as a git whose host was killed.
_LAST_BREATH = 5


@dataclass(frozen=True)
class Plan:
    scenario: str
    seed: str
    kills: int
    # Kill only GraphX's own processes.
    gentle: bool = False
    first: Blow | None = None


@dataclass
class Outcome:
    plan: Plan
    kills: Counter
    ambiguities: int
    faults: list = field(default_factory=list)
    # Kept if there is a fault.
    folder: str = ""


@functools.cache
def _empty_store():
    """Also warms this process, so that a fork has nothing left to import or compile."""
    import_product()
    with tempfile.TemporaryDirectory() as folder:
        for scenario in SCENARIOS.values():
            Path(folder, "warm.yaml").write_text(f"version: 1\nname: warm\n{scenario.text}")
            load_workflow("warm.yaml", folder)
        store = SqliteStore(folder)
        store.opened()
        store.close()
        return Path(store.path).read_bytes()


def run_trial(plan, model, keep=True):
    """Call this in a process of its own, which becomes the fork server. `model` has a `url` and a `port`."""
    store, folder = _empty_store(), tempfile.mkdtemp(prefix="graphx-soak-")
    with contextlib.ExitStack() as stack:
        outcome = Trial(plan, folder, store, model, stack).run()
    if outcome.faults and keep:
        outcome.folder = folder
    else:
        shutil.rmtree(folder)
    return outcome


class Trial:
    def __init__(self, plan, folder, store, model, stack):
        self.plan, self.scenario, self.random = plan, SCENARIOS[plan.scenario], random.Random(plan.seed)
        self._tags = "ab"[: self.scenario.runs]
        self._names = [f"{tag}-{name}" for tag in self._tags for name in self.scenario.names.split()]
        self._refused = [f"{tag}-{name}" for tag in self._tags for name in self.scenario.refused.split()]
        self.product = product = Product(folder)
        product.home.mkdir(mode=0o700)
        # Some trials are killed while they make the store.
        if plan.first or self.random.random() < 0.9:
            (product.home / "graphx.db").write_bytes(store)
        write_files(product.repository, {"staged": "mine\n", "README.md": "mine\n", "untracked": "mine\n"})
        git(product.repository, "add", "staged")
        self.ledger, self.forks, self._daemon = Ledger(product.outside), Forks(product), None
        stack.callback(self.forks.close)

        if self.scenario.codex:
            codex = stack.enter_context(CodexHome(product.folder / "user", model))
            product.environment = codex.environment = product.environment | codex.environment
        if self.scenario.opencode:
            product.environment |= opencode_environment(self.scenario.opencode, product.folder / "user", model)
        if self.scenario.questions:
            # Once, and not in every fork.
            importlib.import_module("pydantic_ai.models.openai")
            importlib.import_module("openai.resources.chat")
            product.environment |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "made-up"}
        if self.scenario.stages:
            shutil.copytree(HOOKS / "repository", product.repository / ".git" / "hooks", dirs_exist_ok=True)
        product.environment["PATH"] += f":{Path(__file__).parent / 'bin'}"
        self._publication = Publication(product, stack) if self.scenario.publishes else None
        stack.callback(self._clear)
        if self.scenario.codex == "daemon":
            self._daemon = psutil.Process(codex.start_daemon().pid)
        work = sum(not name.endswith(ENDLESS) for name in self._names)
        choices = {"first": plan.first, "count": plan.kills, "gentle": plan.gentle, "work": work}
        self._killer = Killer(product, self.forks, self.ledger, random.Random(f"kill {plan.seed}"), **choices)
        self._deadline = time.monotonic() + _PATIENCE

    def wait(self, condition):
        while not condition():
            assert time.monotonic() < self._deadline, "the trial hangs"
            self._killer.tend()
            if self._publication:
                self._publication.github.handle_waiting_request()

    def run(self):
        tags, scenario = self._tags, self.scenario
        at_terminal = Talking if scenario.talks else Cancelling if scenario.cancels else AtTheCommandLine
        operator = (OverMcp if scenario.dispatch else Spending if scenario.spends else at_terminal)(self)
        try:
            operator.drive(self.product.workflow(self.scenario.text), tags)
            self.wait(lambda: not self.forks.live)
            faults, branch = self._leftovers(), BRANCH if self._publication else "main"
            faults += self._publication.judge() if self._publication else ()
            faults += self._breaks(tags)
            lines, values = self.ledger.lines(), str(self.product.sql("SELECT value FROM v_nodes"))
            faults += judge(lines, {name: self._place_of(name) for name in self._names}, values)
            faults += judge_questions(lines, scenario.questions, values)
            if scenario.spends:
                faults += judge_spending(lines, self.product)
            if scenario.talks:
                faults += judge_talk(
                    lines, str(self.product.sql("SELECT detail FROM v_events WHERE kind LIKE 'decision.%'"))
                )
            faults += judge_repository(self.product, lines, scenario.commits, bool(scenario.stages), branch)
        except AssertionError as error:
            faults = [(BROKEN, str(error))]
        return Outcome(self.plan, self._killer.kills, len(operator.answers), faults)

    def _place_of(self, name):
        if self._publication:
            return self._publication.pushed_files()
        kept = self.product.home.glob(f"worktrees/**/{name}.txt") if name in self._refused else ()
        return next((file.parent for file in kept), self.product.repository)

    def _leftovers(self):
        self._killer.rest()
        deadline = time.monotonic() + _LAST_BREATH
        while (left := self._strays()) and time.monotonic() < deadline:
            self.forks.tend()
        return [(LEFTOVER, each) for each in left]

    def _strays(self):
        found = []
        for process in self.forks.descendants():
            with contextlib.suppress(psutil.Error):
                is_daemons = self._daemon in (process, *process.parents())
                if not is_daemons or "GRAPHX_ATTEMPT" in process.environ():
                    found.append(" ".join(process.cmdline()))
        return found

    def _breaks(self, tags):
        sql, repository = self.product.sql, self.product.repository
        ending = ("cancelled" if self.scenario.cancels else "succeeded", None)
        ending = ("failed", "stale_evidence") if self.scenario.refused else ending
        expected = {
            "runs": (sql("SELECT status, error_code FROM v_runs"), [ending] * len(tags)),
            "refused work": ([name for name in self._refused if (repository / f"{name}.txt").exists()], []),
            "leases": (sql("SELECT * FROM leases"), []),
            "the store": (sql("PRAGMA integrity_check"), [("ok",)]),
            "a traceback": ("Traceback" in self.forks.stderr.read_text(), False),
        }
        for what, (found, wanted) in expected.items():
            if found != wanted:
                yield BROKEN, f"{what}: {found}"
        status = set(git(repository, "status", "--short").splitlines())
        if missing := {"A  staged", " M README.md", "?? untracked"} - status:
            yield LOST, f"the user's own work: {missing}"

    def _clear(self):
        kill(*self.forks.freeze())
        while self.forks.live:
            self.forks.tend()
