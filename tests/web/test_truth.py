"""What the page says of attempts, failures and changes is what happened. Real Chromium, and real runs."""

import pytest
from playwright.sync_api import expect

from graphx.protocol import limits
from graphx.protocol.decisions import Answer
from tests.support.repository import git, write_files
from tests.web.reading import DONE, box, file_titles, open_tab, press, status

pytestmark = pytest.mark.slow


def state(page):
    return page.locator(".inspector .pill")


def test_a_verifier_that_fails_its_second_check_is_not_green(page, site, runs):
    run = runs.run(f"""
        nodes:
          edit: {{type: command, run: "echo good > app.txt"}}
          tests: {{type: verifier, run: "grep good app.txt || {{ echo FAILED; exit 1; }}", settles: edit}}
          hold: {{type: approval, needs: [tests], expires: false}}
          {DONE % "hold"}
    """)["run"]
    (runs.repository / "app.txt").write_text("bad\n")
    runs.decide(run, Answer("hold", True))
    page.goto(site.link(run))

    expect(page.locator(".inspector h2")).to_have_text("tests")
    expect(box(page, "tests")).to_have_attribute("data-state", "unpassed")
    expect(state(page)).to_have_text("Did not pass")
    expect(page.locator(".log")).to_contain_text("FAILED")
    press(page, "Attempt 1: succeeded")
    expect(state(page)).to_have_text("Succeeded")
    expect(page.locator(".log")).to_have_text("good")
    press(page, "Attempt 2: did not pass")
    expect(open_tab(page, "Result")).to_contain_text("FAILED")
    open_tab(page, "Timeline")
    expect(page.locator('.timeline a.row[title^="tests"] .icon').last).to_have_attribute(
        "data-state", "unpassed"
    )


def test_each_attempt_has_its_own_status_result_log_diff_and_address(page, site, runs):
    run = runs.run(f"""
        nodes:
          edit:
            type: command
            retry: {{maxAttempts: 3, on: [exit_code]}}
            run: |
              echo >> "$OUTSIDE/tries"; n=$(wc -l < "$OUTSIDE/tries")
              echo "try $n" | tee "file-$n.txt"; [ "$n" = 3 ]
          {DONE % "edit"}
    """)["run"]
    page.goto(site.link(run, view="timeline"))
    page.locator(".timeline a.row").first.click()

    def expect_attempt(number, name):
        expect(state(page)).to_have_text(name)
        expect(page.locator(".inspector .facts").first).to_contain_text(f"attempt {number} of 3")

    expect_attempt(1, "Failed")
    expect(page.locator(".log")).to_have_text("try 1")
    assert "try 3" not in open_tab(page, "Result").text_content()
    expect(file_titles(open_tab(page, "Diff"))).to_contain_text(["file-1.txt"])
    press(page, "Attempt 3: succeeded")
    expect_attempt(3, "Succeeded")
    expect(file_titles(page.locator(".inspector"))).to_contain_text(["file-3.txt"])
    for go in (page.go_back, page.reload):
        go()
        expect_attempt(1, "Failed")
        expect(page.locator(".inspector .line.added")).to_have_text("+try 1")


def test_changes_are_live_and_a_persons_edit_is_marked(page, site, runs):
    run = runs.start(f"""
        nodes:
          edit:
            type: command
            run: |
              await() {{ until [ -e "$OUTSIDE/$1" ]; do sleep 0.02; done; }}
              echo a > first.txt; await more; echo b > second.txt; await enough
          hold: {{type: approval, needs: [edit], expires: false}}
          tidy: {{type: command, run: "true", needs: [hold]}}
          {DONE % "tidy"}
    """)
    runs.client.detach(run)
    page.goto(site.link(run, view="changes"))
    titles = file_titles(page.locator(".views"))
    expect(titles).to_contain_text(["first.txt"])
    (runs.outside / "more").touch()
    expect(titles).to_contain_text(["first.txt", "second.txt"])
    (runs.outside / "enough").touch()
    expect(status(page)).to_have_text("Waiting")

    write_files(runs.repository, {"mine.txt": "mine\n", "second.txt": "b\nand mine\n"})

    for _ in ("while it waits", "when it has ended"):
        expect(titles).to_have_text(
            [
                "first.txt added+1",
                "mine.txt added changed outside the run+1",
                "second.txt added also changed outside the run+2",
            ]
        )
        if not runs.report(run)["endedAt"]:
            runs.decide(run, Answer("hold", True))
            page.reload()


