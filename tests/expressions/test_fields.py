import random

import jsonschema
import pytest

from graphx.core.fields import check_fields, coerce_text, object_schema, read_answer, schema_problems
from graphx.core.ir import Field
from graphx.protocol.errors import GraphXError
from tests.expressions.world import FINDING, INTEGER, TEXT, closed

FIELDS = [
    Field("verdict", {"enum": ["fix", "decline"]}),
    Field(
        "findings",
        {"type": "array", "items": {"$ref": "#/$defs/one"}, "$defs": {"one": FINDING}, "default": []},
    ),
    Field("limit", {"type": ["integer", "null"], "default": 3}),
]


def refusal(schema, value):
    assert schema_problems(schema) == []
    with pytest.raises(GraphXError) as raised:
        check_fields([Field("x", schema)], {"x": value}, "the output")
    return raised.value.message


def test_defaults_are_filled_with_copies():
    first = check_fields(FIELDS, {"verdict": "fix"}, "the output")
    first["findings"].append(1)
    assert check_fields(FIELDS, {"verdict": "fix"}, "it") == {"verdict": "fix", "findings": [], "limit": 3}


def test_all_faults_come_in_one_error_with_paths():
    value = {"Verdict": "fix", "findings": [{"file": "a"}, {"file": 1, "line": 2}], "limit": "x" * 9999}
    with pytest.raises(GraphXError) as raised:
        check_fields(FIELDS, value, "the inputs", code="invalid_input")
    assert raised.value.code == "invalid_input"
    assert raised.value.message.split("\n- ") == [
        "the inputs:",
        "`verdict` is missing",
        "`findings[0].line` is missing",
        "`findings[1].file` must be text, but is an integer: 1",
        f'`limit` must be an integer or null, but is text: "{"x" * 58}…',
        "`Verdict` is not a field; did you mean `verdict` (letter case matters)?",
    ]


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        (INTEGER, True, "must be an integer"),
        ({"enum": [1]}, True, "one of [1]"),
        ({"type": "number"}, float("nan"), "JSON lacks"),
        ({}, [{1: 2}], "key that is not text"),
        ({}, {"a": {1}}, "Python `set`"),
        ({}, nested(100), "nested more than 64"),
        (TEXT, "\ud800", "not valid Unicode"),
        (TEXT, "a" * 9_000_000, "larger than 8 MB"),
        ({"anyOf": [FINDING, {"type": "null"}]}, {"file": "a"}, "`x.line` is missing"),
        (
            FINDING | {"additionalProperties": False},
            {"file": "a", "line": 1, "hnit": ""},
            "did you mean `hint`",
        ),
        ({"pattern": r"^\u0061$"}, "a\n", "must match"),
        ({"pattern": "^(a+)+$"}, "a" * 100_000 + "!", "must match"),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^(a+)+$"},
            "a" * 99 + "!",
            "must match",
        ),
        (
            {"patternProperties": {"^(a+)+$": True}, "additionalProperties": False},
            {"a" * 99 + "!": 1},
            "not a field",
        ),
        ({"uniqueItems": True}, [{"a": n} for n in [*range(20_000), 0.0]], "no item twice"),
        ({"items": TEXT}, [1] * 500_000, "`x[0]` must be text"),
        ({"propertyNames": {"maxLength": 1}}, {"ab": 1}, 'length of at most 1, but is "ab"'),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, "`x.b` is missing"),
        ({"pattern": r"^[\w-.]+$"}, "a b", "must match"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and value.isascii() else "",
)
def test_value_that_does_not_fit_is_refused(schema, value, message):
    assert message in refusal(schema, value)


