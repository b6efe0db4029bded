"""Names, with their types and values, that the expression tests share."""

from msgspec.structs import replace

from graphx.core.expressions import types as ty
from graphx.core.expressions.check import check
from graphx.core.expressions.evaluate import MISSING, evaluate
from graphx.core.expressions.parse import parse_expression, parse_template


def closed(required, optional=None):
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
FINDING = closed({"file": TEXT, "line": INTEGER}, {"hint": TEXT})
INPUTS = closed(
    {
        "text": TEXT,
        "n": INTEGER,
        "ratio": {"type": "number"},
        "flag": {"type": "boolean"},
        "verdict": {"enum": ["fix", "decline"]},
        "words": {"type": "array", "items": TEXT},
        "numbers": {"type": "array", "items": INTEGER},
        "findings": {"type": "array", "items": FINDING},
        "limit": {"type": ["integer", "null"]},
        "owners": {"type": "object", "additionalProperties": closed({"name": TEXT})},
        "step": {
            "oneOf": [
                closed({"kind": {"const": "run"}, "command": TEXT}),
                closed({"kind": {"const": "wait"}, "seconds": INTEGER}),
            ]
        },
    },
    {"note": TEXT, "best": FINDING},
)
ERROR = ty.record({"code": ty.STRING, "message": ty.STRING})
TESTS = ty.record({"passed": ty.BOOLEAN, "error": ty.nullable(ERROR), "log": ty.STRING})
BUILT = {"passed": ty.BOOLEAN, "error": ty.nullable(ERROR), "stdout": ty.STRING}
UNSURE = BUILT | {"stdout": ty.optional(ty.STRING)}
FAILED = UNSURE | {"error": replace(ERROR, declared=BUILT["error"])}
BUILD = replace(ty.record(UNSURE), given=lambda news: ty.record(FAILED if news == "not passed" else BUILT))
NAMES = {
    "inputs": ty.from_schema(INPUTS),
    "run_tests": TESTS,
    "build": BUILD,
    "lint": ty.optional(TESTS),
    "previous": ty.optional(ty.record({"tests": TESTS})),
}
VALUES = {
    "inputs": {
        "text": " Fix the-bug\nnow ",
        "n": 7,
        "ratio": 2.5,
        "flag": True,
        "verdict": "fix",
        "words": ["b", "A", "a", "c"],
        "numbers": [3, 1, 2, 0],
        "findings": [{"file": "b.py", "line": 2, "hint": "h"}, {"file": "A.py", "line": 9}],
        "limit": None,
        "owners": {"ui": {"name": "kim"}, "db": {"name": "lee"}},
        "step": {"kind": "wait", "seconds": 3},
    },
    "run_tests": {"passed": False, "error": None, "log": "1 failed"},
    "build": {"passed": False, "error": {"code": "exit_code", "message": "it exited with 2"}},
}


def parse(text):
    """Tests write a template with its braces, and anything else is bare."""
    return parse_template(text) if "{{ " in text or "{%" in text else parse_expression(text)


def run(text, **values):
    parsed = parse(text)
    assert parsed.faults == ()
    values = VALUES | values
    return evaluate(parsed.expr, lambda name: values.get(name, MISSING))


def faults(text, **options):
    return check(parse(text), NAMES, **options).faults
