"""A run that ends in a pull request needs gh's token, and its agents do not."""

import pytest

from tests.support.github import GitHub
from tests.support.scripted_model import Shell

SECRET = "hunter2-hunter2"


@pytest.fixture
def github(product, codex):
    github = GitHub(product.folder / "github").serve()
    github.host(product.repository)
    product.environment |= github.environment
    codex.environment |= {"GITHUB_TOKEN": SECRET}
    yield
    github.close()


@pytest.mark.slow
@pytest.mark.parametrize(("env", "seen"), [("{}", ""), ("{GITHUB_TOKEN: $GITHUB_TOKEN}", SECRET)])
def test_an_agents_commands_get_the_token_of_gh_only_if_its_node_names_it(product, github, model, env, seen):
    model.script = lambda request: "Done." if request.step else Shell('echo "<$GITHUB_TOKEN>"')
    text = f"""
    nodes:
      work: {{type: agent, prompt: Work, env: {env}}}
      done: {{type: terminal, outcome: success, needs: [work]}}
    """
    product.cli("run", product.workflow(text), "--pr", env={"GITHUB_TOKEN": SECRET})
    assert f"<{seen}>" in model.requests[-1].results[0]
