"""Seeded campaigns: the checker's promise, agreement with Jinja, and no traceback."""

import random
import re

import jinja2
import msgspec

from graphx.core.expressions.check import check
from graphx.core.expressions.evaluate import MISSING, as_text, evaluate
from graphx.core.expressions.filters import FILTERS
from graphx.core.expressions.operations import KIND_OF
from graphx.core.expressions.parse import parse_expression, parse_template
from graphx.protocol.errors import GraphXError
from tests.expressions.test_check import FAULTS
from tests.expressions.test_evaluate import SAME_AS_JINJA, TEMPLATES_AS_JINJA
from tests.expressions.world import INPUTS, NAMES, VALUES

OPTIONAL = [
    "inputs.note", "inputs.best", "inputs.best.hint", "inputs.best.line", "inputs.limit", "inputs.step.seconds",
    "lint", "lint.passed", "lint.error", "lint.error.code", "build.passed", "build.error", "build.error.code",
    "build.stdout", "previous", "previous.tests.log",
]  # fmt: skip
ATOMS = [
    *(f"inputs.{name}" for name in INPUTS["required"]),
    "0", "2", "-1", "1.5", "'a'", "''", "true", "none", "[]",
]  # fmt: skip
GUARDS = [
    "{} is defined", "{} is undefined", "{} is none", "{} is not none", "{} != none", "{}", "{} | d(false)",
    "{} | d(true)", "{} | d('') == 'a'", "{} | d(none) is none", "{} is string", "{} == true",
    "{} in ['a', none]", "inputs.step.kind == 'run'", "inputs.flag",
]  # fmt: skip
FORMS = [
    *(f"{{}} {symbol} {{}}" for symbol in ["+", "-", "*", "/", "//", "%", "~", "==", "<", "in", "and", "or"]),
    *(f"{{}} | {name}" for name in FILTERS), *(f"{{}} | {name}({{}})" for name in FILTERS),
    "not {}", "{}[{}]", "{}[{}:]", "{}.line", "[{}, {}]", "{} if {} else {}", "{} | map(attribute='hint')",
    "{} | selectattr('hint', 'defined')", "{} | sort(attribute='line')", "{} | select('gt', {})", "{} is odd",
    "{} | map('length')", "{} | sum(start={})", "{} | d({}) | d({})",
]  # fmt: skip
# What no type can rule out.
OF_VALUES = re.compile(
    r"out of range|is empty|divides by zero|no room|at least one item|`inputs.owners` is an object and has no"
    r"|\[.*is an object and has no field"
)


def expression(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS if rng.random() < 0.85 else OPTIONAL)
    form = rng.choice(FORMS)
    return "(" + form.format(*(expression(rng, rng.randrange(depth)) for _ in range(form.count("{}")))) + ")"


def guarded(rng):
    at = rng.randrange(len(OPTIONAL) - 2)
    near = OPTIONAL[at : at + 3]

    def test(depth):
        if depth == 0:
            return "(" + rng.choice(GUARDS).format(rng.choice(near)) + ")"
        form = rng.choice(["(not {})", "({} and {})", "({} or {})"])
        return form.format(test(rng.randrange(depth)), test(rng.randrange(depth)))

    read = rng.choice(["{}", "{}", "{} + 1", "{} | length"]).format(rng.choice(near))
    return rng.choice(["{1} if {0} else 0", "0 if {0} else {1}"]).format(test(rng.randrange(3)), read)


def instance(rng, schema):
    if "oneOf" in schema:
        return instance(rng, rng.choice(schema["oneOf"]))
    if "type" not in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    kind = rng.choice(schema["type"]) if isinstance(schema["type"], list) else schema["type"]
    if kind == "array":
        return [instance(rng, schema["items"]) for _ in range(rng.randrange(4))]
    if "additionalProperties" in schema:
        return {name: instance(rng, schema["additionalProperties"]) for name in "ab"[: rng.randrange(3)]}
    if kind == "object":
        given = [name for name in schema["properties"] if name in schema["required"] or rng.random() < 0.5]
        return {name: instance(rng, schema["properties"][name]) for name in given}
    samples = {"string": ["", "a", "B c"], "integer": [0, 1, -2], "number": [0.5, 3], "boolean": [True, False]}
    return rng.choice(samples.get(kind, [None]))


