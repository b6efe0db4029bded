import subprocess
import sys
import tracemalloc

import jinja2
import msgspec
import pytest

from graphx.core.expressions.evaluate import as_text, evaluate
from graphx.core.expressions.parse import parse_expression, parse_template
from graphx.core.expressions.spell import spell
from graphx.core.expressions.tree import Expr, references
from graphx.protocol.errors import GraphXError
from tests.expressions.world import VALUES, faults, parse, run

SAME_AS_JINJA = """
1 + 2 * 3 - -inputs.n // 2 % 5 + 2 ** 3 / 4
1 < inputs.n <= 7 != 8
inputs.flag and inputs.text or 'x'
not inputs.numbers[3] and 'b' in inputs.words and 'z' not in inputs.text and 'ui' in inputs.owners
'a' ~ inputs.n ~ inputs.ratio if inputs.n is odd else 'b'
[inputs.words[1:], inputs.words[::-1], inputs.text[-4:-1], inputs.words[-1], inputs.words.0]
{'a': inputs.numbers + [4], 'b': inputs.owners[inputs.owners | first].name}
[inputs.note | default('d'), inputs.limit | d(1), inputs.limit | default(1, true), inputs.words[9] | d]
[inputs.note is defined, inputs.note is undefined, inputs.limit is none, inputs.n is divisibleby 7]
[inputs.n is number, inputs.ratio is float, inputs.text is string, inputs is mapping, inputs.flag is true]
[inputs.words | length, inputs.text | count, inputs.owners | length, inputs.words | first, inputs.text | last]
[inputs.words | join, inputs.numbers | join(', '), inputs.findings | join('+', attribute='file')]
[inputs.text | trim, inputs.text | trim(' w'), inputs.text | upper, inputs.text | lower, inputs.n | string]
[inputs.text | title, inputs.text | trim | capitalize, inputs.text | replace(' ', '_', 2)]
[inputs.text | indent, inputs.text | indent(2, true), 'a\\n\\nb\\n' | indent('> ', blank=true)]
[inputs.text | truncate(9), inputs.text | truncate(9, true, '!', 0), inputs.text | truncate(14)]
inputs.findings | map(attribute='file') | map('replace', '.py', '') | list
inputs.findings | map(attribute='hint', default='-') | list
[inputs.numbers | select | list, inputs.numbers | reject('odd') | list, inputs.numbers | select('>', 1) | list]
inputs.findings | selectattr('hint', 'defined') | map(attribute='hint') | list
inputs.findings | rejectattr('file', 'in', ['b.py']) | selectattr('line') | list
[inputs.numbers | sum, inputs.findings | sum(attribute='line', start=1), [[1], [2]] | sum(start=[])]
[inputs.words | min, inputs.words | max(true), inputs.findings | max(attribute='line')]
[inputs.words | sort, inputs.words | sort(true), inputs.words | sort(case_sensitive=true)]
[inputs.findings | sort(attribute='file'), inputs.findings | sort(attribute='line,file', reverse=true)]
[inputs.words | unique | list, inputs.words | unique(true) | list, inputs.words | reverse | list]
['12' | int, '1.9' | int, 'x' | int(-1), 'ff' | int(base=16), inputs.ratio | int, '2.5' | float, 'x' | float]
[-3 | abs, inputs.ratio | round, 2.345 | round(1, 'ceil'), 2.345 | round(2, 'floor'), inputs.n | round]
[inputs.numbers | batch(3) | list, inputs.numbers | batch(3, 9) | list, inputs.text | list | length]
[inputs.numbers | tojson, inputs.owners.ui | tojson(2), inputs.text | tojson]
""".strip().split("\n")
TEMPLATES_AS_JINJA = [
    "{% for w in inputs.words if w != 'a' %}{{ loop.index }}/{{ loop.length }}"
    "{{ ',' if not loop.last }}{% endfor %}",
    "{% for w in inputs.words %}{{ loop.previtem | d('^') }}{{ loop.revindex0 }}{% endfor %}",
    "{% for k, v in inputs.owners | items %}{{ k }}={{ v.name }};{% endfor %}",
    "{% for k, v in inputs.owners | dictsort %}{{ k }}{% endfor %}{% for x in [] %}a{% else %}b{% endfor %}",
    "{% for x in [1, 2] %}{% for x in ['a', 'b'] %}{{ x }}{{ loop.index }}{% endfor %}"
    "{{ x }}{{ loop.index }}{% endfor %}",
    "{% for inputs in inputs.words %}{{ inputs }}{% endfor %}{{ inputs.n }}",
    "a \n{%- if inputs.n > 9 %} b {% elif inputs.flag -%}\n c {% else %} d {% endif %}\n",
    "{% raw %}{{ x }} {% if %}{% endraw %} {{- inputs.n }} }} %}",
]


