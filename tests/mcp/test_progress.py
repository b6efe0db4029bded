"""The progress view says all that a controller needs for its next step."""

from tests.mcp.client import size
from tests.mcp.test_approvals import SHIP
from tests.support.waiting import wait_for


def test_an_approval_comes_with_its_fields(client, start):
    run = start(SHIP)

    for view in (client.call("next", run=run), client.call("status", run=run, path="ship")):
        fields = view["attention"][0]["fields"]
        assert fields["channel"]["enum"] == ["beta", "stable"] and fields["share"]["default"] == 10


def test_fields_that_do_not_fit_can_be_read_whole(client, start):
    run = start(SHIP.replace("[beta, stable]", str([f"channel{number}" for number in range(900)])))

    view = client.call("next", run=run)

    assert size(view) < 2000 and view["attention"][0]["omitted"] == ["fields"]
    assert "channel899" in client.call("status", run=run, path="ship", part="message")["text"]


def test_a_cancel_that_leaves_a_node_ambiguous_is_named_until_the_run_ends(client, start, workspace):
    run = start(
        """
        nodes:
          deploy: {type: command, sideEffect: external, run: "touch $OUTSIDE/deploying; sleep 600"}
          done: {type: terminal, outcome: success, needs: [deploy]}
    """.replace("$OUTSIDE", str(workspace.parent))
    )
    wait_for((workspace.parent / "deploying").exists)

    for view in (client.call("cancel", run=run), client.call("next", run=run), client.call("status", run=run)):
        assert (view["status"], view["cancelling"]) == ("ambiguous", True)
        assert "cancelled" in view["next"] and "graphx_resolve" in view["next"]
    client.call("resolve", run=run, path="deploy", action="fail")

    end = client.call("next", run=run)
    assert (end["status"], end["outcome"]) == ("cancelled", None) and "cancelling" not in end
