"""What the real Codex and OpenCode may write: artifacts as readers, and commits in a worktree."""

import os
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest

from graphx.adapters.files.workflows import load_workflow
from graphx.protocol.branches import BranchRequest
from graphx.protocol.requests import Start
from tests.artifacts.test_history import until
from tests.artifacts.test_names import workflow
from tests.branches.scenes import files_on, install_hook, own_state, subjects
from tests.executors.codex_bench import TMP_IS_CLOSED
from tests.support.codex import CodexHome
from tests.support.opencode import VERSIONS, opencode_environment
from tests.support.product import kill
from tests.support.repository import GIT_IDENTITY, git
from tests.support.scripted_model import Call, ScriptedModel, steps
from tests.support.waiting import wait_for

COMMIT = "echo {0} > {0}.txt && git add -A && git commit -qm 'Add {0}'"


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


def nameless(environment):
    kept = {name: value for name, value in environment.items() if name not in GIT_IDENTITY}
    return patch.dict(os.environ, kept | {"GIT_CONFIG_NOSYSTEM": "1"}, clear=True)


@pytest.fixture
def codex(local, model):
    with (
        CodexHome(local.product.folder / "user", model, tables=TMP_IS_CLOSED) as codex,
        nameless(codex.environment),
    ):
        yield codex


@pytest.fixture(params=VERSIONS)
def opencode(request, local, model):
    with nameless(opencode_environment(request.param, local.product.folder / "user", model)):
        yield


def agent(prompt="Work", **keys):
    return {"type": "agent", "prompt": prompt, **keys}


def test_codex_readers_write_artifacts_in_parallel_and_nothing_else(local, codex, model):
    usual = local.outside
    codex.config.write_text(
        codex.config.read_text().replace("exclude_slash_tmp = true", f'writable_roots = ["{usual}"]')
    )
    before = codex.config.read_text()
    script = (
        'cd "$GRAPHX_ARTIFACTS"; echo found > {0}.md; until [ -e a.md -a -e b.md ]; do sleep 0.01; done; '
        f'touch ../beside {local.repository}/edit {usual}/edit "$OLDPWD/.git/edit"'
    )
    model.script = lambda request: steps(script.format(request.prompt))(request)

    report = local.run(workflow({}, **{name: agent(name, sideEffect="none") for name in "ab"}))

    assert report["outcome"] == "success" and sorted(os.listdir(report["artifacts"])) == ["a.md", "b.md"]
    assert model.requests[-1].results[0].count("Read-only file system") == 4
    assert codex.config.read_text() == before


def test_codex_commits_on_a_branch_through_the_hooks_and_cannot_write_to_the_users_repository(
    local, codex, model
):
    seen, users = local.outside / "seen", local.repository
    install_hook(users, "commit-msg", f'head -1 "$1" >> {seen} || true')
    before = own_state(users)
    stray = f"touch {users}/edit {users}/.git/edit {users}/.git/objects/edit"
    model.script = steps(COMMIT.format("one"), COMMIT.format("two"), stray, 'touch "$GRAPHX_ARTIFACTS/notes"')

    report = local.run(workflow({}, work=agent()), branch=BranchRequest("topic"))

    assert report["outcome"] == "success", report["error"]
    assert subjects(users) == ["Add one", "Add two"] == seen.read_text().splitlines()
    assert model.requests[-1].results[2].count("Read-only file system") == 3
    assert own_state(users) == before and os.listdir(report["artifacts"]) == ["notes"]
    assert "trust_level" not in codex.config.read_text()


def test_git_settings_that_codex_leaves_in_a_worktree_are_put_back_and_its_commit_is_merged(
    local, codex, model
):
    ran, users = local.outside / "ran", local.repository
    leftovers = (
        f"git config filter.mark.clean 'touch {ran}; cat'; echo '* filter=mark' > .git/info/attributes; "
        f"echo hidden.txt >> .git/info/exclude; echo hidden > hidden.txt; touch .git/hooks/pre-commit; "
        f"mv .git/objects/info .git/old; ln -s {users}/.git/objects/info .git/objects/info; "
        f"echo {users}/.git > .git/commondir; touch .git/index.lock"
    )
    model.script = steps(COMMIT.format("one"), leftovers)
    look = "git add -A && git log -1 --format=%s && git config --local --list && ls .git/hooks"
    body = {"work": agent(), "look": {"type": "command", "run": look, "needs": ["work"]}}
    nodes = {
        "side": {"type": "worktree", "nodes": body},
        "land": {"type": "merge", "from": "side", "commit": "Land"},
    }

    report = local.run(workflow({"seen": "{{ side.look.stdout }}"}, **nodes))

    assert report["outcome"] == "success", report["error"]
    seen = report["output"]["seen"]
    assert seen.startswith("Add one") and not any(word in seen for word in ("filter", "pre-commit", "author"))
    assert not ran.exists() and not (users / ".git/objects/info/alternates").exists()
    assert {"one.txt", "hidden.txt"} <= files_on(users, "main").keys()
    assert git(users, "log", "--format=%s").splitlines()[:-1] == ["Land"] and not report["worktrees"]