def test_changes_include_the_work_in_a_worktree(page, site, runs):
    run = runs.run(f"""
        nodes:
          work: {{type: worktree, nodes: {{edit: {{type: command, run: "echo new > new.txt"}}}}}}
          hold: {{type: approval, needs: [work], expires: false}}
          land: {{type: merge, from: work, needs: [hold]}}
          {DONE % "land"}
    """)["run"]
    page.goto(site.link(run, view="changes"))
    view = page.locator(".views")
    expect(view.locator(".worktree .line.added")).to_have_text("+new")
    expect(view).to_contain_text("The work is in 1 worktree")
    expect(view.get_by_text("No files changed")).to_be_hidden()

    press(page, "Approve")

    expect(view.locator(".worktree > summary small")).to_have_text("merged")
    expect(file_titles(view).first).to_have_text("new.txt added+1")


def test_a_failed_run_says_why_and_opens_on_the_cause(page, site, runs):
    run = runs.run("""
        nodes:
          notify: {type: command, run: "exit 7", sideEffect: none, onFailure: continue}
          tests: {type: verifier, run: "echo 2 tests FAILED; exit 1", always: [notify]}
          done: {type: terminal, outcome: success, needs: [tests]}
          broken: {type: terminal, outcome: failure, when: not tests.passed}
    """)["run"]
    page.goto(site.link(run))
    expect(page.locator(".headline")).to_contain_text("It failed: tests did not pass")
    expect(page.locator(".inspector h2")).to_have_text("tests")
    expect(page.locator(".log")).to_have_text("2 tests FAILED")
    expect(box(page, "broken")).to_have_attribute("data-state", "failed")


@pytest.mark.parametrize(
    ("terminal", "path", "words"),
    [
        ("{type: terminal, outcome: success, when: 1 > 2, always: [notify]}", None, "switched off"),
        ("{type: terminal, outcome: failure, when: 2 > 1, always: [notify]}", "end", "it reached end"),
        ("{type: terminal, outcome: failure, when: not notify.passed}", "notify", "notify failed: exit code 7"),
    ],
)
def test_a_failure_that_was_allowed_is_the_cause_only_if_the_terminal_reads_it(
    site, runs, terminal, path, words
):
    notify = "notify: {type: command, run: exit 7, sideEffect: none, onFailure: continue}"
    cause = site.get(f"/{runs.run(f'nodes:\n  {notify}\n  end: {terminal}')['run']}")["cause"]
    assert cause["path"] == path and words in cause["sentence"]


def test_each_kind_of_change_is_marked_and_no_file_is_lost_behind_a_large_one(page, site, runs):
    write_files(runs.repository, {"old name.py": "x = 1\n" * 20, "gone.txt": "gone\n", "tool.sh": "true\n"})
    git(runs.repository, "add", "--all")
    git(runs.repository, "commit", "--quiet", "--message=More")
    lines = limits.PAGE_DIFF_CHARACTERS // 5
    run = runs.run(f"""
        nodes:
          edit:
            type: command
            run: |
              mv "old name.py" "new name.py"; rm gone.txt; printf '\\0\\1' > logo.png; chmod +x tool.sh
              seq {lines} > a-large.txt; echo last > zebra.txt
          {DONE % "edit"}
    """)["run"]
    page.goto(site.link(run, view="changes"))
    view = page.locator(".views")
    expect(file_titles(view)).to_have_text(
        [
            f"a-large.txt added+{lines}",
            "gone.txt deleted−1",  # noqa: RUF001
            "logo.png added binary",
            "old name.py → new name.py renamed",
            "tool.sh file → executable",
            "zebra.txt added+1",
        ]
    )
    expect(view.locator(".line.added")).to_have_text("+last")
    file_titles(view).first.click()
    expect(view.get_by_text(f"graphx diff {run}")).to_be_visible()
    expect(view.locator(".line.added").first).to_have_text("+1")
