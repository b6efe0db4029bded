"""Specs as people write them."""

import random

import pytest

from graphx.core.expressions.markdown import checklist, commands, section
from graphx.core.expressions.operations import Refusal

BOTH = ["pytest -q", "ruff check ."]


def gates(text):
    found = section(text, "Gates")
    return None if found is None else commands(found)


@pytest.mark.parametrize(
    "heading",
    [
        *("## Gates", "## GATES", "## gates:", "### Gates ###", "## **Gates**", "##Gates", "##\xa0Gates  "),
        *("## 4. Gates", "## ✅ Gates", "## Gates (all must pass)", "## Gate", "Gates\n-----", "  ## Gates"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_heading_is_found_however_it_is_spelled(heading, newline):
    text = f"\ufeff# Gates for all\n\n{heading}\n- pytest -q\n- ruff check .\n\n## Notes\n- rm -r docs\n"
    assert gates(text.replace("\n", newline)) == BOTH


@pytest.mark.parametrize(
    "body",
    [
        "* `pytest -q`\n+ `ruff check .`",
        "1. pytest -q\n2) ruff check .",
        "- pytest -q (must pass)\n- ruff check . — no warnings",
        "- [ ] `pytest -q`\n- [x] ruff check .",
        "- `pytest -q` must pass in `tests/`\n- `ruff check .` — no warnings (see `ruff rule`)",
        "- **Tests**: `pytest -q`\n- Run `ruff check .` last",
        "- `pytest -q` and `ruff check .` must pass",
        "- Both `pytest -q` and `ruff check .` pass",
        "At the end, all of `pytest -q`, `ruff check .` must be green.",
        "- `pytest -q` passes and `ruff check .` is clean",
        "- all tests pass\n- pytest -q\n- no new warnings\n- [-] ruff check .",
        "- `pytest -q` → pass\n- In CI `ruff check .` exits with 0",
        "These must pass:\n\n- `$ pytest -q`\n  - Slow ones too\n- **`ruff check .`**\n- The code is tidy",
        "These must pass, as `CONTRIBUTING.md`\nsays.\n\n    pytest -q\n    ruff check .",
        "pytest -q\nruff check .\n---",
        "`pytest -q`\n`ruff check .`",
        "• pytest -q\n• ruff check .",
        "### Tests\n```bash\npytest -q\n```\n### Lint\n~~~\nruff check .\n~~~",
        "1. Tests:\n   ```console\n   $ pytest -q\n   3 passed\n   ```\n2. **lint**\n   - ruff check .",
        "| Check | Command |\n|---|---|\n| Tests | `pytest -q` |\n| Lint | `ruff check .` |",
        "- pytest -q\n<!--\n- `make slow`\n-->\n## Notes\nText\n## Gates\n> ruff check .",
    ],
)
def test_gates_are_read_in_every_form(body):
    assert gates(f"# Task\n\n## Gates\n\n{body}\n\n# Appendix\n`make deploy`") == BOTH


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("- ls *.py src/*_x_*.py", "ls *.py src/*_x_*.py"),
        ("- [ -f a ] && [ -f b ]", "[ -f a ] && [ -f b ]"),
        ("- make && (cd a)", "make && (cd a)"),
        ("- pytest -k 'not slow and not the end'", "pytest -k 'not slow and not the end'"),
        ("- test -f a", "test -f a"),
        ("- CI=1 npm test", "CI=1 npm test"),
        ("- ``test `cat n` = 1``", "test `cat n` = 1"),
        ("- `scripts/check.sh`", "scripts/check.sh"),
        ("- `grep -q '{{ a }}  <b>' x`", "grep -q '{{ a }}  <b>' x"),
        ("```sh\n## Notes\ncd app\nmake \\\n  test\n```", "## Notes\ncd app\nmake \\\n  test"),
    ],
)
def test_a_command_stays_as_it_is_typed(body, command):
    assert gates(f"## Gates\n{body}") == [command]


@pytest.mark.parametrize(
    "text",
    [
        "## Quality gates\n- `make`",
        "## Gates\n- `make`\n## More gates\n- `make lint`",
        "**Gates:**\n- `make`",
        "---\ngates:\n  - make\n---\nTask",
        "```\nnever closed\n\n## Gates\n- `make`",
        "## Gates\n- `make`\n- Tests: pytest -q",
        "## Gates\n- `make`\n- Run the tests",
        "## Gates\n- lint: ruff check .",
        "## Gates\n- `make`\n\n<details>\n- pytest\n</details>",
        "## Gates\n- `make`\n- `pytest",
        "## Gates\n- `make`\n- make sure the docs build",
        "## Gates\n- `make`\n- npm test passes",
        "## Gates\n- test coverage stays above 80%",
        "## Gates\n- code doesn't break",
        "## Gates\n- `README.md` is updated",
        "## Gates\n- The tests of `login` pass",
        "## Gates\n- The function `parse` passes its argument on",
        "## Gates\n- `./hello` prints `hello world`",
        "## Gates\nNever run `make deploy`.",
        "## Gates\n```python\nassert ready()\n```",
        "## Gates\n- `make`".encode("utf-16-le").decode(),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused(text):
    with pytest.raises(Refusal):
        gates(text)


def test_no_section_differs_from_a_section_with_no_command():
    assert gates("# Add feature gates\n\nThe gates are flags.\n\n```\ngate(x)\n```") is None
    for body in ("", "None.", "- All tests pass", "```sh\n# to do\n```"):
        assert gates(f"Task\n## Gates\n{body}") == []


def test_a_checklist_gives_its_open_items_with_what_is_under_them():
    text = "- [x] a\n  - [ ] b\n* [ ] c\n  - [ ] d\n\n1. [X] e\n2. [ ] f\n- [g](link)\n```\n- [ ] h\n```"
    assert checklist(text) == ["b", "c\n  - [ ] d", "f"]


@pytest.mark.parametrize("box", ["[ ]*", "[ ]\\*", "[-]", "[-]*", "[~]", "[/]", "[]", "[  ]"])
def test_an_item_is_open_unless_it_is_ticked(box):
    assert checklist(f"- {box} 1.1 a\n- [x]* b\n- [\u2713] c\n- [-](link)\n- [P] d") == ["1.1 a"]


def test_a_gates_heading_is_never_lost_among_random_markup():
    pieces = [
        "```",
        "~~~sh",
        "- ",
        "> ",
        "<div>",
        "<!--",
        "-->",
        "# A",
        "`",
        "a",
        "| a |",
        "|-|",
        "---",
        "- [ ] ",
    ]
    rng = random.Random(1)
    for _ in range(500):
        before, after = ("".join(rng.choices(pieces + ["\n"] * 9, k=8)) for _ in range(2))
        text = f"{before}\n## Gates\n{after}"
        checklist(text)
        try:
            found = gates(text)
        except Refusal:
            continue
        assert found is not None, text
