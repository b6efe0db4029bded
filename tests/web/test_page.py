"""The page in real Chromium, against real runs."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from graphx.protocol import limits
from graphx.protocol.decisions import Answer
from tests.support.product import kill
from tests.support.waiting import wait_for
from tests.web.reading import DONE, HOSTILE, box, open_tab, press, status

pytestmark = pytest.mark.slow


def test_a_live_run_is_followed_and_then_approved_by_keyboard(page, site, runs):
    run = runs.start(f"""
        nodes:
          build:
            type: command
            run: |
              await() {{ until [ -e "$OUTSIDE/$1" ]; do sleep 0.02; done; }}
              echo compiling >&2; await second; echo linking >&2; await last; echo built > app.txt
          ship:
            type: approval
            needs: [build]
            prompt: Ship it?
            output:
              copies: integer
              channel: {{enum: [beta, stable]}}
              loud: {{type: boolean, default: false}}
          {DONE % "ship"}
    """)
    runs.client.detach(run)
    page.goto(site.url)
    expect(box(page, "build")).to_have_attribute("data-state", "running")
    expect(page.locator(".log")).to_have_text("compiling")
    (runs.outside / "second").touch()
    expect(page.locator(".log")).to_have_text("compiling linking")
    expect(box(page, "build")).to_contain_text("linking")
    (runs.outside / "last").touch()
    expect(page.locator(".headline")).to_have_text("It needs your approval at ship.")
    expect(box(page, "build")).to_have_attribute("data-state", "succeeded")
    card = page.get_by_role("region", name="Approval: ship")
    expect(card.locator(".line.added")).to_have_text("+built")

    card.locator("form").get_by_label("copies").fill("many")
    card.locator("form").get_by_label("channel").select_option("stable")
    press(page, "Approve")
    expect(card.get_by_text("Write a whole number")).to_be_visible()
    card.locator("form").get_by_label("copies").fill("3")
    for _ in ("channel", "loud", "note"):
        page.keyboard.press("Tab")
    page.keyboard.type("Looks right")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(status(page)).to_have_text("Succeeded")
    answer = {"note": "Looks right", "copies": 3, "channel": "stable", "loud": False}
    assert runs.report(run)["nodes"]["ship"]["value"] == answer
    open_tab(page, "Timeline")
    expect(page.locator(".timeline a.row .name")).to_have_text(["build"])


def test_a_merge_on_another_branch_is_accepted_and_the_checks_are_shown(page, site, runs):
    run = runs.run(f"""
        nodes:
          work: {{type: worktree, nodes: {{edit: {{type: command, run: "echo new > new.txt"}}}}}}
          lint: {{type: verifier, run: "true", needs: [work], when: 1 > 2}}
          wait: {{type: approval, after: [lint], needs: [work], expires: false}}
          land: {{type: merge, from: work, commit: Add it, needs: [wait]}}
          {DONE % "land"}
    """)["run"]
    subprocess.run(["git", "switch", "-qc", "other"], cwd=runs.repository, check=True)
    runs.decide(run, Answer("wait", True))
    page.goto(site.link(run))
    page.get_by_role("region", name="On another branch: land").get_by_role("radio", name="accept").check()
    press(page, "Resolve")
    expect(status(page)).to_have_text("Succeeded")
    expect(page.locator(".ending")).to_contain_text("switched off")


def test_an_ambiguous_node_is_shown_with_its_damage_and_restored(page, site, runs):
    run = runs.start(f"""
        nodes:
          edit:
            type: command
            run: |
              [ -e "$OUTSIDE/began" ] && exec touch whole.txt
              echo torn > half.txt; touch "$OUTSIDE/began"; sleep 600
          {DONE % "edit"}
    """)
    runs.client.detach(run)
    wait_for((runs.outside / "began").exists)
    kill(runs.services.hosts.pid(run), *site.product.attempt_processes())
    page.goto(site.link(run))
    expect(status(page)).to_have_text("No host")
    press(page, "Resume")
    card = page.get_by_role("region", name="Ambiguous: edit")
    expect(card.locator(".line.added")).to_have_text("+torn")
    card.get_by_role("radio", name="restore").check()
    press(page, "Resolve")
    expect(status(page)).to_have_text("Succeeded")
    assert [each.name for each in runs.repository.glob("*.txt")] == ["whole.txt"]
    box(page, "edit").click()
    press(page, "Attempt 1: resolved")
    expect(page.get_by_role("button", name="Attempt 1: resolved")).to_have_attribute("aria-pressed", "true")


def test_hostile_text_stays_text_and_a_rejection_needs_no_fields(page, site, runs):
    text = """
        inputs: {text: string}
        nodes:
          constructor:
            type: command
            run:
              - sh
              - -c
              - printf '%s\\n\\377\\n' "$0" > "<b>.txt"; echo "$0" >&2; echo "$0"
              - "{{ inputs.text }}"
          ask:
            type: approval
            when: 'inputs.text != "<i>x</i>"'
            prompt: "{{ constructor.stdout }}"
            output: {why: {type: string, description: "<u>u</u>"}}
          done: {type: terminal, outcome: success, needs: [ask]}
          refused: {type: terminal, outcome: failure, when: not ask.passed, output: {said: "{{ inputs.text }}"}}
    """
    run = runs.run(text, {"text": f"{HOSTILE}\u202e"})["run"]
    shown, injected = (
        rf"{HOSTILE}\u202e",
        page.locator("main :is(script, img, style, b, u, [href^=javascript])"),
    )
    page.goto(site.link(run, node="constructor"))
    expect(page.locator(".need .message")).to_have_text(shown)
    expect(page.locator(".need .file summary")).to_contain_text("<b>.txt")
    expect(page.locator(".need label").first).to_contain_text("<u>u</u>")
    expect(box(page, "ask")).to_contain_text("<i>x</i>")
    for tab, part in {"Command": "> .passage", "Result": ".entries", "Log": ".log", "Diff": ".diff"}.items():
        expect(open_tab(page, tab).locator(part)).to_contain_text(shown)
        assert injected.count() == 0
    box(page, "ask").click()
    expect(open_tab(page, "Prompt")).to_have_text(shown)
    press(page, "Reject")
    expect(page.locator(".ending")).to_contain_text(shown)
    assert injected.count() == 0
    assert runs.report(run)["outcome"] == "failure"


def test_an_idle_run_is_only_asked_for_its_pulse_and_cancelling_asks_first(page, site, runs):
    run = runs.run(f"nodes:\n  ok: {{type: approval, prompt: Go on}}\n  {DONE % 'ok'}")["run"]
    page.clock.install()
    page.goto(site.link(run))
    expect(page.locator(".need")).to_contain_text("No files changed")
    page.get_by_label("Note").fill("half a thought")
    asked = []
    page.on("request", lambda request: asked.append(request.url.removeprefix(f"{site.origin}/api/runs")))
    wait_for(lambda: page.clock.run_for(2000) or asked.count(f"/{run}/pulse?") >= 3)
    assert set(asked) <= {"?", f"/{run}/pulse?", f"{site.origin}/api/needs"}
    expect(page.get_by_label("Note")).to_have_value("half a thought")

    press(page, "Cancel run")
    press(page, "Keep it")
    assert not site.get(f"/{run}")["cancelling"]
    press(page, "Cancel run")
    press(page, "Stop all work")
    expect(status(page)).to_have_text("Cancelled")


def test_a_spent_budget_is_raised(page, site, runs):
    text = "budget: {time: 1ms}\nnodes:\n  a: {type: command, run: 'sleep 0.01'}\n"
    run = runs.run(f"{text}  b: {{type: command, run: 'true', needs: [a]}}\n  {DONE % 'b'}")["run"]
    page.goto(site.link(run))
    page.get_by_label("Time in all").fill("1h")
    press(page, "Raise and resume")
    expect(status(page)).to_have_text("Succeeded")
    expect(page.locator(".figures")).to_contain_text("of 1h 00m budget")


def test_a_map_shows_its_failed_item_and_any_other_can_be_found(page, site, runs):
    text = """
        inputs: {names: {type: array, items: {type: string}}}
        nodes:
          scan: {type: map, over: inputs.names, nodes: {look: {type: gate, condition: index != 700}}}
          done: {type: terminal, outcome: success, always: [scan]}
    """
    page.goto(site.link(runs.run(text, {"names": [f"file-{at}.py" for at in range(1000)]})["run"]))
    expect(box(page, "scan[700]/look")).to_have_attribute("data-state", "unpassed")
    assert page.locator(".box").count() == 3
    page.get_by_role("link", name="item [701] file-701.py: succeeded").click()
    expect(box(page, "scan[701]/look")).to_be_visible()
    open_tab(page, "Nodes")
    expect(page.locator(".nodes .pager")).to_contain_text(re.compile(f"1.{limits.PAGE_ROWS} of 1,002"))
    page.get_by_label("Find a node").fill("file-42.")
    expect(page.locator(".nodes .row")).to_have_count(1)
    page.locator(".nodes .row", has_text="scan[42]/look").click()
    page.get_by_role("tab", name="Nodes").press("ArrowLeft")
    expect(page.get_by_role("tab", name="Timeline")).to_have_attribute("aria-selected", "true")
    page.keyboard.press("ArrowLeft")
    expect(box(page, "scan[42]/look")).to_be_visible()


def test_runs_are_listed_a_page_at_a_time(page, site, runs):
    made = [
        runs.start("nodes: {done: {type: terminal, outcome: success}}") for _ in range(limits.PAGE_ROWS + 1)
    ]
    page.goto(site.url)
    links = page.locator("#runs a")
    expect(links).to_have_count(limits.PAGE_ROWS)
    expect(links.first).to_have_attribute("data-key", made[-1])
    press(page, "Older")
    expect(links.first).to_have_attribute("data-key", made[0])


def test_resume_is_not_offered_for_a_secret_that_the_page_lacks_too(page, site, runs):
    run = runs.run(f"secrets: [DEPLOY_TOKEN]\nnodes:\n  a: {{type: command, run: 'true'}}\n  {DONE % 'a'}")[
        "run"
    ]
    page.goto(site.link(run))
    card = page.get_by_role("region", name="A secret is missing")
    expect(card.get_by_text(f"graphx resume {run}")).to_be_visible()
    assert card.get_by_role("button", name="Resume", exact=True).count() == 0


def test_accepting_a_blocked_check_frees_the_run_that_waits_for_its_lease(page, site, runs):
    edit = "nodes:\n  edit: {type: command, run: 'true'}\n  "
    check = "check: {type: verifier, run: [no-such-program], settles: edit}\n  "
    holder, waiter = (runs.run(edit + rest)["run"] for rest in (check + DONE % "check", DONE % "edit"))
    page.goto(site.link(waiter))
    press(page, "Resume")
    expect(page.get_by_role("button", name="Resume", exact=True)).to_have_count(0)
    page.get_by_role("link", name=f"Open run {holder}").click()
    page.get_by_role("region", name="No verdict: check").get_by_role("radio", name="accept").check()
    press(page, "Resolve")
    expect(status(page)).to_have_text("Succeeded")
    site.product.wait_for_run(waiter, "succeeded")
