"""The tutorial works as typed, with the real Codex and a scripted model."""

import re
import subprocess
from pathlib import Path

from tests.support.codex import CodexHome
from tests.support.scripted_model import ScriptedModel, steps

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_every_step_of_the_tutorial(product):
    script = ""
    for language, text in re.findall(r"(?s)```(\w+)\n(.*?)```", PAGE.read_text()):
        script += text if language == "sh" else f"cat > .graphx/workflows/slow.yaml <<'END'\n{text}END\n"
    with ScriptedModel(steps("echo hello > hello.txt")) as model, CodexHome(product.outside, model) as codex:
        environment = product.environment | codex.environment
        done = subprocess.run(
            ["sh", "-ec", script], cwd=product.repository, env=environment, capture_output=True
        )
    said = done.stdout.decode()
    assert done.returncode == 0, said + done.stderr.decode()
    assert "exit code 4" in said
    assert "+first half" in said
    assert (product.repository / "notes.txt").read_text() == "first half\nsecond half\n"