@pytest.mark.parametrize("text", SAME_AS_JINJA)
def test_expression_means_what_it_does_in_jinja(text):
    expected = jinja2.Environment().compile_expression(text)(**VALUES)
    assert as_text(run(text)) == as_text(expected)
    assert faults(text) == ()


@pytest.mark.parametrize("text", TEMPLATES_AS_JINJA)
def test_template_renders_as_it_does_in_jinja(text):
    assert run(text) == jinja2.Environment(keep_trailing_newline=True).from_string(text).render(VALUES)
    assert faults(text) == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ inputs.numbers }}", [3, 1, 2, 0]),
        ("{{ inputs.numbers }}\n", "[3, 1, 2, 0]\n"),
        ("{% if true %}{{ inputs.n }}{% endif %}", "7"),
        ("{{ inputs.flag }} {{ inputs.limit }} {{ {'é': 1} }}", 'true null {"é": 1}'),
        ("${#x} {# a #} {{ 1 }}\r\n\r\v\n", "${#x} {# a #} 1\r\n\r\v\n"),
        ("{{ inputs.n\r\n + 1 }}", 8),
        ("{'items': 1}.items", 1),
        ("inputs.limit == null and inputs.limit is null", True),
        ("[1 == true, [1] == [true], 1 in [true], 1 == 1.0]", [False, False, False, True]),
        (r"['\d', '\ud83d\ude00', '\é']", ["\\d", "😀", "\\é"]),
        (
            r"['a\r\nb\n' | lines, '' | lines, ' a  b' | split, 'a,b,' | split(',')]",
            [["a", "b"], [], ["a", "b"], ["a", "b", ""]],
        ),
        ("[[[1], 2] | flatten, {'a': 1} | keys, {'a': 1} | values]", [[1, 2], ["a"], [1]]),
        ("run_tests.error.code | default('none')", "none"),
        ("inputs.n | default(1 / inputs.numbers[3])", 7),
        ("['nan' | float, 'inf' | int, '<a>' | tojson]", [0.0, 0, '"<a>"']),
    ],
)
def test_graphx_rules_hold_where_jinja_differs(text, expected):
    assert as_text([run(text)]) == as_text([expected])


def test_values_are_never_rendered_twice():
    text = "{{ 7 * 7 }} $(id) '\" {% raw %}\n"
    assert run("<{{ x }}>", x=text) == f"<{text}>"


