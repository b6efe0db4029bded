import json

import pytest

from graphx.adapters.files.documents import read_document, read_text
from graphx.adapters.files.syntax import parse
from graphx.protocol.errors import GraphXError, InvalidWorkflow
from graphx.protocol.limits import FILE_BYTES


def only_problem(text, file="f.yaml"):
    with pytest.raises(InvalidWorkflow) as raised:
        parse(text, file)
    (problem,) = raised.value.problems
    return problem


def test_scalars_follow_yaml_1_2():
    text = "[on, no, 1:30, 2024-01-02, 0755, 0o17, 0x1F, 1_000, 1e3, .5, .inf, 1e999, ~, TRUE, '1', !!str 2]"
    expected = ["on", "no", "1:30", "2024-01-02", 755, 15, 31, "1_000", 1000.0, 0.5, ".inf", "1e999"]
    assert json.dumps(parse(text, "f").data) == json.dumps([*expected, None, True, "1", "2"])


def test_keys_are_text_as_typed():
    assert parse("1.0: a\ntrue: b\nnull: c", "f").data == {"1.0": "a", "true": "b", "null": "c"}


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2, w: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n  w: 3"
    document = parse(text, "f")
    assert (document.data["c"], document.problems) == ({"x": 3, "y": 1, "z": 2, "w": 3}, ())
    assert document.position(("c", "z")) == (2, 17)


def test_json_may_have_tabs_surrogate_escapes_and_long_keys():
    data = {"k" * 2000: ["😀", "a/b\x7f\u2028", -1.5e-3, None, {}]}
    for ascii_only in (True, False):
        assert parse("\t" + json.dumps(data, indent="\t", ensure_ascii=ascii_only), "f.json").data == data


@pytest.mark.parametrize("text", ["é😀: 1\nb: [é, x]", '{"é😀": 1,\n"b":[0,"x"]}'])
def test_positions_count_characters(text):
    assert parse(text, "f").position(("b", 1)) == (2, 8)


@pytest.mark.parametrize(("name", "text"), [("f.yaml", "a: 1\na: 2"), ("f.json", '{"a": 1,\n"a": 2}')])
def test_a_repeated_key_is_an_error(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidWorkflow, match=f'{name}:2:1: the key "a" is already on line 1'):
        read_document(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\tb: 1", "spaces"),
        ("a: 1\nb: {{ x }}", "quote"),
        ("a: 1\nb: {{ x }} more", "quote"),
        ("a: 1\nb: {% if x %}y{% endif %}", "quote"),
        ("a: 1\nb: [echo, {{ x }}]", "quote"),
        ("a: 1\nb: [echo, --n={{ x }}]", "quote"),
        ("a: 1\nb: Fix this: now", "quotes"),
        ('a: 1\nb: "x" == y', "quotes"),
        ("a: 1\nb: [*.py]", "quote"),
        ("a: 1\nb: *none", "&none"),
        ("a: 1\nwhen: !tests.passed", "not in place of !"),
        ("a: 1\nb: !!python/name:os.getcwd ''", "remove the tag"),
        ('a: 1\nb: "C:\\dir"', "single quotes"),
        ('a: 1\nb: "open\n', "quotes"),
        ("a: 1\nb: \x1b", "escape"),
        ("a:\xa01\nb: 2", "no-break"),
        ("a: 1\n--- {b: 2}", "one in each file"),
        ("a: 1\nb: &b [*b]", "outside this value"),
        ("a: 1\n<<: text", "alias"),
        ('{"a": 1,\n"b": "\\ud800"}', "escape"),
        ('{"a": 1,\n"b": NaN}', "number"),
    ],
)
def test_a_near_miss_gets_its_line_and_fix(text, words):
    problem = only_problem(text)
    assert problem.line == 2
    assert words in problem.fix


def test_a_json_file_is_never_read_as_yaml():
    assert "comments" in only_problem('// note\n{"a": 1}', "f.json").fix


def _alias_bomb(seed, levels):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels)]
    return "\n".join([f"a0: &a0 {seed}", *lines])


@pytest.mark.parametrize(
    "text",
    [
        _alias_bomb("x", 12),
        _alias_bomb("x" * 100_000, 3),
        "[" * 100_000 + "]" * 100_000,
        "[" * 100 + "]" * 100,
        "a: " + "[" * 100_000,
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100)),
    ],
    ids=["values", "text", "deep json", "json", "yaml", "deep aliases"],
)
def test_a_document_past_a_limit_is_refused(text):
    assert only_problem(text).code == "limit"


def test_a_file_that_cannot_be_text_is_refused_by_name(tmp_path):
    path = tmp_path / "notes.md"
    with pytest.raises(GraphXError, match=r"cannot read .*notes\.md"):
        read_text(path)
    path.write_bytes("one\ncafé au lait".encode("cp1252"))
    with pytest.raises(GraphXError, match=r"notes\.md:2: .* save the file as UTF-8"):
        read_text(path)
    path.write_bytes(b"x" * (FILE_BYTES + 1))
    with pytest.raises(GraphXError, match="larger than 16 MB"):
        read_text(path)


@pytest.mark.parametrize("text", ["prompt: Fix issue #12 today", "prompt: Fix\n  issue #12", "- &a Fix #12"])
def test_text_that_a_number_sign_would_cut_short_is_refused(text):
    (problem,) = parse(text, "f.yaml").problems
    assert (problem.line, '"#12"' in problem.message) == (text.count("\n") + 1, True)
    assert "quote the text" in problem.fix


@pytest.mark.parametrize(
    ("value", "meant"),
    [('"Fix #12"', "Fix #12"), ("Fix # 12\n#13", "Fix"), ("5 #3 is too few", 5), ("|\n Fix #12", "Fix #12")],
)
def test_a_number_sign_that_has_one_meaning_is_accepted(value, meant):
    document = parse(f"a: {value}", "f.yaml")
    assert (document.data, document.problems) == ({"a": meant}, ())


@pytest.mark.parametrize("key", ["prompt", "system", "commit", "run", "stdin"])
@pytest.mark.parametrize("text", ["Use #ff0000 here", "&a Use\n  red,  #ff0000", "#ff0000 is red"])
def test_prose_or_a_script_that_a_number_sign_would_cut_short_is_refused(key, text):
    (problem,) = parse(f"{key}: {text}\nnext: 1", "f.yaml").problems
    assert '"#ff0000"' in problem.message and "quote the text" in problem.fix


@pytest.mark.parametrize(
    "text",
    ["run: make # all", "run: make #", "stdin: 5 #five", "commit: true #yes", "run: [make] #all",
     "prompt: 'Go' #on", "type: agent #codex", "run: #all\n  - make", "run: make\n#cwd: src",
     "run: | #all\n a"],
)  # fmt: skip
def test_a_comment_that_cuts_no_prose_stays_a_comment(text):
    assert parse(text, "f.yaml").problems == ()
