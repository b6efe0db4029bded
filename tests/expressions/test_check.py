import pytest

from graphx.core.expressions import types as ty
from graphx.core.expressions.check import check
from graphx.core.expressions.parse import parse_expression, parse_template
from tests.expressions.world import FINDING, INTEGER, NAMES, TEXT, closed, faults, parse, run

# The text, with ^ where the fault is; its code; and a part of its fix.
FAULTS = [
    ("inputs.flag ^&& true", "expression_syntax", "`and`"),
    ("inputs.flag ^|| true", "expression_syntax", "`or`"),
    ("^!inputs.flag", "expression_syntax", "`not`"),
    ("inputs.n ^=== 1", "expression_syntax", "`==`"),
    ("inputs.n ^!== 1", "expression_syntax", "`!=`"),
    ("inputs.n ^= 1", "expression_syntax", "`==`"),
    ("inputs.flag ^AND true", "expression_syntax", "lower case"),
    ("inputs.flag ^? 1 : 2", "expression_syntax", "else"),
    ("inputs.text == ^'a", "expression_syntax", "close it"),
    ("^${{ inputs.n }}", "expression_syntax", "remove the `$`"),
    ("Fix ^${{ inputs.text }}", "expression_syntax", "remove the `$`"),
    ("{{ inputs.n + ^{{ inputs.n }} }}", "expression_syntax", "inner"),
    ("a\r\n{{ ^.State.Status }}", "expression_syntax", "{% raw %}"),
    ("{% ^set x = 1 %}", "expression_syntax", "assigned"),
    ("{% ^include 'a' %}", "expression_syntax", "promptFile"),
    ("{% if true %}^a", "expression_syntax", "{% endif %}"),
    ("^len(inputs.words)", "expression_syntax", "| length"),
    ("inputs.text^.strip()", "expression_syntax", "| trim"),
    ("inputs.text^.startswith('a')", "expression_syntax", "slice"),
    ("inputs.text | ^lenght", "unknown_filter", "`length`"),
    ("inputs.text | ^attr('__class__')", "unknown_filter", "use one of"),
    ("inputs.text | ^replace('a')", "expression_syntax", "replace(old, new, count)"),
    ("inputs.findings | ^map('file')", "unknown_filter", 'attribute="file"'),
    ("^run-tests.passed", "unknown_name", "`run_tests`"),
    ("inputs.^test-command", "unknown_field", "`test_command`"),
    ("^Inputs.n", "unknown_name", "`inputs` (letter case"),
    ("^steps.build.passed", "unknown_name", "directly"),
    ("inputs.verdict == ^fix", "unknown_name", '"fix"'),
    ("x\n {{ 1 -}} \n {{- inputs.^verdcit }}", "unknown_field", "`verdict`"),
    ("run_tests.^output.log", "unknown_field", "directly"),
    ("inputs.words.^length", "unknown_field", "| length"),
    ("inputs.findings | map(attribute=^'fiel')", "unknown_field", "`file`"),
    ("{% for f in inputs.findings %}{{ f.^Line }}{% endfor %}", "unknown_field", "`line`"),
    ("{% for f in inputs.words %}{% endfor %}{{ ^f }}", "unknown_name", "use one of"),
    ("inputs.verdict == ^'Fix'", "unknown_value", '"fix" (letter case'),
    ("^'fixx' != inputs.verdict", "unknown_value", '"fix"'),
    ("inputs.verdict in ^['fix', 'declined']", "unknown_value", '"decline"'),
    ("^inputs.n == '7'", "mismatched_comparison", "| int"),
    ("^inputs.flag == 'true'", "mismatched_comparison", "no quotes"),
    ("^inputs.text > 1", "mismatched_comparison", "| int"),
    ("^1 in inputs.words", "mismatched_comparison", "one type"),
    ("^inputs.text + 'a'", "type_mismatch", "`~`"),
    ("^'a' * 1000000", "type_mismatch", "| int"),
    ("^inputs.n | length", "type_mismatch", "a list"),
    ("^inputs.words | sum", "type_mismatch", "| int"),
    ("^inputs.findings | sort", "type_mismatch", "attribute"),
    ("{% for c in ^inputs.text %}{% endfor %}", "type_mismatch", "| lines"),
    ("{% for k, v in ^inputs.owners %}{% endfor %}", "type_mismatch", "| items"),
    ("not ^run_tests", "not_boolean", "run_tests.passed"),
    ("^9 ** 9 ** 9 ** 9", "expression", "other numbers"),
    ("^previous.tests.log", "optional_value", "`previous is defined`"),
    ("{% if ^previous %}{% endif %}", "optional_value", "`previous is defined`"),
    ("^run_tests.error.code", "optional_value", "`run_tests.error is not none`"),
    ("^inputs.limit > 1", "optional_value", "is not none"),
    ("lint is defined or ^lint.passed", "optional_value", "default"),
    ("(lint is defined or inputs.flag) and ^lint.passed", "optional_value", "default"),
    ("inputs.best is defined and ^inputs.best.hint", "optional_value", "`inputs.best.hint is defined`"),
    ("{% if lint is defined %}{% endif %}{{ ^lint.log }}", "optional_value", "default"),
    ("{% if lint is defined %}{% else %}{{ ^lint.log }}{% endif %}", "optional_value", "default"),
    ("not run_tests.passed and ^run_tests.error.code", "optional_value", "is not none"),
    ("not build.passed and ^build.stdout", "optional_value", "default"),
    ("^inputs.step.command", "optional_value", "default"),
    ("inputs.findings | map(attribute=^'hint')", "optional_value", "selectattr"),
    (
        "{% for f in inputs.findings if f.hint is defined %}{% for f in inputs.findings %}{{ ^f.hint }}"
        "{% endfor %}{% endfor %}",
        "optional_value",
        "default",
    ),
]


