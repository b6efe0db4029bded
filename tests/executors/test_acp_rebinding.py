"""A host that dies before it has committed an agent's session leaves the attempt to be bound again."""

import json
import sys
from contextlib import closing

from graphx.protocol.execution import Answered
from tests.executors import acp_agent
from tests.executors.acp_harness import Harness
from tests.support.waiting import wait_for


def test_a_process_that_a_dead_host_launched_does_not_end_its_successors_turn(tmp_path):
    begun, go = tmp_path / "begun", tmp_path / "go"
    work = {"shell": f"touch {begun}; until [ -e {go} ]; do sleep 0.02; done"}
    plan = {"session/prompt": [work, acp_agent.say("done"), acp_agent.end()]}
    with closing(Harness(tmp_path)) as harness:
        job = harness.job("work", command=(sys.executable, acp_agent.__file__, "/dev/null", json.dumps(plan)))
        abandoned = harness.open(job)
        abandoned.bind()
        execution = harness.start(job)
        wait_for(begun.exists)
        # Only now does the first process see that its host is gone, as if it had been slow to start.
        abandoned._process.communicate()
        go.touch()
        assert harness.finish(job, execution) == Answered("done")