def test_exponential_schema_runs_out_of_steps(monkeypatch):
    monkeypatch.setattr("graphx.protocol.limits.SCHEMA_STEPS", 5_000)
    doubling = {"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]}
    assert check_fields([Field("x", doubling)], {"x": nested(50)}, "it") == {"x": nested(50)}
    assert "too much work" in refusal(doubling | {"minItems": 1}, nested(50))


def test_verdicts_agree_with_jsonschema():
    rng = random.Random(4)
    scalars = [None, True, False, 0, 1, 1.0, 2.5, "", "a", "ab"]

    def value(depth):
        inner = [value(depth - 1) for _ in range(rng.randrange(3))] if depth else []
        return rng.choice([*rng.sample(scalars, 2), inner, dict(zip("ab", inner, strict=False))])

    def schema(depth):
        rules = {
            "type": rng.choice(["string", "integer", "number", "boolean", "array", "object", ["null"]]),
            "enum": rng.sample(scalars, 3),
            "required": ["a"], "minimum": 1, "maximum": 1, "minLength": 1,
            "maxLength": 1, "minItems": 1, "maxItems": 1, "uniqueItems": True, "pattern": "b",
        }  # fmt: skip
        if depth:
            inner = rng.choice([schema(depth - 1), False])
            rules |= {"items": inner, "properties": {"a": inner}, "additionalProperties": inner}
            rules |= {"patternProperties": {"b": inner}, "anyOf": [inner, schema(0)]}
        return dict(rng.sample(list(rules.items()), rng.randint(1, 2)))

    for _ in range(600):
        rule, item = schema(2), value(2)
        try:
            fits = bool(check_fields([Field("x", rule)], {"x": item}, "it"))
        except GraphXError:
            fits = False
        assert fits == jsonschema.Draft202012Validator(rule).is_valid(item), (rule, item)


def test_object_schema_keeps_each_fields_references_apart():
    fields = [
        Field("a", {"$ref": "#/$defs/x", "$defs": {"x": TEXT}}),
        Field("b", {"$ref": "#x", "definitions": {"x": INTEGER | {"$anchor": "x"}}}),
        Field("tree", closed({}, {"$ref": {"$ref": "#"}}) | {"default": {}}),
    ]
    assert [schema_problems(field.schema) for field in fields] == [[], [], []]
    validator = jsonschema.Draft202012Validator(object_schema(fields))
    assert validator.is_valid({"a": "a", "b": 1, "tree": {"$ref": {"$ref": {}}}})
    for wrong in [{"a": 1}, {"b": "b"}, {"tree": {"$ref": {"$ref": 1}}}, {"c": 1}]:
        assert not validator.is_valid({"a": "a", "b": 1} | wrong)


@pytest.mark.parametrize(
    "form", ["{}", "\ufeff {}\r\n", "```json\r\n{}\r\n```", "Here:\n```\n{}\n```\nDone.", "```json {}```"]
)
def test_answer_is_read_with_or_without_a_fence(form):
    assert read_answer([Field("a", TEXT)], form.format('{"a": "```"}')) == {"a": "```"}


@pytest.mark.parametrize(
    "text", ["", "fix", "[]", '{"verdict": null}', '{"verdict": "fix", "limit": NaN}', "[" * 99_999], ids=len
)
def test_answer_that_is_not_the_object_is_invalid_output(text):
    with pytest.raises(GraphXError) as raised:
        read_answer(FIELDS, text)
    assert raised.value.code == "invalid_output"


def test_null_counts_as_absent_only_where_it_is_not_a_value():
    assert read_answer(FIELDS, '{"verdict": "fix", "findings": null, "limit": null}') == {
        "verdict": "fix",
        "findings": [],
        "limit": None,
    }
    text = '{"verdict": "fix", "findings": [{"file": "a", "line": 1, "hint": null}]}'
    assert read_answer(FIELDS, text)["findings"] == [{"file": "a", "line": 1}]
    with pytest.raises(GraphXError, match=r"findings\[0\].line` must be an integer"):
        read_answer(FIELDS, text.replace("1", "null"))


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": TEXT}


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"type": "str"}, "did you mean `string`"),
        ({"type": ["string", None]}, '"null" in quotes'),
        ({"type": "array", "items": "string"}, "{type: string}"),
        ({"type": "string", "minlength": 1}, "`minLength`"),
        ({"type": "string", "required": True}, "unless it has a `default`"),
        ({"type": "string", "minLength": -1}, "`minLength` must be at least 0"),
        ({"type": ["string", "string"]}, "`type` must have no item twice"),
        ({"properties": []}, "`properties` must be an object"),
        ({"$ref": "https://schemas.invalid/a.json"}, "refused"),
        ({"items": {"$ref": "other.json#/a"}}, "refused"),
        ({"$ref": "#/default", "default": {}}, "names no schema"),
        ({"$dynamicRef": "#a"}, "not a supported"),
        ({"anyOf": [TEXT, {"$ref": "#"}]}, "never ends"),
        ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, "expand too far"),
        ({"pattern": "("}, "not valid"),
        ({"pattern": "(?=a)"}, "look-around"),
        ({"patternProperties": {"a{": TEXT}}, "not valid"),
        ({"type": "integer", "default": "3"}, "`default` must be an integer"),
        ({"type": "string", "default": None}, 'add "null"'),
    ],
)
def test_unusable_schema_has_one_problem(schema, problem):
    [found] = map("; ".join, schema_problems(schema))
    assert problem in found


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (TEXT, "007", "007"),
        (TEXT, '"a"', '"a"'),
        (INTEGER, "7", 7),
        ({"type": "boolean"}, "False", False),
        ({"type": "array"}, '["a"]', ["a"]),
        ({"enum": ["1", "a", 2]}, "1", "1"),
        ({"enum": ["1", "a", 2]}, "2", 2),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "12", "12"),
        ({}, "words", "words"),
    ],
)
def test_text_is_read_by_its_fields_type(schema, text, value):
    assert repr(coerce_text(Field("x", schema), text)) == repr(value)


def test_text_that_is_not_json_says_how_to_write_it():
    with pytest.raises(GraphXError, match=r"""must be a list.*-i x='\["a", "b"\]'"""):
        coerce_text(Field("x", {"type": "array"}), "a,b")
