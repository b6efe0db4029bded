"""Questions, guidance and pauses on the page. The agent is the real Codex, on a scripted model."""

import pytest
from playwright.sync_api import expect

from tests.agents import conftest
from tests.mcp.test_talking import ASKS, asking
from tests.support.scripted_model import ask_user
from tests.support.waiting import wait_for
from tests.web.reading import HOSTILE, press, status
from tests.web.site import Site

codex, model = conftest.codex, conftest.model
pytestmark = pytest.mark.slow


@pytest.fixture
def site(product, codex):
    """Its own, so that the hosts that it starts find this Codex."""
    return Site(product)


def test_a_question_is_text_and_an_answer_is_kept_until_it_is_sent(page, site, product, model):
    model.script = asking(ask_user(HOSTILE, "<b>SQLite</b>", "Postgres"), ask_user("Its name?"))
    run, _ = product.detach(ASKS)
    page.goto(site.link(run))
    card = page.get_by_role("region", name="Question: work")
    expect(card.locator(".message")).to_have_text(f"work asks: {HOSTILE}")
    card.get_by_label("Your own words").fill("in WAL mode")
    page.reload()
    card.get_by_role("radio", name="<b>SQLite</b>").check()
    press(page, "Answer")

    card.get_by_label("Your answer").fill("a long thought")
    assert page.get_by_text("Not sent").count() == 0
    product.cli("tell", run, "work", "shop")

    expect(status(page)).to_have_text("Succeeded")
    expect(page.get_by_role("alert", name="Not sent")).to_contain_text("a long thought")
    _, first, second = model.requests[-1].prompts
    assert "<b>SQLite</b>\n\nin WAL mode" in first and "shop" in second


def test_an_agent_is_guided_and_the_run_is_paused_and_resumed(page, site, product, model):
    released = []
    model.script = lambda _: wait_for(lambda: released, timeout=100) and "Done."
    run, _ = product.detach("""
        nodes:
          work: {type: agent, prompt: Work.}
          after: {type: command, run: [touch, after], needs: [work]}
          done: {type: terminal, outcome: success, needs: [after]}
    """)
    wait_for(lambda: model.requests)
    page.goto(site.link(run))
    page.get_by_label("Guidance").fill("Use tabs.")
    press(page, "Send")
    expect(page.get_by_label("Guidance")).to_have_value("")
    page.get_by_label("Guidance").fill("Too late.")
    press(page, "Pause")
    expect(status(page)).to_have_text("Paused")
    released.append(True)
    product.wait_for_run(run, "waiting")
    assert not (product.repository / "after").exists()

    press(page, "Resume")
    expect(status(page)).to_have_text("Succeeded")
    press(page, "Send")

    expect(page.locator(".guidance .fault")).to_contain_text("cannot hear this")
    expect(page.get_by_label("Guidance")).to_have_value("Too late.")
    assert "".join(model.requests[-1].prompts).count("Use tabs.") == 1
