"""Times examples/migration against its ideal schedule, with the real Codex and a SCRIPTED model that sleeps.

    .venv/bin/python -m benchmarks.migration [--seconds 30] [--packages 40] [--width 8]

The ideal counts only the sleeps, so Codex, git and the tests all count against GraphX.
"""

import argparse
import heapq
import json
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.codex import CodexHome
from tests.support.repository import git
from tests.support.scripted_model import ScriptedModel
from tests.templates import migration

MOST_ROUNDS = 3


def rounds_needed(number):
    """One package in twenty never passes, and one in five needs a second round."""
    return 99 if number % 20 == 7 else 2 if number % 5 == 0 else 1


def ideal_seconds(numbers, width, seconds):
    """Each package starts, in order, the moment that a place is free."""
    free_at = [0.0] * width
    for number in numbers:
        heapq.heapreplace(free_at, free_at[0] + min(rounds_needed(number), MOST_ROUNDS) * seconds)
    return max(free_at)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=30, help="how long each agent turn sleeps")
    parser.add_argument("--packages", type=int, default=40)
    parser.add_argument("--width", type=int, default=8, help="packages in progress at once, up to 16")
    options = parser.parse_args()
    numbers = range(1, options.packages + 1)

    def script(request):
        if not request.step:
            time.sleep(options.seconds)
        return migration.reply(request, rounds_needed(migration.number_of(request)))

    with (
        tempfile.TemporaryDirectory(prefix="graphx-migration-") as folder,
        ScriptedModel(script) as model,
        CodexHome(Path(folder, "home"), model) as codex,
    ):
        app = migration.make_scratch(Path(folder, "shop"), options.packages, codex.environment)

        def graphx(*arguments, code=0):
            command = ["graphx", *arguments, "--json"]
            done = subprocess.run(command, cwd=app, env=codex.environment, input=b"", capture_output=True)
            assert done.returncode == code, (done.stdout + done.stderr).decode()[-4000:]
            return json.loads(done.stdout)

        began = time.monotonic()
        run = graphx("run", migration.WORKFLOW, "-i", f"width={options.width}", code=4)["run"]
        asked = time.monotonic() - began
        graphx("approve", run, "ship")
        report = graphx("resume", run)
        wall = time.monotonic() - began
        pushed = int(git(app.parent / "origin.git", "rev-list", "--count", "migration")) - 1

    assert pushed == sum(rounds_needed(number) <= MOST_ROUNDS for number in numbers)
    ideal = ideal_seconds(numbers, options.width, options.seconds)
    print(report["output"]["report"])
    print(f"ideal schedule   {ideal:7.1f} s  ({options.width} at once, {options.seconds:g} s a turn)")
    print(f"to the approval  {asked:7.1f} s  {asked / ideal - 1:+.1%}")
    print(f"to the outcome   {wall:7.1f} s  {wall / ideal - 1:+.1%}  (goal: within 15%)")


if __name__ == "__main__":
    main()
