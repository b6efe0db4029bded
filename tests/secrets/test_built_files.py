"""What a run remembers of its builds holds no secret."""

import os

import pytest

from tests.secrets.conftest import left_behind
from tests.support.repository import write_files

HOST = "our-private-host.io"
BUILD = 'build: {type: command, run: [sh, -c, "mkdir dist; touch dist/app", "{{ inputs.host }}"]}'


@pytest.mark.parametrize("nodes", [BUILD, f"work: {{type: worktree, nodes: {{{BUILD}}}}}"])
def test_a_secret_in_a_builds_command_is_not_stored_as_the_name_of_a_script(local, nodes):
    os.environ["HOST"] = HOST
    write_files(local.repository, {".git/info/exclude": "dist\n"})
    done = f"done: {{type: terminal, outcome: success, needs: [{nodes.partition(':')[0]}]}}"
    report = local.run(f"secrets: [HOST]\ninputs: {{host: string}}\nnodes: {{{nodes}, {done}}}", {"host": HOST})
    assert report["outcome"] == "success" and HOST not in left_behind(local.product)