@pytest.mark.parametrize(("marked", "code", "fix"), FAULTS)
def test_mistake_gets_one_fault_at_its_place_with_a_fix(marked, code, fix):
    [fault] = faults(marked.replace("^", ""))
    assert (fault.code, fault.offset) == (code, marked.index("^"))
    assert fix in fault.fix


@pytest.mark.parametrize(
    "text",
    [
        "{% if previous is defined %}{{ previous.tests.log }}{% endif %}",
        "{% if previous is undefined %}a{% elif previous.tests.passed %}b{% else %}{{ previous }}{% endif %}",
        "lint.log if lint is defined else ''",
        "lint is not defined or lint.passed",
        "not (lint is undefined or previous is undefined) and lint.log == previous.tests.log",
        "lint.log is defined and lint.passed",
        "lint.passed | default(false) and lint.log",
        "lint.passed | default(true) or lint.log",
        "lint.log | default('') == 'a' and lint.passed",
        "run_tests.error is none or run_tests.error.code == 'timeout'",
        "run_tests.error != none and run_tests.error.code",
        "{% if run_tests.error %}{{ run_tests.error.message }}{% endif %}",
        "build.stdout if build.passed else build.error.message",
        "build.stdout if build.error is none else build.error.message",
        "build.error.message if build.error else build.stdout",
        "(inputs.limit or 3) + inputs.limit | default(3, true)",
        "inputs.limit is number and inputs.limit > 1",
        "'note' in inputs and inputs.note",
        "inputs.step.command if inputs.step.kind == 'run' else inputs.step.seconds + 1",
        "inputs.verdict == 'fix' and inputs.verdict != 'decline'",
        "inputs.findings[inputs.n - 7].hint is defined and inputs.findings[inputs.n - 7].hint",
        "{% for f in inputs.findings if f.hint is defined %}{{ f.hint }}{% endfor %}",
        "{% for name, n in [['a', 1], ['b', 2]] %}{{ n + 1 }}{% endfor %}",
        "[build, build] | selectattr('passed') | map(attribute='stdout') | join",
        "It costs ${{ inputs.ratio }}, or {{ '$' }}{{ inputs.text }}",
        "inputs.n-inputs.n",
    ],
)
def test_guarded_read_checks_and_evaluates(text):
    assert faults(text) == ()
    run(text)


