"""What `spec` works out before any agent starts: the gates' programs, and the phases."""

import pytest

from graphx.core.expressions.markdown import checklist
from graphx.templates import specs


@pytest.mark.parametrize(
    ("gates", "programs"),
    [
        (["pytest -q", "CI=1 ruff check . && ! grep -r 'a; b' src | wc -l"], ["pytest", "ruff", "grep", "wc"]),
        (["# it's first\ncd app\nmake \\\n  test > log 2>&1 # not; this"], ["cd", "make"]),
        (["cat > f <<'EOF'\nno command\nEOF\nif diff f g; then echo ';' ok; fi"], ["cat", "diff", "echo"]),
        (["test $(wc -l < f) = 2", "[[ -f a && ( -f b ) ]]", "X=(a b); n=$((1 + (2)))"], ["test", "wc", "[["]),
        (["find . -exec rm {} \\; -print", "$PYTHON -m tox"], ["find"]),
        ([".venv/bin/pytest", "make && ./built"], [".venv/bin/pytest", "make"]),
        ([". .venv/bin/activate && pytest", "PATH=bin:$PATH tool", "f() { a; }; f", "mypy"], ["mypy"]),
        (["npm install", "lint", "pip install ruff", "ruff check"], ["npm", "lint", "pip"]),
        (["! command -v black || black ."], ["command"]),
    ],
)
def test_only_programs_that_must_be_there_from_the_start_are_asked_for(gates, programs):
    assert specs.programs(gates) == programs


@pytest.mark.parametrize(
    ("spec", "phases"),
    [
        ("- [ ] a\n- [x] old\n- [-] b\n- [ ]* c", ["a b | c"]),
        ("## Phase 1\n- [ ] a\n- [ ] b\n## Phase 2\n- [ ] c\n## Phase 3\n- [ ] d", ["a | b", "c d"]),
        ("**First**\n- [ ] a\n\n**Second**\n- [ ] b\n- [ ] c", ["a", "b | c"]),
        ("- Base\n  - [ ] a\n  - [ ] b\n- [x] Top\n  - [ ] c\n  - [ ] d", ["a | b", "c | d"]),
        ("- [ ] T1 a\n- [ ] T2 [P] b\n- [ ] T3 [P] c\n- [ ] T4 d\n- [ ] T5 e", ["a", "b | c", "d e"]),
        ("- [ ] a\n- [ ] b\n- [ ] Depends on both: c", ["a | b", "c"]),
        ("- [ ] 1. a\n  - [ ]* 1.1 b\n- [-] 2. c", []),
        ("1. [ ] a\n2. [ ] b", []),
        ("- [ ] Phase 1: a\n- [ ] Phase 2: b", []),
        ("## Models\n- [ ] a\n## Views\n- [ ] b", []),
        ("- [ ] a\n- [ ] b\n\n### [ ] c", []),
    ],
)
def test_only_items_that_do_not_wait_for_each_other_are_built_at_once(spec, phases):
    found = specs.phases(spec, checklist(spec))
    assert [" | ".join(" ".join(item[-1] for item in share) for share in phase) for phase in found] == phases
