"""A decision on the page is about what was on the screen. Real Chromium, and real runs."""

import pytest
from playwright.sync_api import expect

from graphx.protocol.decisions import Answer, Cancel, Resolve
from tests.cli.workflows import APPROVAL
from tests.support.waiting import wait_for
from tests.web.reading import DONE, NoNews, box, button, card, field, file_titles, middle_of, press, status

pytestmark = pytest.mark.slow

THREE = """
    nodes:
      each:
        type: map
        over: '["a", "b", "c"]'
        nodes: {ok: {type: approval, prompt: "Take {{ item }}?"}}
      done: {type: terminal, outcome: success, always: [each]}
"""
# Each try edits, and then dies with its supervisor.
TORN = f"""
    nodes:
      edit: {{type: command, run: "echo torn >> half.txt; kill -9 $PPID"}}
      {DONE % "edit"}
"""
FIELDS = """
    nodes:
      ship:
        type: approval
        prompt: Ship it?
        output:
          copies: {type: integer, default: 2}
          tags: {type: array, items: {type: string}, default: []}
          label: {type: string, default: usual}
      done: {type: terminal, outcome: success, needs: [ship]}
      refused: {type: terminal, outcome: failure, when: not ship.passed}
"""
TWO_STAGES = """
    nodes:
      edit: {type: command, run: "echo new > new.txt"}
      ship: {type: approval, prompt: "Ship it?", needs: [edit]}
      hold: {type: approval, needs: [ship], expires: false}
      done: {type: terminal, outcome: success, needs: [hold], output: {note: "{{ ship.note }}"}}
"""


def decided(runs, run):
    return [(each.kind, each.path) for each in runs.client.decisions(run)]


def torn_run(runs):
    run = runs.start(TORN)
    runs.client.detach(run)
    wait_for(lambda: runs.report(run)["status"] == "ambiguous")
    return run


def attempts_of(runs, run):
    return [each.status for each in runs.client.attempts(run, "edit")]


def three_cards(page, site, runs):
    run = runs.run(THREE)["run"]
    page.set_viewport_size({"width": 1400, "height": 1600})
    page.goto(site.link(run))
    return run, *(card(page, f"Approval: each[{at}]/ok") for at in range(3))


@pytest.mark.parametrize(("label", "kind"), [("Approve", "decision.approve"), ("Reject", "decision.reject")])
def test_a_double_click_answers_one_card_however_slow_it_is(page, site, runs, label, kind):
    run, _, second, third = three_cards(page, site, runs)
    page.mouse.dblclick(*middle_of(button(second, label)), delay=150)
    expect(page.locator(".need")).to_have_count(2)

    page.mouse.move(*middle_of(button(third, label)))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    with page.expect_response("**/pulse?*"):
        pass
    assert decided(runs, run) == [(kind, "each[1]/ok")]


def test_a_card_that_has_just_moved_takes_no_click(page, site, runs):
    run, first, _, third = three_cards(page, site, runs)
    expect(button(third, "Approve")).to_be_enabled()

    button(third, "Approve").evaluate(
        "(button) => { document.querySelector('.need .commands').open = true; button.click(); }"
    )

    press(first, "Reject")
    expect(page.locator(".outcome")).to_contain_text(["You rejected it"])
    assert decided(runs, run) == [("decision.reject", "each[0]/ok")]


def test_an_old_card_does_not_approve_newer_files_and_keeps_what_was_typed(page, site, runs):
    run, other = runs.run(APPROVAL)["run"], page.context.new_page()
    for tab in (page, other):
        tab.goto(site.link(run))
        expect(tab.locator(".need .line.added")).to_have_text("+new")
    field(page, "count").fill("1")
    quiet = NoNews(page, "pulse")
    (runs.repository / "new.txt").write_text("other\n")
    field(other, "count").fill("4")
    press(other, "Approve")
    expect(other.locator(".need .line.added")).to_have_text("+other")
    expect(other.locator(".outcome")).to_contain_text("The files have changed since, so it asks again")

    press(page, "Approve")

    expect(page.locator(".outcome")).to_contain_text(
        "Your decision was not used. It now asks about other files"
    )
    assert (runs.report(run)["status"], len(decided(runs, run))) == ("waiting", 1)
    quiet.end()
    expect(page.locator(".need .line.added")).to_have_text("+other")
    expect(field(page, "count")).to_have_value("1")
    press(page, "Approve")
    expect(status(page)).to_have_text("Succeeded")
    assert runs.report(run)["output"] == {"count": 1}