def world(rng):
    error = {"code": "a", "message": "m"}
    verdicts = [(True, None), (False, None), (False, error)]
    tests = [{"passed": passed, "error": failure, "log": "a"} for passed, failure in verdicts]
    return {
        "inputs": instance(rng, INPUTS),
        "lint": rng.choice([MISSING, *tests]),
        "previous": rng.choice([MISSING, {"tests": rng.choice(tests)}]),
        "build": rng.choice(
            [{"passed": True, "error": None, "stdout": "a"}, {"passed": False, "error": error}]
        ),
    }


def test_expression_that_checks_meets_no_undefined_name_and_no_type_error():
    rng = random.Random(1)
    worlds = [world(rng) for _ in range(20)]
    accepted = 0
    for count in range(5000):
        text = guarded(rng) if count % 2 else expression(rng, 3)
        parsed = parse_expression(text)
        checked = check(parsed, NAMES)
        if checked.faults:
            continue
        accepted += 1
        # Every name here has a type, so `any` could only hide a fault.
        assert not checked.type.is_any, text
        for values in worlds:
            try:
                value = evaluate(parsed.expr, values.get)
            except GraphXError as error:
                assert OF_VALUES.search(error.message), (text, error.message)
            else:
                assert KIND_OF[type(value)] in checked.type.kinds, (text, value)
    assert accepted > 500


def test_random_arithmetic_and_logic_agree_with_jinja():
    rng = random.Random(2)
    symbols = ["+", "-", "*", "/", "//", "%", "<", "==", "and", "or", "if inputs.flag else", "and not", "+ -"]
    atoms = ["inputs.n", "inputs.ratio", "3", "inputs.words | length", "inputs.numbers[2]"]
    compared = 0
    for _ in range(150):
        text = " ".join(f"{rng.choice(atoms)} {rng.choice(symbols)}" for _ in range(4)) + " 2"
        parsed = parse_expression(text)
        if not check(parsed, NAMES).faults:
            compared += 1
            expected = jinja2.Environment().compile_expression(text)(**VALUES)
            assert as_text(evaluate(parsed.expr, VALUES.get)) == as_text(expected), text
    assert compared > 100


def test_mangled_text_gives_faults_or_json_and_never_a_traceback():
    rng = random.Random(3)
    seeds = [*SAME_AS_JINJA, *TEMPLATES_AS_JINJA, *(marked.replace("^", "") for marked, _, _ in FAULTS)]
    seeds = [re.findall(r"\w+|\{[{%]|[%}]\}|.", seed, re.S) for seed in seeds]
    words = [
        *sorted({word for seed in seeds for word in seed}),
        "\\",
        "\0",
        "\r",
        "²",
        "٣",
        "1e999",
        "{#",
        "**",
    ]
    evaluated = 0
    for _ in range(3000):
        pieces = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(pieces) + 1)
            pieces[at : at + rng.randrange(2)] = rng.choices(words, k=rng.randrange(2))
        text = "".join(pieces)
        parsed = (parse_template if "{%" in text or "{{" in text else parse_expression)(text)
        for fault in check(parsed, NAMES).faults:
            assert 0 <= fault.offset <= len(text) and fault.message and fault.fix, text
        if not parsed.faults:
            try:
                value = evaluate(parsed.expr, lambda name: VALUES.get(name, MISSING))
            except GraphXError:
                continue
            evaluated += 1
            assert msgspec.json.decode(msgspec.json.encode(value)) == value, text
    assert evaluated > 300