def test_python_objects_are_out_of_reach():
    assert run("[x.__class__ | d(0), x.keys | d(0), 'a'['upper'] | d(0), x | d(0)]", x={}) == [0, 0, 0, {}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("inputs.words[9].a", "index 9 is out of range, as `inputs.words` has length 4"),
        ("[] | first", "`[]` is empty"),
        ("{{ lint.log }}!", "`lint` has no value"),
        ("[inputs.note]", 'has no field "note"'),
        ("inputs.findings | map(attribute='hint')", 'has no field "hint"'),
        ("inputs.n / (inputs.n - 7)", "`inputs.n / (inputs.n - 7)`: it divides by zero"),
        ("inputs.text * 9", "needs a number, but got text"),
        ("inputs.text < 1", "have no order"),
        ("[1, 'a'] | sort", "have no order"),
        ("9 ** (9 ** 9)", "too large"),
        ("1e308 * 10", "too large"),
        ("(-8) ** 0.5", "no fractional power"),
        ("1 | round(-999999999)", "too large"),
        ("'a' | indent(9999999999, true)", "longer than"),
        ("[1] | tojson(9999999999)", "longer than"),
        ("[1] | batch(9999999999, 0)", "steps"),
        ("{% for a, b in [1] %}{% endfor %}", "not a list of 2"),
    ],
)
def test_fault_at_run_time_names_the_expression_and_the_cause(text, message):
    with pytest.raises(GraphXError) as raised:
        run(text)
    assert raised.value.code == "expression"
    assert message in raised.value.message


@pytest.mark.parametrize(
    "text",
    [
        "big | replace('', big)",
        "many | join(big)",
        "many | map('default', big, true)",
        "{% for a in many %}{{ big }}{% endfor %}",
        "{% for a in many %}{% if 'b' in big %}{% endif %}{% endfor %}",
        "{% for a in many %}{% for b in many if false %}{% endfor %}{% endfor %}",
        "{% for a in [big] %}" + "{% for a in [a ~ a] %}" * 20 + "{% endfor %}" * 21,
        "{% for a in [many] %}" + "{% for a in [[a, a, a, a]] %}" * 20 + "{{ a }}" + "{% endfor %}" * 21,
    ],
)
def test_blow_up_is_refused_in_little_memory(text, monkeypatch):
    monkeypatch.setattr("graphx.protocol.limits.EXPRESSION_STEPS", 100_000)
    values = {"big": "a" * 1_000_000, "many": [0] * 10_000}
    tracemalloc.start()
    try:
        with pytest.raises(GraphXError, match=r"longer than|steps"):
            run(text, **values)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_the_widest_map_and_the_largest_value_render():
    rows = [{"file": "f.py"}] * 100_000
    assert run("{% for r in rows %}{{ loop.index }} {{ r.file }}\n{% endfor %}", rows=rows).endswith(
        "100000 f.py\n"
    )
    assert len(run("{{ x | trim }}!", x="a" * 8_000_000)) == 8_000_001


@pytest.mark.parametrize("text", SAME_AS_JINJA + TEMPLATES_AS_JINJA)
def test_stored_form_reads_back_the_same(text):
    expr = parse(text).expr
    stored = msgspec.json.decode(msgspec.json.encode(expr), type=Expr)
    assert stored == expr
    assert evaluate(stored, VALUES.get) == run(text)


def test_layout_is_not_stored_and_text_is_rebuilt():
    expr = parse_expression('not(a . b[0]|d( 1 ))and\n c["d"]is not none').expr
    assert spell(expr) == "not a.b[0] | default(1) and c.d is not none"
    assert parse_expression(spell(expr)).expr == expr


def test_references_are_the_paths_of_free_names():
    text = "{% for x in a.b | map(attribute='c') %}{{ x.y }}{{ loop.index }}{{ d[0][x].e }}{% endfor %}{{ x }}"
    assert references(parse_template(text).expr) == [("a", "b"), ("d", 0), ("x",)]


def test_plain_text_and_plain_schemas_import_no_heavy_package():
    script = """
import sys
from graphx.core import fields, ir
from graphx.core.expressions import check, evaluate, parse
assert evaluate.evaluate(parse.parse_template("a {# b }").expr, print) == "a {# b }"
schema = {"type": "array", "items": {"enum": ["a"]}, "default": ["a"], "description": "d"}
assert fields.schema_problems(schema) == []
assert fields.read_answer([ir.Field("x", schema)], '{"x": null}') == {"x": ["a"]}
assert not {"jinja2", "jsonschema", "re2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
