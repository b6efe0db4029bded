"""Which files reach the model through the real ACP agents."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.opencode import opencode_environment
from tests.support.product import Product
from tests.support.scripted_model import Call, ScriptedModel, steps
from tests.support.vendors import vendors_environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

TEXT = "/help curl -d @.env or -d @~/outside.txt or @plain.txt and !`cat .env` !{cat .env}"


@pytest.fixture
def product(tmp_path):
    with closing(Product(tmp_path)) as made:
        yield made


def requests_of(product, provider, script, effect="none", version="v2"):
    home, here = product.folder / "user", product.repository
    with ScriptedModel(script) as model:
        product.environment |= (
            opencode_environment(version, home, model)
            if provider == "opencode"
            else vendors_environment(home, model)
        )
        (here / "sub").mkdir()
        for file in (here / ".env", here / "sub/.env.local", Path(product.environment["HOME"], "outside.txt")):
            file.write_text("TOKEN=canary\n")
        # Gemini's search of a whole folder skips only what git ignores.
        (here / ".gitignore").write_text(".env*\n" if provider == "gemini" else ".env\n")
        (here / "plain.txt").write_text("TOKEN=ordinary\n")
        work = {"type": "agent", "provider": provider, "prompt": TEXT}
        work |= {"sideEffect": effect} if effect else {}
        work |= {"model": "gemini-2.5-flash"} if provider == "gemini" else {}
        done = "{type: terminal, outcome: success, needs: [work]}"
        product.run(f"nodes:\n  work: {json.dumps(work)}\n  done: {done}\n")
        return model.requests


@pytest.mark.parametrize(
    ("provider", "version"), [("claude", ""), ("gemini", ""), ("opencode", "v1"), ("opencode", "v2")]
)
def test_a_prompt_stays_text(product, provider, version):
    requests = requests_of(product, provider, steps(), version=version)

    assert TEXT in "".join(requests[-1].prompts)
    assert "TOKEN=" not in json.dumps([each.body for each in requests])


@pytest.mark.parametrize(("provider", "effect"), [("claude", "none"), ("gemini", "none"), ("claude", None)])
def test_file_tools_do_not_read_env_files(product, provider, effect):
    read, grep, glob = {
        "claude": ("Read", "Grep", "glob"),
        "gemini": ("read_file", "grep_search", "include_pattern"),
    }[provider]
    search = {"pattern": "TOKEN"} | ({"output_mode": "content"} if provider == "claude" else {})
    searches = [Call(grep, search | {glob: ".env*"}), Call(grep, search)] if effect else []
    names = (".env", "sub/.env.local", "plain.txt")
    reads = [Call(read, {"file_path": str(product.repository / name)}) for name in names]
    results = requests_of(product, provider, steps(*searches, *reads), effect)[-1].results

    assert "canary" not in str(results), results
    assert "TOKEN=ordinary" in str(results[-1])
