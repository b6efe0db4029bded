import json
import re
from pathlib import Path

from graphx.core.expressions.filters import FILTERS
from tests.expressions.world import faults, run


def test_every_filter_is_documented_and_each_example_is_right():
    page = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text()
    table = page.partition("## Filters")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| `(.*)` \| `(.*)` \|$", table, re.M)
    assert {name for names, _, _ in rows for name in re.findall(r"`(\w+)`", names)} >= FILTERS.keys()
    for _, example, result in rows:
        text = example.replace("\\|", "|")
        assert (faults(text), run(text)) == ((), json.loads(result)), text
