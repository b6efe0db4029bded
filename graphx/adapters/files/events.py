"""YAML and JSON text as one kind of event stream, and advice for text that is neither."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

import yaml

from graphx.protocol.limits import NESTING

type YamlEventKind = Literal["map", "list", "end", "text", "plain", "alias"]
# The kind, the index in the text, a scalar's text or an alias's name, and an anchor.
type YamlEvent = tuple[YamlEventKind, int, str, str | None]

QUOTE_IT = "put the whole value in quotes, or write it as a block after |"
QUOTE_TEMPLATE = 'quote a value that starts with {{ or {%, as in "{{ inputs.name }}"'

_CORE_TAG = "tag:yaml.org,2002:"
_CORE_TAGS = {_CORE_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}]|[^][{},:\s]+')
_JSON_MARKS: dict[str, YamlEventKind] = {"{": "map", "[": "list", "}": "end", "]": "end"}
_ADVICE = (
    (r"^ *\t|^ *-\t", "indent with spaces, not tabs"),
    (r"^ *(?:when|until|condition): +!", "write not in place of !"),
    (r"(?:: +|^ *- +|[\[,] *)\{[{%]", QUOTE_TEMPLATE),
    (r"[\[{][^\"']*\{\{", "inside [ ] or { }, quote a value that holds {{ }}"),
    (r"(?:: +|- +|[\[,] *)[*@`%]", "quote a value that starts with *, @, ` or %"),
    (r"^(?:<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"^```", "remove the Markdown fence"),
    (r'"[^"]*\\[^"nt\\]', "use single quotes around text with backslashes"),
    (r"^[^#{]*: .*:(?: |$)|: +([\"']).*\1 *[^\s,#}\]]", QUOTE_IT),
)


class SyntaxFault(Exception):
    """Text that cannot be read any further."""

    def __init__(self, index: int, message: str, fix: str, code: str = "syntax") -> None:
        self.index, self.message, self.fix, self.code = index, message, fix, code


def too_deep(index: int) -> SyntaxFault:
    return SyntaxFault(index, f"values are nested more than {NESTING} deep", "flatten them", "limit")


def events(text: str, file: str) -> Iterator[YamlEvent]:
    """JSON has its own reader, because YAML parsers refuse some of its tabs, escapes and long keys."""
    must_be_json = file.lower().endswith(".json") and text.strip()
    if must_be_json or text.lstrip().startswith(("{", "[")):
        try:
            json.loads(text, parse_int=str)
            return _json_events(text)
        except RecursionError:
            raise too_deep(0) from None
        except json.JSONDecodeError as error:
            if must_be_json:
                fix = "correct it (JSON has no comments, single quotes or trailing commas), or use a .yaml file"
                raise SyntaxFault(error.pos, f"this is not JSON: {error.msg}", fix) from None
    return _yaml_events(text)


def _json_events(text: str) -> Iterator[YamlEvent]:
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token in ("NaN", "Infinity", "-Infinity"):
            raise SyntaxFault(match.start(), f"JSON has no {token}", "write a number, text or null")
        if token[0] != '"':
            yield _JSON_MARKS.get(token, "plain"), match.start(), token, None
        elif "\\" not in token and token.isascii():
            yield "text", match.start(), token[1:-1], None
        elif re.search("[\ud800-\udfff]", value := json.loads(token)):
            raise SyntaxFault(match.start(), "this text has half of a surrogate pair", "remove the \\u escape")
        else:
            yield "text", match.start(), value, None


def _yaml_events(text: str) -> Iterator[YamlEvent]:
    if unprintable := yaml.reader.Reader.NON_PRINTABLE.search(text):
        message = f"YAML cannot hold the character U+{ord(unprintable[0]):04X}"
        raise SyntaxFault(unprintable.start(), message, "remove it, or escape it inside double quotes")
    parser: Any = yaml.CBaseLoader(text)
    try:
        while (event := parser.get_event()) is not None:
            kind = event.__class__
            if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                yield "end", 0, "", None
            elif kind is yaml.AliasEvent:
                yield "alias", event.start_mark.index, event.anchor, None
            elif kind is yaml.ScalarEvent or kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                index, tag = event.start_mark.index, event.tag
                if tag is not None and tag not in _CORE_TAGS:
                    fix = _advice(text, index) or "remove the tag, or quote the value"
                    raise SyntaxFault(index, f"YAML reads {tag.replace(_CORE_TAG, '!!')} as a tag", fix)
                if kind is yaml.ScalarEvent:
                    plain = not event.style if tag is None else tag != _CORE_TAG + "str"
                    yield "plain" if plain else "text", index, event.value, event.anchor
                else:
                    yield "map" if kind is yaml.MappingStartEvent else "list", index, "", event.anchor
    except yaml.MarkedYAMLError as error:
        raise _explained(text, error) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise SyntaxFault(0, f"this is not YAML: {error}", "check its escapes and tags") from None


def _explained(text: str, error: yaml.MarkedYAMLError) -> SyntaxFault:
    index = min(error.problem_mark.index, len(text)) if error.problem_mark else 0
    if "nesting depth" in (error.problem or ""):
        return too_deep(index)
    start = error.context_mark.index if error.context_mark else index
    if index == len(text) or error.context == "while scanning a simple key":
        index = start
    fix = _advice(text, index) or "check the indentation, quotes and brackets here and on the line above"
    return SyntaxFault(index, f"this is not YAML: {error.problem} {error.context or ''}".rstrip(), fix)


def _advice(text: str, index: int) -> str | None:
    start = text.rfind("\n", 0, index) + 1
    line = text[start : start + 300].partition("\n")[0]
    if "\xa0" in text[max(start - 200, 0) : start] + line:
        return "replace the no-break spaces on this line or above it with spaces"
    return next((fix for pattern, fix in _ADVICE if re.search(pattern, line)), None)
