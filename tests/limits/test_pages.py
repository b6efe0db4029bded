"""docs/limits.md and docs/errors.md say what the source does."""

import ast
import re
from pathlib import Path

from graphx.protocol import limits
from graphx.protocol.keys import RETRY_CODES

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "s": 1, "ms": 0.001, "days": 86400, "kB": 1024, "MB": limits.MB}
# What takes a code, and at which place among its arguments.
CODE_AT = {
    **dict.fromkeys(("GraphXError", "StoreError", "Failure", "Fault", "__init__"), (0,)),
    **dict.fromkeys(("Problem", "SyntaxFault", "Unreadable"), (2, 3)),
    "refusal": (0, 1),
    "add": (1,),
}


def test_the_limits_page_states_every_limit():
    rows = re.findall(r"\| ([\d,.]+) ?(\w*) \| `([A-Z_]+)` \|", (ROOT / "docs/limits.md").read_text())
    stated = {name: float(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper() and name != "MB"}


def may_be_codes(node):
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments):
            return [arguments[at] for at in CODE_AT.get(name, ()) if at < len(arguments)]
        case ast.keyword("code", value) | ast.Assign([ast.Name("_CODE")], value):
            return [value]
        case ast.arguments(args=[*_, ast.arg("code")], defaults=defaults):
            return defaults[-1:]
    return []


def codes_in_source():
    trees = (ast.parse(path.read_text()) for path in (ROOT / "graphx").rglob("*.py"))
    found = (each for tree in trees for node in ast.walk(tree) for each in may_be_codes(node))
    texts = (str(each.value) for each in found if isinstance(each, ast.Constant))
    return {text for text in texts if re.fullmatch("[a-z_]+", text)}


def codes_in(text):
    return {code for cell in re.findall(r"^\| (`.*?) \|", text, re.M) for code in re.findall(r"\w+", cell)}


def test_the_errors_page_lists_every_code_and_no_other():
    page = (ROOT / "docs/errors.md").read_text()
    assert codes_in(page) == codes_in_source()
    assert codes_in(page.partition("### Other codes")[0]) == set(RETRY_CODES)
