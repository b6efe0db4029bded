"""What `status` says, and how the tree folds."""

import random
import re

import pytest

from graphx.interfaces.cli import tree
from graphx.interfaces.showing import words
from graphx.interfaces.showing.snapshot import Branch
from graphx.interfaces.showing.text import harmless, one_line


def test_a_wide_map_folds_to_its_failures(local, graphx):
    run = local.run(
        """
        inputs: {numbers: {type: array, items: {type: integer}}}
        nodes:
          scan:
            type: map
            over: inputs.numbers
            nodes:
              look: {type: gate, condition: 1 / (item - 1617) < 5}
          done: {type: terminal, outcome: success, needs: [scan]}
        """,
        {"numbers": list(range(1000, 2000))},
    )["run"]
    page = graphx("status").out
    assert "1000/1000  1 failed" in page and "✗ [617] 1617" in page
    assert page.count("Failed") == 1 and "Failed: scan[617]/look (expression)" in page
    assert len(page.splitlines()) < 24
    assert graphx("status", run, "--all").out.count("✓ [") == 999


def test_a_failure_outcome_shows_the_rounds_the_last_verdict_and_the_kept_worktree(local, graphx):
    report = local.run("""
        nodes:
          work:
            type: worktree
            nodes:
              fix:
                type: loop
                max: 2
                nodes:
                  edit: {type: command, run: "echo x >> new.txt"}
                  tests: {type: verifier, run: "echo 3 tests failed; exit 1", needs: [edit]}
          done: {type: terminal, outcome: success, needs: [work]}
          gave_up: {type: terminal, outcome: failure, when: not work.passed}
    """)
    page = graphx("status").out
    assert re.search(r"✗ fix .* 2 rounds", page) and "Outcome: failure" in page
    assert f"│ 3 tests failed\n  graphx logs {report['run']} 'work/fix[2]/tests'" in page
    assert f"cd {report['worktrees']['work']}" in page


def test_a_prompt_cannot_pass_for_a_command_or_reach_the_terminal(local, graphx):
    local.run(
        """
        inputs: {text: string}
        nodes:
          ask: {type: approval, prompt: "{{ inputs.text }}"}
          done: {type: terminal, outcome: success, needs: [ask]}
        """,
        {"text": "Fine?\r  graphx cancel 1\n\x1b[2J\u202e"},
    )
    page = graphx("status").out
    assert "\n  │   graphx cancel 1\n  │ \\x1b[2J\\u202e\n" in page
    assert all(line.isprintable() for line in page.split("\n"))


def test_a_run_with_no_host_says_so(local, graphx):
    run = local.start("nodes: {done: {type: terminal, outcome: success}}")
    assert f"graphx resume {run}" in graphx("status").out
    assert "no host" in graphx("runs").out


@pytest.mark.parametrize("seed", range(20))
def test_folding_fits_counts_every_node_and_keeps_what_needs_a_person(seed):
    chance = random.Random(seed)
    states = chance.choices(["succeeded", "failed", "running", "pending"], k=chance.choice([1, 7, 41, 300]))
    states[chance.randrange(len(states))] = "waiting"
    height = chance.randint(3, 50)
    rows = tree.fit(
        [Branch(f"n{at}", f"n{at}", state, None, None, 0) for at, state in enumerate(states)], height
    )
    shown = [row.branch.state for row in rows if row.branch]
    folded = [int(number) for row in rows if not row.branch for number in re.findall(r"\d+", row.remark[0][0])]
    assert len(rows) <= height and "waiting" in shown
    assert len(shown) + sum(folded) == len(states)


def test_figures_keep_to_their_columns():
    assert [words.duration(each) for each in (0.04, 9.97, 59.9, 61, 3661, 90000)] == [
        "0.0s", "10s", "59s", "1m01s", "1h01m", "1d01h"
    ]  # fmt: skip
    assert [words.amount(each) for each in (999, 12_400, 999_990)] == ["999", "12.4k", "1.0M"]
    assert [words.fitted(each, 7) for each in ("模块", "src/file_17", "模块模块模块")] == [
        "模块   ",
        "src…_17",
        "模…模块",
    ]


def test_no_control_character_survives():
    every = "".join(map(chr, range(0xA0)))
    assert harmless(every).replace("\n", "").replace("\t", "").isprintable()
    assert one_line(f"\x1b[31mred\x1b[0m\r\n{every}", 20).startswith("red \\x00")
