"""A repository with a real bug, and the SCRIPTED model that fixes it at the second try."""

import json
from pathlib import Path

from tests.support.scripted_model import Shell

WORKFLOW = Path(__file__).parents[2] / "examples" / "fix-issue" / "fix-issue.yaml"
ISSUE = "1900 is counted as a leap year"
FILES = {
    "dates.py": "def is_leap(year):\n    return year % 4 == 0\n",
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "tests/test_dates.py": """\
from dates import is_leap


def test_every_fourth_year_is_leap():
    assert is_leap(2024) and not is_leap(2023)


def test_a_century_is_not():
    assert not is_leap(1900)


def test_every_fourth_century_is():
    assert is_leap(2000)
""",
}
# The same tests, without pytest and its start-up time.
_RUN_TESTS = "import runpy; [f() for n, f in runpy.run_path('tests/test_dates.py').items() if 'test_' in n]"
ARGUMENTS = ("-i", f"issue={ISSUE}", "-i", f"test_command={json.dumps(['python', '-Bc', _RUN_TESTS])}")
HALF_FIX = "year % 4 == 0 and year % 100 != 0"
FIX = "year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)"


def script(request):
    """The first fix forgets the year 2000. The second comes only once the prompt quotes that failure."""
    if request.schema:
        verdict = {"verdict": "fix", "reason": "is_leap ignores the rule for centuries."}
        return verdict if request.step else Shell("cat dates.py")
    told = "is_leap(2000)" in request.prompt
    if request.step:
        return "Every fourth century is a leap year again." if told else "Centuries are no longer leap years."
    return Shell(f"cat > dates.py <<'EOF'\ndef is_leap(year):\n    return {FIX if told else HALF_FIX}\nEOF")
