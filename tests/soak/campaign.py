"""Trials on several fork servers: sweeps over every commit and each stage of a merge, then random ones."""

import itertools
import multiprocessing
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from types import SimpleNamespace

from tests.soak.killer import AFTER, BEFORE, Blow
from tests.soak.ledger import BROKEN, FAULTS
from tests.soak.merging import STAGING
from tests.soak.scenarios import SCENARIOS, script
from tests.soak.trial import Plan, run_trial
from tests.support.scripted_model import ScriptedModel

_KILLS_A_TRIAL = 5
_KILLS_A_MERGE_TRIAL = 3


class Campaign:
    def __init__(self, workers, on_outcome=lambda outcome: None):
        self._workers, self._on_outcome = workers, on_outcome
        self.outcomes = []
        self.boundaries = Counter()

    def __enter__(self):
        self._model = ScriptedModel(script)
        self._pool = ProcessPoolExecutor(self._workers, multiprocessing.get_context("spawn"))
        return self

    def __exit__(self, *_):
        self._pool.shutdown(cancel_futures=True)
        self._model.close()

    def submit(self, plan, trial=run_trial):
        return self._pool.submit(trial, plan, SimpleNamespace(url=self._model.url, port=self._model.port))

    def sweep(self, seed, scenarios):
        """Strike first at commit 1, 2, ... of a run, until one ends before its turn. Later kills are random."""

        def boundaries(scenario, when):
            for number in itertools.count(1):
                name = f"{seed} {scenario} {when} {number}"
                gentle = (number + (when == AFTER)) % 2 == 0
                outcome = yield Plan(scenario, name, _KILLS_A_TRIAL, gentle, Blow(number, when))
                if not outcome.kills:
                    return
                self.boundaries[scenario] += 1

        self._follow([boundaries(scenario, when) for scenario in scenarios for when in (BEFORE, AFTER)])

    def sweep_merges(self, seed, scenarios):
        """Likewise in each stage of a merge, with one series for the host alone and one for everything."""

        def stage(scenario, when, everything):
            # Staging has hundreds of effects, so there the two series take turns.
            first, step = (1 + everything, 2) if when == STAGING else (1, 1)
            for number in itertools.count(first, step):
                name = f"{seed} {scenario} {when} {number}"
                blow = Blow(number, when, everything)
                outcome = yield Plan(scenario, name, _KILLS_A_MERGE_TRIAL, not everything, blow)
                if not outcome.kills:
                    break
            if number == first:
                outcome.faults.append((BROKEN, f"no kill was made {when}"))
                self._on_outcome(outcome)

        self._follow(
            [
                stage(scenario, when, everything)
                for scenario in scenarios
                for when in SCENARIOS[scenario].stages
                for everything in (False, True)
            ]
        )

    def scatter(self, seed, scenarios, kills):
        """Take the scenarios in turn, until there have been `kills` more kills."""
        goal, turns = self.kills.total() + kills, enumerate(itertools.cycle(scenarios))

        def plans():
            while self.kills.total() < goal:
                number, scenario = next(turns)
                gentle = number // len(scenarios) % 4 == 3
                yield Plan(scenario, f"{seed} {number}", 2 * _KILLS_A_TRIAL, gentle)

        self._follow([plans() for _ in range(self._workers)])

    def _follow(self, series):
        """Each of `series` yields plans, and is sent their outcomes."""
        running, ready = {}, [(each, None) for each in series]
        while ready:
            for plans, outcome in ready:
                try:
                    running[self.submit(plans.send(outcome))] = plans
                except StopIteration:
                    continue
            done = wait(running, return_when=FIRST_COMPLETED).done
            ready = [(running.pop(future), future.result()) for future in done]
            for _, outcome in ready:
                self.outcomes.append(outcome)
                self._on_outcome(outcome)

    @property
    def kills(self):
        return sum((outcome.kills for outcome in self.outcomes), Counter())

    @property
    def faults(self):
        return [(*fault, each.plan, each.folder) for each in self.outcomes for fault in each.faults]

    def summary(self):
        victims, moments, scenarios = Counter(), Counter(), Counter()
        for outcome in self.outcomes:
            scenarios[outcome.plan.scenario] += outcome.kills.total()
            for (victim, when), count in outcome.kills.items():
                victims[victim] += count
                moments[when] += count
        gentle = [each for each in self.outcomes if each.plan.gentle]
        faults = Counter(fault[0] for fault in self.faults)
        return "\n".join(
            [
                f"{self.kills.total()} kills in {len(self.outcomes)} trials",
                f"  of: {_listed(victims)}",
                f"  when: {_listed(moments)}",
                f"  in: {_listed({name: scenarios[name] for name in SCENARIOS if name in scenarios})}",
                f"{self.boundaries.total()} commit boundaries swept",
                f"{sum(each.ambiguities for each in self.outcomes)} ambiguous attempts resolved",
                f"  {sum(each.ambiguities for each in gentle)} of them in the {len(gentle)} trials"
                f" ({sum(each.kills.total() for each in gentle)} kills) that killed only GraphX itself",
                *(f"{faults[name]} {name}" for name in FAULTS),
            ]
        )


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in counts.items())
