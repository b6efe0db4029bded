"""Evidence, the receipt, artifacts, the branch and undo on the page. Real Chromium, and real runs."""

import base64
import json

import pytest
from playwright.sync_api import expect

from tests.branches.scenes import on_branch
from tests.publishing import conftest
from tests.publishing.scenes import publish
from tests.support.repository import git
from tests.web.reading import DONE, HOSTILE, open_tab, press
from tests.web.site import Site

github = conftest.github
pytestmark = pytest.mark.slow

TWO_EDITS = f"""
    nodes:
      first: {{type: command, run: "echo 1 > first.txt"}}
      second: {{type: command, run: "echo 2 > second.txt", needs: [first]}}
      {DONE % "second"}
"""
ONE_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


@pytest.fixture
def site(product):
    return Site(product)


def texts(local):
    return sorted(each.name for each in local.repository.glob("*.txt"))


def test_a_branch_links_to_its_pull_request_and_its_receipt_vouches(page, site, local, github):
    report = publish(local, inputs={"task": "Add a file"})
    commit, (pull,) = report["branch"]["commit"], github.pulls()
    page.goto(site.link(report["run"], view="evidence"))

    expect(page.locator(".branch")).to_contain_text(f"Branch topic at {commit[:12]}")
    expect(page.locator(".branch a")).to_have_attribute("href", pull["url"])
    expect(page.locator(".verdict")).to_contain_text(f"passed on exactly the files of commit {commit[:12]}")
    page.locator(".evidence .fact", has_text="verifier passed").first.click()
    expect(page.locator(".inspector .facts").first).to_contain_text("verifier · attempt 1")


def test_the_receipt_of_a_failed_run_vouches_for_nothing(page, site, local):
    run = local.run(f"nodes:\n  tests: {{type: verifier, run: 'false'}}\n  {DONE % 'tests'}")["run"]
    page.goto(site.link(run, view="evidence"))
    expect(page.locator(".verdict")).to_contain_text("It vouches for no commit")
    expect(page.locator(".evidence .fact")).to_contain_text(["verifier said no"])


def test_artifacts_are_shown_as_text_or_pictures_and_none_from_outside_their_folder(page, site, local):
    (local.outside / "private").write_text("not an artifact")
    (local.outside / "a.png").write_bytes(base64.b64decode(ONE_PIXEL))
    (local.outside / "page.html").write_text(HOSTILE)
    (local.outside / "windows.log").write_text("Größe\r\n", encoding="utf-16")
    report = local.run(f"""
        nodes:
          write:
            type: command
            run: |
              cd "$GRAPHX_ARTIFACTS"; cp "$OUTSIDE"/*.png "$OUTSIDE"/*.html "$OUTSIDE"/*.log .
              ln -s "$OUTSIDE/private" link
          {DONE % "write"}
    """)
    page.goto(site.link(report["run"], view="artifacts"))
    expect(page.get_by_text("Artifacts in")).to_contain_text(report["artifacts"])
    for name, text in {
        "page.html": HOSTILE,
        "windows.log": "Größe",
        "link": "is not a file in the run",
    }.items():
        page.get_by_role("link", name=name).click()
        expect(page.locator(".artifact")).to_contain_text(text)
    page.get_by_role("link", name="a.png").click()
    page.reload()
    expect(page.locator(".artifact img")).to_have_js_property("naturalWidth", 1)


def test_a_run_and_a_node_are_undone_and_redone(page, site, local):
    page.goto(site.link(local.run(TWO_EDITS)["run"], node="first"))
    for opener, act, left, said in (
        ("Undo run", "Take it back", [], "Its changes have been undone"),
        ("Redo run", "Bring it back", ["first.txt", "second.txt"], "It reached its success outcome."),
        ("Undo this node", "Take it back", ["second.txt"], "The changes of first have been undone"),
    ):
        open_tab(page, "Diff")
        press(page, opener)
        expect(page.get_by_role("dialog")).to_contain_text("first.txt")
        press(page, act)
        press(page.get_by_role("dialog"), "Close")
        expect(page.locator(".headline")).to_contain_text(said)
        assert texts(local) == left


def test_an_undo_that_moves_only_the_branch_claims_no_more(page, site, local):
    base = git(local.repository, "rev-parse", "HEAD").strip()
    run = on_branch(local, TWO_EDITS)["run"]
    local.client.undo(run)
    page.goto(site.link(run))
    expect(page.locator(".headline")).to_have_text(
        "It reached its success outcome. An undo has moved its branch back."
    )
    expect(page.locator(".branch")).to_contain_text(f"Branch topic back at {base[:12]}")


def test_an_undo_does_only_what_its_plan_showed(page, site, local):
    run = local.run(TWO_EDITS)["run"]
    local.client.undo(run, "first")
    page.goto(site.link(run))
    press(page, "Undo run")
    expect(page.get_by_role("dialog")).to_contain_text("1 file would change")
    local.client.undo(run, "first", redo=True)

    press(page, "Take it back")

    expect(page.get_by_role("dialog")).to_contain_text("2 files would change")
    assert texts(local) == ["first.txt", "second.txt"]


@pytest.mark.parametrize("has_it", [True, False], ids=["masked", "withheld by a page that lacks it"])
def test_no_change_or_artifact_gives_a_secret_away(product, has_it):
    secret = {"DEPLOY_TOKEN": "s3cr3t-value-123"}
    text = f"""
        secrets: [DEPLOY_TOKEN]
        nodes:
          edit:
            type: command
            run: |
              echo "key $DEPLOY_TOKEN" > a.env; cd "$GRAPHX_ARTIFACTS"; touch "$DEPLOY_TOKEN"
              printf 'a\\0%s' "$DEPLOY_TOKEN" | tee odd.txt > b.png
              printf %s "$DEPLOY_TOKEN" | iconv -t UTF-16 > wide.txt
          {DONE % "edit"}
    """
    run, site = product.run(text, env=secret)["run"], Site(product, env=secret if has_it else {})
    reads = ("changes", "artifacts", *(f"artifact?path={it}" for it in ("odd.txt", "b.png", "wide.txt")))
    changes, *others = (site.request("GET", f"/api/runs/{run}/{read}") for read in reads)

    assert ("+key ***" in changes.text, {each.status for each in others}) == (has_it, {200 if has_it else 400})
    assert not any("s3cr3t" in each.text for each in (changes, *others))
    if has_it:
        odd, picture = (json.loads(each.text) for each in others[1:3])
        assert b"s3cr3t" not in odd["text"].encode("utf-16-le") + base64.b64decode(
            picture["picture"].split(",")[1]
        )