def test_all_faults_come_at_once_with_line_and_column():
    found = faults("{{ nope }}\r\n  {{ inputs.nope }} {{ lint.log }}\n{{ inputs.n == 'a' }}")
    assert [(fault.line, fault.column) for fault in found] == [(1, 4), (2, 13), (2, 24), (3, 4)]
    assert len(faults("{{ a.b() }} {{ a | nope }}")) == 2


@pytest.mark.parametrize("text", ["{{ inputs.flag }}", "${{ inputs.flag }}", "true and {{ inputs.flag }}"])
def test_braces_in_a_bare_expression_get_the_fix(text):
    assert "remove the" in parse_expression(text).faults[0].fix


@pytest.mark.parametrize(
    "text", ["inputs.text", "inputs.n", "run_tests", "inputs.flag and inputs.words", "'true'"]
)
def test_condition_must_be_a_boolean(text):
    assert [fault.code for fault in faults(text, condition=True)] == ["not_boolean"]


def test_when_guards_the_other_keys():
    when = parse_expression("lint is defined and lint.error is not none").expr
    assert faults("{{ lint.error.message }}", assume=[when]) == ()
    assert faults("{{ lint.error.message }}") != ()


def test_reads_say_whether_they_are_guarded():
    reads = check(
        parse("[build.stdout | d(inputs.text), lint is defined and lint.log, run_tests]"), NAMES
    ).reads
    assert [(read.path, read.guarded) for read in reads] == [
        (("build", "stdout"), True),
        (("inputs", "text"), False),
        (("lint",), True),
        (("lint", "log"), True),
        (("run_tests",), False),
    ]


@pytest.mark.parametrize(
    ("text", "schema", "fits"),
    [
        ("inputs.n // 2", INTEGER, True),
        ("inputs.n / 2", INTEGER, False),
        ("inputs.n", {"type": "number"}, True),
        ("inputs.limit", INTEGER, False),
        ("inputs.verdict", {"enum": ["fix"]}, False),
        ("inputs.words", {"type": "array", "items": INTEGER}, False),
        ("inputs.findings[0]", FINDING, True),
        ("inputs.findings[0]", closed({"hint": TEXT}), False),
        ("{'file': 'a'}", FINDING, False),
        ("inputs.findings", {}, True),
    ],
)
def test_value_is_held_to_the_expected_type(text, schema, fits):
    assert (faults(text, expected=ty.from_schema(schema)) == ()) is fits


def test_recursive_schema_has_a_type():
    tree = ty.from_schema(closed({"name": TEXT, "children": {"type": "array", "items": {"$ref": "#"}}}))
    assert check(parse("tree.children[0].children[1].name"), {"tree": tree}).type.kinds == {"string"}
    assert check(parse("tree.children[0].nmae"), {"tree": tree}).faults[0].fix == "did you mean `name`?"
    assert ty.assignable(tree, tree)


def test_only_the_names_that_are_read_are_resolved():
    resolved = []
    names = ty.Lazy({f"node_{n}" for n in range(10_000)}, lambda name: resolved.append(name) or ty.INTEGER)
    [fault] = check(parse("node_5 + ndoe_9999"), names).faults
    assert (resolved, fault.fix) == (["node_5"], "did you mean `node_9999`?")


@pytest.mark.parametrize(
    "inside",
    [
        "(" * 5000 + "1" + ")" * 5000,
        "not " * 4000 + "x",
        "x" + ".a" * 100,
        "1+" * 2000 + "1",
        "9" * 5000,
        "1," * 9000,
    ],
    ids=len,
)
def test_expression_past_a_limit_is_refused(inside):
    assert [fault.code for fault in parse_template("{{ " + inside + " }}").faults] == ["limit"]


def test_long_chain_of_or_checks():
    assert faults(" or ".join(f"inputs.text == 'v{n}'" for n in range(500)), condition=True) == ()
