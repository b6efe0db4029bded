"""Show the workflow, the ledger and the complaints of one seed."""

import sys
import tempfile

import yaml

from tests.promise.trials import PRESENT, play


def show(trial):
    print(yaml.safe_dump(trial.workflow["nodes"], sort_keys=False, default_flow_style=None, width=200))
    for time, entry in enumerate(trial.ledger):
        print(time, *(f"{key}={value}" for key, value in entry.items() if value not in (None, set())))
    print(*trial.complaints, sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        show(*play(PRESENT, folder, [int(sys.argv[1])]))