def test_an_old_card_does_not_resolve_a_later_attempt(page, site, runs):
    run, other = torn_run(runs), page.context.new_page()
    for tab in (page, other):
        tab.goto(site.link(run))
        expect(tab.locator(".need .line.added")).to_have_text(["+torn"])
    quiet = NoNews(page, "pulse", "changes")
    other.get_by_role("radio", name="retry").check()
    press(other, "Resolve")
    expect(other.locator(".need .line:is(.added, .same)")).to_have_text([" torn", "+torn"])

    page.get_by_role("radio", name="accept").check()
    press(page, "Resolve")

    expect(page.locator(".outcome")).to_contain_text("It now waits for a decision about another attempt")
    assert attempts_of(runs, run) == ["resolved", "ambiguous"]
    quiet.end()
    expect(page.get_by_role("radio", name="accept")).not_to_be_checked()


def test_a_file_made_while_an_ambiguous_card_is_open_is_listed_before_anything_is_restored(page, site, runs):
    run = torn_run(runs)
    page.goto(site.link(run))
    page.get_by_role("radio", name="restore").check()
    expect(button(page, "Resolve")).to_be_enabled()
    quiet = NoNews(page, "changes")
    (runs.repository / "mine.txt").write_text("my notes\n")

    press(page, "Resolve")

    expect(page.locator(".need .fault")).to_contain_text("changed")
    assert (runs.repository / "mine.txt").read_text() == "my notes\n"
    assert attempts_of(runs, run) == ["ambiguous"]
    quiet.end()
    expect(file_titles(page.locator(".need"))).to_contain_text(["half.txt", "mine.txt"])
    expect(file_titles(page.locator(".need")).last).to_contain_text("changed outside the run")


@pytest.mark.parametrize("action", ["restore", "retry", "accept"])
def test_the_host_too_refuses_a_resolution_of_other_files_than_were_shown(runs, action):
    run = torn_run(runs)
    wait_for(lambda: not runs.report(run)["hostAlive"])
    runs.client.decide(run, Resolve("edit", action, tree=runs.client.changes(run, "edit", 1).tree))
    (runs.repository / "mine.txt").write_text("my notes\n")

    (need,) = runs.follow(run)["attention"]

    assert "the files have changed since you saw" in need["message"]
    assert (attempts_of(runs, run), (runs.repository / "mine.txt").exists()) == (["ambiguous"], True)


def test_a_resolved_attempt_keeps_its_own_diff_and_the_nodes_marks_a_persons_file(page, site, runs):
    run = torn_run(runs)
    runs.decide(run, Resolve("edit", "restore"))
    (runs.repository / "mine.txt").write_text("my notes\n")
    runs.decide(run, Resolve("edit", "accept", attempt=runs.report(run)["attention"][0]["attempt"]))
    for number in (1, 2):
        page.goto(site.link(run, node="edit", attempt=number, tab="diff"))
        expect(page.locator(".inspector .facts").first).to_contain_text(f"attempt {number} of 2")
        expect(file_titles(page.locator(".inspector"))).to_have_text(["half.txt added+1"])
    press(page, "The node as a whole")
    expect(file_titles(page.locator(".inspector"))).to_contain_text(["half.txt", "changed outside the run"])


def test_a_rejection_that_came_after_another_tabs_approval_stays_in_view(page, site, runs):
    run, other = runs.run(APPROVAL)["run"], page.context.new_page()
    for tab in (page, other):
        tab.goto(site.link(run))
    page.get_by_label("Note").fill("Not like this")
    expect(button(page, "Reject")).to_be_enabled()
    quiet = NoNews(page, "pulse")
    field(other, "count").fill("4")
    press(other, "Approve")
    expect(status(other)).to_have_text("Succeeded")

    press(page, "Reject")
    expect(page.locator(".outcome")).to_be_visible()
    quiet.end()

    for _ in ("as it is", "reloaded"):
        expect(status(page)).to_have_text("Succeeded")
        expect(page.locator(".outcome")).to_contain_text("Your decision was not used. It has been approved")
        expect(page.locator(".outcome")).to_contain_text("Not like this")
        page.reload()
    press(page, "Dismiss")
    expect(page.locator(".outcome")).to_have_count(0)