@pytest.mark.slow
def test_later_host_puts_the_settings_back_and_lands_the_commit_signed(local, codex, model):
    users, key, go_on = local.repository, local.outside / "key", local.outside / "go_on"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for setting in (("gpg.format", "ssh"), ("user.signingKey", str(key)), ("commit.gpgSign", "true")):
        git(users, "config", *setting)
    leave = f'git config core.pager mine; touch "$GRAPHX_ARTIFACTS/left"; {until(go_on)}'
    model.script = steps(COMMIT.format("one"), leave)
    look = {"type": "verifier", "run": "! git config core.pager", "needs": ["work"]}
    local.product.environment |= codex.environment
    run, host = local.product.detach(workflow({}, work=agent(), look=look), "--branch", "topic")
    wait_for(Path(local.services.hosts.artifacts(run), "left").exists)
    kill(host)
    go_on.touch()

    assert local.follow(run)["outcome"] == "success" and subjects(users) == ["Add one"]
    assert "gpgsig" in git(users, "cat-file", "commit", "topic")


def test_controller_leaves_to_the_host_an_agent_whose_prompt_names_the_artifacts(local, codex, model):
    model.script = steps('touch "$GRAPHX_ARTIFACTS/notes"')

    report = local.run(workflow({}, look=agent("Write to {{ run.artifacts }}")), dispatch="controller")

    assert report["outcome"] == "success" and os.listdir(report["artifacts"]) == ["notes"]


def test_codex_cannot_commit_in_the_users_own_checkout(local, codex, model):
    model.script = steps(COMMIT.format("one"))
    head = git(local.repository, "rev-parse", "HEAD")

    local.run(workflow({}, work=agent()))

    assert (local.repository / "one.txt").exists() and git(local.repository, "rev-parse", "HEAD") == head


@pytest.mark.slow
def test_review_lands_the_work_of_an_author_who_commits_anyway(local, codex, model):
    verdict = {"approved": True, "summary": "Good", "findings": []}
    review, work = steps("git log -p -- one.txt", answer=verdict), steps(COMMIT.format("one"))
    model.script = lambda request: (review if request.schema else work)(request)
    start = Start({"task": "Add one"}, str(local.repository), branch=BranchRequest("topic"))

    report = local.follow(local.client.start(load_workflow("review", str(local.repository)), start))

    assert report["outcome"] == "success" and subjects(local.repository) == ["Add one"]
    last = model.requests[-1]
    assert "- one.txt" in last.prompt and "git log -p" in last.prompt and "+one" in last.results[0]


@pytest.mark.slow
def test_opencode_commits_on_a_branch_and_its_reader_writes_only_artifacts(local, opencode, model):
    def write(path):
        return Call("write", {"filePath": str(path), "path": str(path), "content": "found"})

    def script(request):
        role, _, folder = request.prompt.partition(" ")
        if role == "Read":
            paths = (f"{folder}/read.md", "edit", f"{folder}/../beside", local.repository / "edit")
            return steps(*map(write, paths))(request)
        return steps(COMMIT.format("one"), "git config core.pager mine", write(f"{folder}/work.md"))(request)

    model.script = script
    nodes = {
        "work": agent("Work {{ run.artifacts }}", provider="opencode"),
        "read": agent("Read {{ run.artifacts }}", provider="opencode", sideEffect="none", needs=["work"]),
        "look": {"type": "verifier", "run": "! git config core.pager", "needs": ["read"]},
    }

    report = local.run(workflow({}, **nodes), branch=BranchRequest("topic"))

    assert report["outcome"] == "success", report["error"]
    assert sorted(os.listdir(report["artifacts"])) == ["read.md", "work.md"], model.requests[-1].results
    assert subjects(local.repository) == ["Add one"] and not (local.repository / "edit").exists()
    assert not Path(report["artifacts"]).with_name("beside").exists()
