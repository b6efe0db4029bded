"""An external node ships no build that is older than an agent's edit, and a set-up holds nothing up."""

import pytest

from graphx.protocol.decisions import Resolve
from tests.support.repository import write_files

FILES = {
    ".gitignore": "dist\napp\n.env\n*.egg-info\n.cache\nconfig.status\n",
    "Makefile": "app: README.md\n\tcp README.md app\nlint:\n\ttrue\n",
    "ci.sh": "cp README.md dist",
}
# What a shell runs is not known by its words.
SEND = 'sh -c "echo sent"'
BUSY = "mkdir .cache dist; for n in $(seq 12); do touch .cache/$n; done; cp README.md dist/x"


def run(local, agent, first, tests, ship="true", edited="README.md"):
    write_files(local.repository, FILES)
    return local.run(f"""
    nodes:
      first: {{type: command, run: '{first}'}}
      edit: {{{agent(f"echo new > {edited}; echo ok")}, needs: [first]}}
      tests: {{type: verifier, needs: [edit], run: '{tests}'}}
      ship: {{type: command, needs: [tests], sideEffect: external, run: '{ship} >> $OUTSIDE/ledger'}}
      done: {{type: terminal, outcome: success, needs: [ship]}}
    """)


@pytest.mark.parametrize(
    ("first", "tests", "ship"),
    [
        ("cp README.md app", "true", "cat app"),
        ("cp README.md app", "test -s app", SEND),
        ("make", "make lint", SEND),
        ("make app NAME=installer", "true", SEND),
        (BUSY, "touch dist/tests.log", SEND),
    ],
)
def test_a_build_older_than_an_agents_edit_ships_only_on_a_persons_word(
    local, agent, ledger, first, tests, ship
):
    report = run(local, agent, first, tests, ship)
    assert ([each["kind"] for each in report["attention"]], ledger()) == (["stale_build"], [])
    assert local.decide(report["run"], Resolve("ship", "accept"))["outcome"] == "success"
    assert len(ledger()) == 1


@pytest.mark.parametrize(
    ("first", "tests", "ship", "edited", "shipped"),
    [
        ("echo key > .env; mkdir a.egg-info; touch a.egg-info/x config.status", "true", "cat .env", "f", "key"),
        ("cp README.md dist", "sh ci.sh", "cat dist", "README.md", "new"),
        ("make", "make", "cat app", "notes", "scratch"),
        ("make", "true", "git config core.bare", "README.md", "false"),
    ],
)
def test_a_set_up_or_a_build_that_is_up_to_date_or_not_shipped_holds_nothing_up(
    local, agent, ledger, first, tests, ship, edited, shipped
):
    assert (run(local, agent, first, tests, ship, edited)["outcome"], ledger()) == ("success", [shipped])
