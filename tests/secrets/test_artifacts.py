"""Artifacts stay exact, in a private folder, and no report tells what is in one."""

import json
import stat
from pathlib import Path

from tests.secrets.conftest import TOKEN, left_behind

HANDING_ON = """
secrets: [TOKEN]
nodes:
  write:
    type: command
    sideEffect: none
    run: echo "$TOKEN" > "$GRAPHX_ARTIFACTS/$TOKEN.txt"
  read: {type: command, sideEffect: none, run: 'grep -rH . "$GRAPHX_ARTIFACTS"', needs: [write]}
  done: {type: terminal, outcome: success, needs: [read], output: {said: "{{ read.stdout }}"}}
"""


def test_a_secret_in_an_artifact_stays_there_even_in_a_home_that_others_can_read(local, token):
    local.product.environment["TOKEN"] = TOKEN
    local.product.home.mkdir(exist_ok=True)
    local.product.home.chmod(0o755)
    report = local.run(HANDING_ON)
    folder, run = Path(report["artifacts"]), report["run"]
    assert (folder / f"{TOKEN}.txt").read_text() == f"{TOKEN}\n"
    assert report["output"]["said"].strip().endswith("/***.txt:***")
    asked = (("status", run), ("logs", run, "read"), ("receipt", run))
    shown = [json.dumps(report), *(local.product.cli(*each).stdout for each in asked)]
    assert TOKEN not in "".join([*shown, left_behind(local.product)])
    # Earlier versions, the list of names and what was taken back are beside the folder.
    assert any(stat.S_IMODE(each.stat().st_mode) == 0o700 for each in folder.parents[:2])
