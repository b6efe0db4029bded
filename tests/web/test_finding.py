"""Addresses, searches and the list of what needs a person. Real Chromium, and real runs."""

import re

import pytest
from playwright.sync_api import expect

from graphx.protocol.decisions import Answer
from tests.cli.workflows import APPROVAL
from tests.support.repository import make_repository
from tests.support.waiting import wait_for
from tests.web.reading import DONE, box, card, field, open_tab, press, status
from tests.web.site import Site

pytestmark = pytest.mark.slow

TASK = """
    version: 1
    name: %s
    inputs: {task: string, fine: {type: boolean, default: true}}
    nodes:
      done: {type: terminal, outcome: success, when: inputs.fine}
      broken: {type: terminal, outcome: failure, when: not inputs.fine}
"""
ASKING = f"nodes:\n  ok: {{type: approval, prompt: Go on}}\n  {DONE % 'ok'}"
# Headless Chromium has no desktop to show one on.
RECORD_NOTIFICATIONS = """
    window.notices = [];
    window.Notification = class extends EventTarget {
      static permission = "default";
      static requestPermission = async () => (Notification.permission = "granted");
      constructor(title, options) { super(); notices.push(Object.assign(this, { title }, options)); }
    };
"""


@pytest.fixture
def site(product):
    """Its own, so that it has only the test's runs."""
    return Site(product)


def stop(site):
    site.process.terminate()
    site.process.wait()


def test_the_place_and_what_was_typed_survive_a_restart_of_the_server(page, site, local):
    run = local.run(APPROVAL)["run"]
    local.run(TASK % "newer", {"task": "x"})
    page.goto(site.link(run, view="timeline", node="edit"))
    field(page, "count").fill("12")
    assert "token" not in page.url
    stop(Site(local.product))
    stop(site)
    expect(page.locator("#trouble")).to_contain_text("is not answering")
    again = Site(local.product)
    assert again.port == site.port and again.token != site.token

    page.reload()
    expect(page.get_by_role("form", name="Reconnect")).to_be_visible()
    page.get_by_label("Address").fill(site.url)
    press(page, "Reconnect")
    expect(page.locator("#lock")).to_contain_text("not the address of the server that runs now")
    # As `graphx ui` does by itself.
    page.context.new_page().goto(again.url)

    expect(page.locator(".inspector h2")).to_have_text("edit")
    expect(page.get_by_role("tab", name="Timeline")).to_have_attribute("aria-selected", "true")
    expect(field(page, "count")).to_have_value("12")
    stop(again)
    third = Site(local.product)
    page.get_by_label("Address").fill(third.url)
    press(page, "Reconnect")
    press(page, "Approve")
    expect(status(page)).to_have_text("Succeeded")
    assert local.report(run)["output"] == {"count": 12}


@pytest.mark.parametrize("as_item", [str, lambda path: {"language": "python", "owner": "team", "file": path}])
def test_items_are_told_apart_and_found_by_their_whole_name_and_failures_are_counted(
    page, site, local, as_item
):
    paths = [f"services/billing/src/main/python/adapters/persistence/module_{at}/store.py" for at in range(30)]
    text = """
        inputs: {items: array}
        nodes:
          scan: {type: map, over: inputs.items, nodes: {look: {type: gate, condition: index % 10 != 7}}}
          done: {type: terminal, outcome: success, always: [scan]}
    """
    page.goto(site.link(local.run(text, {"items": list(map(as_item, paths))})["run"]))
    expect(box(page, "scan").get_by_role("link", name=re.compile(r"item \[17\].*module_17"))).to_be_visible()
    box(page, "scan").get_by_role("link", name="3 failed").click()
    expect(page.locator(".nodes .row .item")).to_contain_text([paths[7], paths[17], paths[27]])

    page.get_by_label("State").select_option("")
    page.get_by_label("Find a node").fill(paths[23])
    for _ in ("as typed", "reloaded"):
        expect(page.locator(".nodes .row .name")).to_have_text(["scan[23]/look"])
        page.reload()


def test_runs_are_searched_and_filtered_and_namesakes_are_told_apart(page, site, local):
    shop, blog = (make_repository(local.product.folder / owner / "api") for owner in ("shop", "blog"))
    made = [
        local.run(TASK % workflow, inputs, directory=repository)["run"]
        for workflow, repository, inputs in (
            ("fix", shop, {"task": "Round the Größe of 100% of carts"}),
            ("fix", blog, {"task": "Escape <b>titles</b>", "fine": False}),
            ("review", shop, {"task": "Round prices"}),
        )
    ]
    page.goto(site.url)
    links, search = page.locator("#runs li a"), page.get_by_label("Search runs")

    def expect_runs(*places):
        expect(links.locator("code")).to_have_text([made[at][:6] for at in places])

    expect(links).to_contain_text(["shop/api", "blog/api", "shop/api"])
    expect(links.nth(1)).to_contain_text("task=Escape <b>titles</b>")
    for text, places in {
        "round": (2, 0),
        "GRÖßE 0%": (0,),
        "blog": (1,),
        made[2][:5]: (2,),
        '" OR': (),
    }.items():
        search.fill(text)
        expect_runs(*places)
    search.fill("round")
    page.get_by_label("Workflow", exact=True).select_option("fix")
    expect_runs(0)
    page.reload()
    expect_runs(0)
    page.go_back()
    expect_runs(2, 0)
    search.fill("")
    page.get_by_label("Repository", exact=True).select_option(label="shop/api")
    expect_runs(2, 0)
    page.get_by_label("Repository", exact=True).select_option("")
    page.get_by_label("Status", exact=True).select_option("failed")
    expect_runs(1)
    links.click()
    open_tab(page, "Inputs")
    expect(page.locator(".views .entries")).to_contain_text("Escape <b>titles</b>")
    expect_runs(1)


def test_one_list_has_all_that_needs_a_person_across_runs(page, site, local):
    first = local.run(APPROVAL)["run"]
    local.run(TASK % "ended", {"task": "x"})
    second = local.run(ASKING, directory=make_repository(local.product.folder / "other"))["run"]
    page.goto(site.url)
    page.get_by_role("link", name="Needs you 2").click()
    expect(page.locator(".inbox .row .name")).to_have_text(["Approval: ok", "Approval: ship"])

    local.decide(second, Answer("ok", True))

    expect(page.locator(".inbox .row .name")).to_have_text(["Approval: ship"])
    page.locator(".inbox .row").click()
    expect(card(page, "Approval: ship")).to_be_visible()
    assert first in page.url


def test_a_desktop_notification_tells_once_of_a_new_need_if_it_is_allowed(page, site, local):
    page.add_init_script(RECORD_NOTIFICATIONS)
    page.goto(f"{site.url}#view=needs")
    expect(page.locator(".inbox")).to_contain_text("No run needs you")
    local.run(ASKING)
    expect(page.locator(".inbox .row")).to_have_count(1)
    press(page, "Notify me")
    expect(page.locator(".inbox")).to_contain_text("Desktop notifications are on")

    run = local.run(APPROVAL)["run"]

    wait_for(lambda: page.evaluate("notices.length"))
    with page.expect_response("**/api/needs"):
        pass
    assert page.evaluate("notices.map((it) => [it.title, it.body])") == [
        ["workflow needs you", "Approval: ship"]
    ]
    page.evaluate("notices[0].onclick()")
    expect(page.locator(".title")).to_contain_text(run)
