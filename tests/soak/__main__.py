"""`make soak`. docs/soak.md says what it does."""

import argparse
import sys

from tests.soak.campaign import Campaign
from tests.soak.scenarios import SCENARIOS

parser = argparse.ArgumentParser("make soak", description="Kill GraphX with SIGKILL, and judge what it did.")
parser.add_argument("--seed", default="1")
parser.add_argument("--kills", type=int, default=1000, help="the least in all; half as many follow the sweep")
parser.add_argument("--workers", type=int, default=3)
parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="only this one; may be repeated")
parser.add_argument("--no-sweep", action="store_true", help="only the random trials")
options = parser.parse_args()
scenarios = options.scenario or list(SCENARIOS)


def show(outcome):
    for kind, detail in outcome.faults:
        print(f"{kind}: {detail}\n  {outcome.plan}\n  kept in {outcome.folder}", flush=True)
    if len(campaign.outcomes) % 25 == 0:
        print(f"... {campaign.kills.total()} kills in {len(campaign.outcomes)} trials", flush=True)


print(f"Seed {options.seed}. Codex is the real binary, with a scripted model.", flush=True)
with Campaign(options.workers, show) as campaign:
    if not options.no_sweep:
        campaign.sweep(options.seed, scenarios)
        campaign.sweep_merges(options.seed, scenarios)
    campaign.scatter(options.seed, scenarios, max(options.kills - campaign.kills.total(), options.kills // 2))
print(campaign.summary())
sys.exit(1 if campaign.faults else 0)
