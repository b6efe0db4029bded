"""The templates' input `ask`."""

import pytest

from graphx.adapters.files.workflows import TEMPLATES
from graphx.protocol.decisions import Tell
from tests.support.scripted_model import ask_user, steps
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_an_implementer_asks_unless_that_is_turned_off(local, template, model):
    asks = steps(ask_user("Which?"))
    model.script = lambda request: asks(request) if "Call `ask_user`" in request.prompt else request.prompt

    run = template("sequential", prompts=["Build it"])["run"]
    assert local.decide(run, Tell("steps[0]/step", "this one"))["output"]["answer"].endswith("this one")

    unattended = template("sequential", prompts=["Build it"], ask=False)["output"]["answer"]
    assert "only.\nNobody can answer questions.\nSay what" in unattended
    assert "ask_user" not in str(model.requests[-1].body)


def test_a_controller_still_gets_the_implementers_task(local, template):
    run = local.start((TEMPLATES / "review.yaml").read_text(), {"task": "Build it"}, dispatch="controller")
    local.client.detach(run)

    def offered():
        return local.product.sql("SELECT input FROM attempts WHERE status = 'offered'")

    wait_for(offered, "a ticket")
    assert "Nobody can answer questions" in offered()[0][0]
