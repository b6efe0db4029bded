"""What a person changes while an agent waits for their answer is theirs, on the real Codex."""

import os
import subprocess

import pytest

from graphx.protocol.decisions import Answer, Cancel, Tell
from tests.support.scripted_model import ask_user, steps

pytestmark = pytest.mark.slow

LINES = "".join(f"{number}\n" for number in range(1, 10))
FIRST, LAST = "sed -i 1s/1/agent/ shared.txt; echo a > first.txt", "echo b > last.txt"


def workflow(keys="", more="", needs="work"):
    return f"""
        nodes:
          work: {{type: agent, ask: true, prompt: Go, {keys}}}
          {more}
          done: {{type: terminal, outcome: success, needs: [{needs}]}}
    """


@pytest.fixture
def repository(local, codex, model):
    """The agent edits and asks. With the answer, it edits again."""
    os.environ.update(codex.environment)
    before, after = steps(FIRST, ask_user("Which?")), steps(LAST)
    model.script = lambda request: (after if "this one" in request.prompt else before)(request)
    shell(local.repository, "seq 9 > shared.txt; echo .env > .gitignore; echo old | tee .env > kept.txt")
    shell(local.repository, "git add -A; git commit -qm start")
    return local.repository


def shell(directory, script):
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True)


def edit(repository):
    shell(repository, "sed -i 9s/9/person/ shared.txt; echo mine > mine.txt")


def assert_only_the_persons_edits(repository):
    assert (repository / "shared.txt").read_text() == LINES.replace("9", "person")
    assert sorted(each.name for each in repository.glob("[flm]*.txt")) == ["mine.txt"]


def test_they_trip_no_protect_stay_out_of_the_diff_and_outlast_an_undo(local, repository, model):
    run = local.run(workflow("protect: [kept.txt, .env, mine.txt]"))["run"]
    edit(repository)
    shell(repository, "echo new | tee .env > kept.txt; git commit -qm mine kept.txt; echo newer > kept.txt")
    assert "+agent" in (waiting := local.diff(run, "work")) and "person" not in waiting

    report = local.decide(run, Tell("work", "this one"))

    assert (report["outcome"], report["putAside"]) == ("success", ()), report
    assert "Files have changed while you waited" in model.requests[-1].prompt
    added = [line for line in local.diff(run, "work").splitlines() if line[:1] == "+" and line[:3] != "+++"]
    assert added == ["+a", "+b", "+agent"]
    undone = local.client.undo(run, None)
    assert not (undone.conflicts or undone.commits)
    assert_only_the_persons_edits(repository)
    assert [(repository / name).read_text() for name in (".env", "kept.txt")] == ["new\n", "newer\n"]


@pytest.mark.parametrize(
    "deed", ["echo old > .env", "echo x > kept.txt; git commit -qm x kept.txt; echo new > kept.txt"]
)
def test_protect_still_holds_after_the_wait(local, repository, model, deed):
    run = local.run(workflow("protect: [kept.txt, .env], options: {sandbox: danger-full-access}"))["run"]
    shell(repository, "echo new | tee .env > kept.txt")
    model.script = steps(deed)

    assert local.decide(run, Tell("work", "this one"))["error"]["code"] == "protected_path"

    if ".env" in deed:
        local.client.recover(run, "work", None)
        assert (repository / ".env").read_text() == "new\n"


def test_a_retrys_restore_keeps_them_and_their_commit(local, repository, model):
    run = local.run(workflow("protect: [kept.txt], retry: {maxAttempts: 2, restore: true}"))["run"]
    edit(repository)
    shell(repository, "git add mine.txt; git commit -qm mine")
    trespass = steps(f"{LAST}; echo bad > kept.txt")
    model.script = lambda request: "done" if "The user was asked" in request.prompt else trespass(request)

    report = local.decide(run, Tell("work", "this one"))

    assert (report["outcome"], report["nodes"]["work"]["attempts"]) == ("success", 2), report
    assert_only_the_persons_edits(repository)
    assert (repository / "kept.txt").read_text() == "old\n"


def test_a_run_that_is_cancelled_in_the_wait_takes_none_for_its_own(local, repository):
    run = local.run(workflow("protect: [.env]"))["run"]
    edit(repository)
    (repository / ".env").write_text("new\n")

    report = local.decide(run, Cancel())

    assert (report["status"], report["putAside"]) == ("cancelled", ())
    local.client.undo(run, None)
    assert_only_the_persons_edits(repository)


def test_an_undo_that_would_take_their_edit_of_the_agents_line_is_refused(local, repository):
    run = local.run(workflow())["run"]
    shell(repository, "sed -i 1s/agent/person/ shared.txt")
    local.decide(run, Tell("work", "this one"))

    assert local.client.undo(run, None).conflicts == ("shared.txt",)
    assert (repository / "shared.txt").read_text() == LINES.replace("1", "person")


@pytest.mark.parametrize("edits", [False, True])
def test_they_expire_an_approval(local, repository, edits):
    more = """plan: {type: command, run: touch plan.txt}
          ok: {type: approval, needs: [plan]}
          ship: {type: command, sideEffect: external, needs: [work], run: touch $OUTSIDE/shipped}"""
    run = local.run(workflow("needs: [ok]", more, "ship"))["run"]
    local.decide(run, Answer("ok", True))
    if edits:
        edit(repository)

    report = local.decide(run, Tell("work", "this one"))

    assert [(each["kind"], each["path"]) for each in report["attention"]] == [("approval", "ok")] * edits
    assert (local.outside / "shipped").exists() != edits


def test_a_reviewer_that_asked_looks_again_at_them(local, repository, model):
    asks = steps(ask_user("Which?"))
    model.script = lambda request: {"ok": True} if "this one" in request.prompt else asks(request)
    more = "good: {type: gate, condition: work.ok}"
    run = local.run(workflow("sideEffect: none, output: {ok: boolean}", more, "good"))["run"]
    edit(repository)
    shell(repository, "git commit -qam mine")

    report = local.decide(run, Tell("work", "this one"))

    assert (report["outcome"], report["nodes"]["work"]["attempts"]) == ("success", 2), report


def test_those_in_the_agents_worktree_outlast_a_restore_and_are_merged(local, repository, model):
    run = local.run("""
        nodes:
          tree:
            type: worktree
            copy: [.env]
            nodes:
              work: {type: agent, ask: true, prompt: Go, protect: [kept.txt, .env],
                     retry: {maxAttempts: 2, restore: true}}
          land: {type: merge, from: tree}
          done: {type: terminal, outcome: success, needs: [land]}
    """)["run"]
    (worktree,) = (each.parent for each in local.product.home.rglob("first.txt"))
    edit(worktree)
    (worktree / ".env").write_text("new\n")
    trespass = steps(f"{LAST}; echo bad > kept.txt")
    model.script = lambda request: "done" if "The user was asked" in request.prompt else trespass(request)

    report = local.decide(run, Tell("tree/work", "this one"))

    assert report["outcome"] == "success", report
    assert_only_the_persons_edits(repository)
