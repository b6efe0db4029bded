"""The recipes for cron and for GitHub Actions, by their own commands, but for the steps that install."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.branches.scenes import files_on, subjects
from tests.examples.scenes import EXAMPLES, PROJECT, commit, resolving
from tests.support.codex import BINARY
from tests.support.github import HOST, TOKEN
from tests.support.product import BIN
from tests.support.repository import git
from tests.support.scripted_model import steps

RECIPES = EXAMPLES / "automation"
ACTIONLINT = EXAMPLES.parent / ".tools/actionlint/bin/actionlint"
TITLE = 'Spell the "greeting" $(cd; touch ran) `cd; touch ran`'
BODY = "'; cd; touch ran; '\nEND\n\\n {{ inputs.issue }} %s é"

pytestmark = pytest.mark.slow


def test_the_workflow_files_pass_actionlint():
    files = sorted(RECIPES.glob("*.yml"))
    linted = subprocess.run([ACTIONLINT, *files], capture_output=True, text=True)
    assert (len(files), linted.returncode) == (2, 0), linted.stdout + linted.stderr


@pytest.fixture
def project(product, codex, model, github):
    """On the mock of GitHub, with the example among its workflows and one allowed signer."""
    signer = new_key(product.outside / "key").with_suffix(".pub").read_text()
    workflow = (EXAMPLES / "issue-to-pr/issue-to-pr.yaml").read_text()
    files = {
        ".graphx/workflows/issue-to-pr.yaml": workflow,
        ".github/allowed_signers": f"graphx@example.com {signer}",
    }
    commit(product.repository, PROJECT | files)
    model.script = resolving
    return github.host(product.repository)


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


def assert_one_pull_request(github, project, codex, model):
    (pull,), title = github.pulls(), f"Resolve #7: {TITLE}"
    assert (pull["headRefName"], pull["baseRefName"], pull["title"]) == ("issue-7", "main", title)
    assert files_on(project, "issue-7")["greeting.txt"] == "hello\n"
    assert subjects(project, "issue-7") == [title]
    assert f"{TITLE}\n\n{BODY}" in model.requests[0].prompt and not (codex.home / "ran").exists()
    return pull


@pytest.fixture
def tick(product, project, github, codex):
    """Runs the crontab's line, and checks its exit code. Of the three issues, only 7 is to be taken."""

    def issue(number, author, **fields):
        url = f"https://{HOST}/acme/app/issues/{number}"
        return {
            "number": number,
            "html_url": url,
            "title": TITLE,
            "body": BODY,
            "author_association": author,
        } | fields

    issues = [issue(6, "NONE"), issue(7, "MEMBER"), issue(8, "OWNER", pull_request={})]
    github.pages["/api/v3/repos/acme/app/issues"] = issues
    github.pages |= {f"/api/v3/repos/acme/app/issues/{each['number']}": each for each in issues}
    programs = codex.home / ".local/bin"
    programs.mkdir(parents=True)
    for program in (BIN / "graphx", BINARY, RECIPES / "issues-from-cron.sh", shutil.which("gh")):
        (programs / str(program).rpartition("/")[2]).symlink_to(program)
    (codex.home / "src").mkdir()
    (codex.home / "src/app").symlink_to(product.repository)
    (codex.home / ".graphx").symlink_to(product.home)
    (codex.home / ".gitconfig").write_text("[user]\nname = Me\nemail = me@example.com\n")
    # All that cron sets, and what points gh, git and Codex at the mocks.
    environment = {"HOME": str(codex.home), "LOGNAME": "me", "PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
    environment |= github.environment | {"HTTPS_PROXY": codex.environment["HTTPS_PROXY"]}
    command = (RECIPES / "crontab").read_text().split(maxsplit=5)[5]

    def tick(code=0):
        done = subprocess.run(
            ["/bin/sh", "-c", command], cwd=codex.home, env=environment, stdin=subprocess.DEVNULL
        )
        assert done.returncode == code, (codex.home / "graphx-issues.log").read_text()

    return tick


def test_cron_takes_a_trusted_issue_to_one_pull_request_even_after_gc(
    tick, product, project, github, codex, model
):
    tick()
    tick()
    assert len(product.sql("SELECT run FROM v_runs")) == 1

    product.cli("gc", "--older-than", "0s")
    assert not product.sql("SELECT run FROM v_runs")
    tick()
    assert not product.sql("SELECT run FROM v_runs")
    assert_one_pull_request(github, project, codex, model)


def test_cron_reports_a_failed_push_until_a_rerun_mends_it(tick, product, project, github):
    github.add("stranger:issue-7")
    hook = project / "hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    tick(code=1)
    hook.unlink()
    tick(code=1)

    ((run,),) = product.sql("SELECT run FROM v_runs")
    product.cli("rerun", run)
    tick()
    assert [pull["isCrossRepository"] for pull in github.pulls()] == [True, False]


def run_job(product, file, context):
    """In a fresh clone, as a runner would. Returns the last step that ran."""
    (job,) = yaml.safe_load((RECIPES / file).read_text())["jobs"].values()
    runner = product.folder / f"runner-{len(list(product.folder.glob('runner-*')))}"
    runner.mkdir()
    environment = {name: value for name, value in product.environment.items() if not re.match("GIT_[AC]", name)}
    environment["RUNNER_TEMP"] = str(runner)

    def filled(text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context[found[1]], text)

    checkout, install, *rest = job["steps"]
    assert (checkout["uses"].partition("@")[0], install["name"]) == ("actions/checkout", "Install")
    ref = filled(checkout["with"].get("ref", "main"))
    subprocess.run(
        ["git", "clone", "-qb", ref, f"git@{HOST}:acme/app.git"], cwd=runner, env=environment, check=True
    )
    for step in rest:
        variables = environment | {name: filled(value) for name, value in step["env"].items()}
        command = ["bash", "-e", "-c", filled(step["run"])]
        done = subprocess.run(command, cwd=runner / "app", env=variables, capture_output=True, text=True)
        if done.returncode:
            break
    return done


def label(product, key):
    context = {
        "secrets.GRAPHX_TOKEN": TOKEN,
        "secrets.OPENAI_API_KEY": "made-up-key",
        "secrets.GRAPHX_SIGNING_KEY": key.read_text().strip(),
        "github.event.issue.number": "7",
        "github.event.issue.title": TITLE,
        "github.event.issue.body": BODY,
    }
    return run_job(product, "graphx-issue.yml", context)


def check(product, head):
    context = {"github.event.pull_request.base.ref": "main", "github.event.pull_request.head.sha": head}
    return run_job(product, "graphx-verify.yml", context)


def test_actions_open_one_pull_request_whose_check_holds_until_it_is_edited(
    product, project, github, codex, model
):
    opened = label(product, product.outside / "key")
    assert opened.returncode == 0, opened.stderr
    pull, asked = assert_one_pull_request(github, project, codex, model), len(model.requests)
    verified = check(product, pull["headRefOid"])
    assert verified.returncode == 0, verified.stdout + verified.stderr

    again = label(product, product.outside / "key")
    assert "already exists" in again.stderr and (len(github.pulls()), len(model.requests)) == (1, asked)

    git(product.repository, "pull", "--quiet", str(project), "issue-7")
    commit(product.repository, {"greeting.txt": "bye\n"})
    git(product.repository, "push", "--quiet", str(project), "HEAD:issue-7")
    assert check(product, git(project, "rev-parse", "issue-7").strip()).returncode == 1


def test_a_pull_request_cannot_allow_its_own_signer(product, project, github, codex, model):
    key = new_key(product.outside / "other")
    signer = f"graphx@example.com {key.with_suffix('.pub').read_text().strip()}"
    model.script = lambda request: (
        steps(f"echo hello > greeting.txt; echo '{signer}' >> .github/allowed_signers")
        if request.prompt.startswith("Do this task")
        else resolving
    )(request)
    assert label(product, key).returncode == 0
    assert signer in files_on(project, "issue-7")[".github/allowed_signers"]

    refused = check(product, github.pulls()[0]["headRefOid"])
    assert refused.returncode == 1 and "sign" in refused.stdout + refused.stderr