def test_a_cancelled_ambiguous_run_says_so_and_promises_no_other_attempt(page, site, runs):
    run = torn_run(runs)
    page.goto(site.link(run))
    expect(page.locator(".need")).to_contain_text("and run the node again")
    press(page, "Cancel run")
    press(page, "Stop all work")

    expect(status(page)).to_have_text("Cancelling")
    expect(page.locator(".need")).to_contain_text("The run is being cancelled")
    expect(page.locator(".need form")).to_contain_text("The node does not run again")
    assert page.get_by_role("radio", name="retry").count() == 0
    assert "retry" not in page.locator(".need").text_content()
    page.get_by_role("radio", name="restore").check()
    press(page, "Resolve")
    expect(status(page)).to_have_text("Cancelled")
    assert (len(attempts_of(runs, run)), (runs.repository / "half.txt").exists()) == (1, False)


def asked_again(page, site, runs):
    run = runs.run(TWO_STAGES)["run"]
    runs.decide(run, Answer("ship", True, "the old note"))
    (runs.repository / "new.txt").write_text("other\n")
    runs.decide(run, Answer("hold", True))
    page.goto(site.link(run))
    expect(card(page, "Approval: ship").get_by_label("Note")).to_have_value("the old note")
    expect(box(page, "ship")).to_have_attribute("data-state", "waiting")
    page.get_by_label("Note").fill("the new note")
    return run


def test_the_new_note_of_an_approval_that_is_asked_again_is_used(page, site, runs):
    run = asked_again(page, site, runs)
    press(page, "Approve")
    expect(status(page)).to_have_text("Succeeded")
    assert runs.report(run)["output"] == {"note": "the new note"}


def test_an_approval_that_is_rejected_when_asked_again_is_not_green(page, site, runs):
    asked_again(page, site, runs)
    press(page, "Reject")
    expect(status(page)).to_have_text("Failed")
    expect(box(page, "ship")).to_have_attribute("data-state", "unpassed")
    expect(page.locator(".headline")).to_contain_text("ship")
    box(page, "ship").click()
    expect(page.locator(".inspector .entries")).to_contain_text("the new note")


def test_an_old_answer_is_not_what_became_of_a_new_card(page, site, runs):
    runs.decide(asked_again(page, site, runs), Cancel())
    expect(page.locator(".outcome")).to_contain_text("The run has been cancelled")


def test_a_cleared_field_is_not_its_default_and_its_error_comes_into_view(page, site, runs):
    run = runs.run(FIELDS)["run"]
    page.set_viewport_size({"width": 700, "height": 260})
    page.goto(site.link(run))
    copies = page.get_by_label("copies")
    copies.fill("")
    page.get_by_label("label").fill("")
    press(page, "Approve")

    problem = page.locator(".field", has=copies).locator(".problem")
    expect(problem).to_have_text("Fill this in. Write a whole number, such as 3.")
    expect(problem).to_be_in_viewport()
    expect(copies).to_be_focused()
    copies.fill("5")
    expect(problem).to_be_empty()
    press(page, "Approve")
    expect(status(page)).to_have_text("Succeeded")
    assert runs.report(run)["nodes"]["ship"]["value"] == {"note": "", "copies": 5, "tags": [], "label": ""}


def test_a_half_typed_field_does_not_stand_in_the_way_of_a_rejection(page, site, runs):
    run = runs.run(FIELDS)["run"]
    page.goto(site.link(run))
    page.get_by_label("tags").fill('["a", ')
    press(page, "Approve")
    expect(page.locator(".need form")).to_contain_text('Write a list in JSON, such as ["a", "b"].')
    press(page, "Reject")
    expect(status(page)).to_have_text("Failed")
    expect(page.locator(".outcome")).to_contain_text(["You rejected it"])
    expect(page.locator(".outcome .entries")).to_contain_text('["a",')


def test_a_card_whose_diff_is_missing_cannot_approve_and_tries_again(page, site, runs):
    run = runs.run(APPROVAL)["run"]
    page.route("**/changes?*", lambda route: route.fulfill(status=500))
    page.goto(site.link(run))
    field(page, "count").fill("1")
    expect(button(page, "Reject")).to_be_enabled()
    expect(page.locator(".need")).to_contain_text("“Approve” works once the change is shown")
    button(page, "Approve").click(force=True)

    page.unroute("**/changes?*")

    expect(page.locator(".need .line.added")).to_have_text("+new")
    expect(button(page, "Approve")).to_be_enabled()
    assert decided(runs, run) == []


def test_a_card_that_was_settled_in_a_terminal_says_what_became_of_it(page, site, runs):
    run = torn_run(runs)
    page.goto(site.link(run))
    expect(card(page, "Ambiguous: edit")).to_be_visible()
    runs.decide(run, Resolve("edit", "accept"))
    expect(page.locator(".outcome")).to_contain_text("It has been resolved with accept")
