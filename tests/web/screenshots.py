"""`python -m tests.web.screenshots` takes docs/images/ui-*.png: real runs and Codex, with a SCRIPTED model."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.agents import leap_year
from tests.support import scripted_model
from tests.support.codex import CodexHome
from tests.support.repository import make_repository
from tests.web.conftest import launch

IMAGES = Path(__file__).parents[2] / "docs" / "images"
SHIPPING = """\
  review:
    type: agent
    needs: [fix]
    sideEffect: none
    prompt: Review the uncommitted change.
  ship:
    type: approval
    prompt: "The tests pass after {{ fix.rounds }} rounds. The reviewer says: {{ review.text }}"
    output: {release: {enum: [patch, minor, major], default: patch}}
  done: {type: terminal, outcome: success, needs: [ship]}
  gave_up: {type: terminal, outcome: failure, when: not fix.passed}
"""
CHECKS = """\
version: 1
name: {name}
nodes:
  check: {{type: verifier, run: {run}}}
  done: {{type: terminal, outcome: success, needs: [check]}}
  broken: {{type: terminal, outcome: failure, when: not check.passed}}
"""


def script(request):
    time.sleep(1)
    if request.prompt.startswith("Review"):
        return "This is the Gregorian rule, and the tests cover 1900 and 2000. Nothing else changed."
    return leap_year.script(request)


def main():
    scripted_model.INPUT_TOKENS, scripted_model.OUTPUT_TOKENS, scripted_model.TOTAL_TOKENS = 11_400, 630, 12_030
    workflows = {
        "fix-issue": leap_year.WORKFLOW.read_text().partition("  done:")[0] + SHIPPING,
        "lint": CHECKS.format(name="lint", run="[python, -m, py_compile, dates.py]"),
        "nightly-tests": CHECKS.format(name="nightly-tests", run="[pytest, -q]"),
    }
    files = leap_year.FILES | {f".graphx/workflows/{name}.yaml": text for name, text in workflows.items()}
    with (
        tempfile.TemporaryDirectory(prefix="demo-", dir="/tmp") as folder,
        scripted_model.ScriptedModel(script) as model,
        CodexHome(Path(folder, "home"), model) as codex,
        sync_playwright() as playwright,
    ):
        options = {"cwd": make_repository(Path(folder, "calendar"), files), "env": codex.environment}

        def graphx(*arguments):
            return json.loads(subprocess.run(["graphx", *arguments, "--json"], stdout=-1, **options).stdout)

        graphx("run", "lint")
        graphx("run", "nightly-tests")
        run = graphx("run", "fix-issue", "-i", f"issue={leap_year.ISSUE}")["run"]
        with subprocess.Popen(
            ["graphx", "ui", "--no-open"], stdout=subprocess.PIPE, text=True, **options
        ) as ui:
            try:
                url, browser = ui.stdout.readline().strip(), launch(playwright, folder)
                for scheme in ("light", "dark"):
                    size = {"width": 1360, "height": 1000}
                    page = browser.new_page(viewport=size, color_scheme=scheme, device_scale_factor=1.5)
                    page.goto(f"{url}#run={run}&node=fix[2]/implement")
                    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
                    expect(page.locator(".inspector .entries")).to_be_visible()
                    page.screenshot(path=IMAGES / f"ui-{scheme}.png")
            finally:
                ui.terminate()


if __name__ == "__main__":
    main()
