"""Jinja2's lexer and parser, with limits, exact positions and fixes for near misses."""

import re
from collections.abc import Iterator

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.lexer import Token, TokenStream
from jinja2.parser import Parser

from graphx.core.expressions.faults import Unreadable, too_large
from graphx.core.expressions.habits import AS_TEXT
from graphx.protocol import limits

# The lexer would drop carriage returns, so it is shown another space in their place. As it then never sees
# one, no comment can start, and `${#name}` stays text.
_ENVIRONMENT = Environment(keep_trailing_newline=True, comment_start_string="\r", comment_end_string="\r")
_TAGS = ("if", "elif", "else", "endif", "for", "endfor", "include")
_ESCAPE = re.compile(r"""(\\[\n\\'"abfnrtvxuUN0-3])|\\""")

_NEAR_MISSES = [
    (re.compile(pattern), fix)
    for pattern, fix in [
        (r"&&?", "write `and`"),
        (r"\|\|", "write `or`"),
        (r"===", "write `==`"),
        (r"!==|<>", "write `!=`"),
        (r"=>", "write `>=`"),
        (r"=<", "write `<=`"),
        (r"!(?!=)", "write `not`"),
        (r"(?<![=!<>])=(?!=)", "write `==` to compare; nothing can be assigned"),
        (r"\?\?|\?\.", "write `value | default(fallback)`"),
        (r"\?", "write `a if condition else b`"),
        (r"\$", "write the name with no `$`"),
        (r"\#", "remove it: an expression has no comments"),
        (r"[\u2018\u2019\u201c\u201d`]", "use straight quotes"),
        (r"\b(?:AND|OR|NOT|IN|IS)\b", "write it in lower case"),
        (r"\bcontains\b", "write `part in whole`"),
    ]
]
_OTHER_TAGS = {
    "elseif": "write `elif`", "elsif": "write `elif`", "end": "write `endif` or `endfor`",
    "set": "nothing can be assigned; repeat the expression where it is needed",
    "endraw": "open it with `{% raw %}`",
}  # fmt: skip


def read(text: str, *, bare: bool) -> nodes.Expr | list[nodes.Node]:
    """Jinja's tree. Each `lineno` in it is an offset in `text`."""
    if bare and (braces := re.match(r"\s*(\$?\{\{|\{%)", text)):
        fix = f"remove the `{'$' * braces[1].startswith('$')}{{{{ }}}}` around it"
        raise Unreadable(braces.start(1), "this is a bare expression, not a template", fix)
    parser = Parser(_ENVIRONMENT, "")
    try:
        parser.stream = TokenStream(list(_tokens(text, bare)), None, None)
        if not bare:
            return parser.subparse()
        expression = parser.parse_expression()
        if parser.stream.current.type != "eof":
            parser.fail("unexpected text after the expression")
    except TemplateSyntaxError as error:
        raise _explained(text, error.lineno, error.message or "", bare) from None
    except RecursionError:
        raise too_large(0, "the expression is nested too deeply") from None
    return expression


def _explained(text: str, offset: int, message: str, bare: bool) -> Unreadable:
    for pattern, fix in _NEAR_MISSES:
        for found in pattern.finditer(text, max(offset - 2, 0), offset + 12):
            if found.start() <= offset < found.end():
                return Unreadable(found.start(), f"`{found[0]}` is not part of an expression", fix)
    if block := re.search(r"needs to be closed is '(\w+)'", message):
        return Unreadable(offset, f"a `{{% {block[1]} %}}` is not closed", f"add `{{% end{block[1]} %}}`")
    if "unknown tag" in message:
        return Unreadable(offset, "this tag belongs to no open `if` or `for`", "remove it, or open the block")
    message = re.sub(r" at \d+$", "", message).replace("end of print statement", "}}")
    message = message.replace("end of statement block", "%}")
    if bare:
        message = message.replace("end of template", "end of the expression")
        return Unreadable(offset, message[:200], "write one complete expression, with its text in quotes")
    return Unreadable(offset, message[:200], f"correct the expression or, {AS_TEXT}")


def _tokens(text: str, bare: bool) -> Iterator[Token]:
    depth = in_tag = 0
    previous = ""
    for count, token in enumerate(_ENVIRONMENT.lexer.wrap(_pieces(text, bare))):
        offset, kind, value = token
        in_tag = 0 if kind in ("variable_begin", "block_begin") else in_tag + 1
        depth += (kind in ("lparen", "lbracket", "lbrace")) - (kind in ("rparen", "rbracket", "rbrace"))
        if in_tag > limits.EXPRESSION_TOKENS:
            raise too_large(offset, f"the expression has more than {limits.EXPRESSION_TOKENS:,} tokens")
        if count > limits.TEMPLATE_TOKENS:
            raise too_large(offset, f"the template has more than {limits.TEMPLATE_TOKENS:,} tokens")
        if depth > limits.NESTING // 2:
            raise too_large(offset, f"brackets are nested more than {limits.NESTING // 2} deep")
        if previous == "block_begin" and kind == "name" and value not in _TAGS:
            fix = _OTHER_TAGS.get(value, f"use `if` or `for` or, {AS_TEXT}")
            raise Unreadable(offset, f"`{{% {value[:40]} %}}` is not allowed", fix)
        if previous == kind == "lbrace":
            fix = "remove the inner `{{ }}`: names are written bare there"
            raise Unreadable(offset - 1, "`{{` is inside an expression", fix)
        previous = kind
        yield Token(offset, kind, text[offset : offset + len(value)]) if kind == "data" else token


def _pieces(text: str, bare: bool) -> Iterator[tuple[int, str, str]]:
    """The lexer's raw tokens, each with its offset in place of its line."""
    shown = text.replace("\r", "\v")
    end = 0
    try:
        for _, kind, value in _ENVIRONMENT.lexer.tokeniter(shown, None, state="variable" if bare else None):
            # Only white space that a `-` strips can lie between two tokens.
            offset = shown.index(value, end)
            end = offset + len(value)
            if kind in ("integer", "float") and len(value) > limits.INTEGER_BITS // 4:
                raise Unreadable(offset, "the number is too long", "put it in quotes", "limit")
            if kind in ("integer", "float") and not value.isascii():
                raise Unreadable(offset, "this is not a number", "write it with the digits 0 to 9")
            if kind == "string":
                # An unknown escape keeps its backslash, as in Python, but with no warning.
                value = _ESCAPE.sub(lambda found: found[1] or "\\\\", text[offset:end])
            yield offset, kind, value
    except TemplateSyntaxError as error:
        if "raw directive" in (error.message or ""):
            raise Unreadable(end, "a `{% raw %}` is not closed", "add `{% endraw %}`") from None
        if text[end : end + 1] in ("'", '"'):
            raise Unreadable(end, "a quote is not closed", "close it") from None
        raise TemplateSyntaxError(error.message or "", end) from None
