"""Reads Markdown as people write it, for the filters `section`, `checklist` and `commands`.

Workflows decide what to check from these, so text that can be read in two ways is refused, never passed over.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from graphx.core.expressions.operations import Refusal, excerpt

_SHELLS = {"", "sh", "bash", "zsh", "shell", "console", "shell-session", "terminal", "text", "txt"}
# Kiro marks an item in progress as `[-]`, and an optional one as `[ ]*`. Only a tick means done.
_BOX = re.compile(
    r"\[(?:(?P<tick> ?[xX\u2705\u2713\u2714]\ufe0f? ?)| *|[-~/>?!.*])\](?![(\[:])(?:\\?\*(?!\S))?\s*"
)
_WORD = re.compile(r"[^\W\d_]+")
# What follows a title without being part of it: "Gates: all must pass", "Gates (CI)", "Gates - required".
_REMARK = re.compile(r"[:(\[\u2013\u2014]|\s-\s")
_SPAN = re.compile(r"(?<!`)(`++)(.+?)(?<!`)\1(?!`)", re.DOTALL)
_LEADS_TO_COMMAND = re.compile(
    r"(?:^\W{0,20}|(?:[:(\u2013\u2014]|\s-|\b(?:run|execute|ensure|sure|that|with|via|using|then))[\s*_]*)$",
    re.I,
)
_JOINS_COMMANDS = re.compile(r"(?:[\s*_,;&+]|and|then|also|run)*", re.I)
# What makes a command of the code before it, wherever that stands: "... and `mypy` must pass".
_VERDICT = re.compile(
    r"[\s*_]*+(?:(?:must|should|shall|will|ha(?:s|ve)|needs?|to|still|all|both|also|is|are|be|stays?|remains?)\s+)*+"
    r"(?:pass(?:es|ing)?|succeeds?|green|clean|exits? (?:with )?(?:code |status )?(?:0|zero))"
    r"(?=[\s*_]*(?:$|[\n.,;:!(\u2013\u2014]|- |(?:and|with|without|on|in|before|after|\w+ly)\b))",
    re.I,
)
_PREDICATE = re.compile(r"[ *_]++(?!and\b|then\b)[a-z]")
# In "the tests of `login` pass", it is not `login` that passes.
_PREPOSITION = re.compile(r"\b(?:(?<!all )(?<!both )(?<!each )of|in|for|under|on|from|to|tests?)[\s*_]*$", re.I)
_NEGATION = re.compile(r"\b(?:not|never|avoid)\b|n['\u2019]t\b", re.I)
# A file, a flag, a number or a constant, as prose mentions them.
_MENTION = re.compile(r"(?!\./)\S*[./=]\S*|-\S+|[^a-z]+")
_SENTENCE = re.compile(r"(?:[^\x00-\x7f]|[\s*_(\"])*+(?:[A-Z](?!\w*=)|$)|[^\x00-\x7f]")
# Outside quotes, neither a long dash nor a bracket after a word means anything to a shell.
_WITH_REMARK = re.compile(r"""([^'"(;&|]*?[\w./]) (?:[\u2013\u2014] |\([^()]*\)$)""")
# Words that commands do not have. Text that has one was not meant for a shell, even if it starts with `make`.
_ENGLISH = re.compile(
    r"(?<!\S)(?:the|an|is|are|be|was|were|has|have|must|should|shall|can|cannot|will|does|sure|that|no|not|and|or"
    r"|of|to|with|without|than|above|below|under|still|stays?|remains?|pass|passes|passing|succeeds?|works?"
    r"|fails?|green|\w+'[st]|\d+%)[.,;]?(?!\S)|^test [a-z]+ [a-z]|[a-z]\.$"
)
_NO_PROGRAM = re.compile(
    r"(?:the|an?|all|no|none|nothing|every\w*|each|any|existing|new|it|there|we|you|this|these|zero|never)\s+[a-z]"
)
_QUOTED = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\s#.*""")
_HIDES_COMMAND = re.compile(r"^\W*(?:Run|Execute)\b|:[*_]*\s+[a-z.]|\s--?[a-z]|\s\./|&&|\s\w+\.\w+\s*$")


@cache
def _parser() -> MarkdownIt:
    # People indent lists at will, so indentation alone makes no code block. Inline text stays as it is typed.
    return MarkdownIt("commonmark").enable("table").disable(["code", "inline"])


def _parse(text: str) -> tuple[list[str], list[Token]]:
    if "\0" in text:
        raise Refusal(
            "the text has NUL characters, as UTF-16 without a byte-order mark has", "save it as UTF-8"
        )
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff").replace("\xa0", " "))
    return lines, _parser().parse("\n".join(lines))


def _words(text: str) -> list[str]:
    """Without case, numbering, emphasis, a plural's ending or a remark."""
    titles = (_WORD.findall(part.casefold()) for part in _REMARK.split(text))
    return [word.removesuffix("s") for word in next(filter(None, titles), list[str]())]


def section(text: str, title: str) -> str | None:
    """The text under every heading with this title, sub-headings included."""
    lines, _ = parsed = _parse(text)
    wanted, headings = _words(title), list(_headings(*parsed))
    found: list[str] = []
    end = 0
    alike: list[tuple[int, bool]] = []
    for at, (level, name, first, body) in enumerate(headings):
        words = _words(name)
        is_documents_title = at == 0 and level == 1 and len(headings) > 1 and headings[1][0] > 1
        if first < end or is_documents_title:
            continue
        if words == wanted:
            later = (headings[each] for each in range(at + 1, len(headings)))
            end = next((line for other, _, line, _ in later if other <= level), len(lines))
            # A command may stand in the heading itself.
            found += [name] * ("`" in name.strip("`: ")) + lines[body:end] + [""]
        elif level > 1 and wanted and set(wanted) <= set(_words(_REMARK.sub(" ", name))):
            alike.append((first, words[-len(wanted) :] == wanted))
    doubtful = [line for line, ends_alike in alike if ends_alike or not found]
    if not found:
        doubtful += [at for at, line in enumerate(lines) if _poses_as_heading(line, wanted)]
    if doubtful:
        cause = f"line {doubtful[0] + 1}, {excerpt(lines[doubtful[0]])}, may or may not begin that section"
        raise Refusal(cause, f"write it as the heading `## {title}`, outside any code block, or reword it")
    return "\n".join(found).strip("\n") if found else None


def _headings(lines: list[str], tokens: list[Token]) -> Iterator[tuple[int, str, int, int]]:
    """The level, the text, the first line and the line after it."""
    for token, inline in pairwise(tokens):
        if token.map and token.type == "heading_open":
            first, body = token.map
            # A rule straight under a command would make a heading of it.
            if token.markup != "-" or inline.content[:1].isupper():
                yield int(token.tag[1]), inline.content, first, body
        elif token.map and token.type == "paragraph_open":
            for at in range(*token.map):
                if unspaced := re.match(r"(#{2,6})(\w.*)", lines[at]):
                    yield len(unspaced[1]), unspaced[2], at, at + 1


def _poses_as_heading(line: str, wanted: list[str]) -> bool:
    is_code = re.search(r"\w[(\[]", line)
    return not is_code and _words(re.sub(r"</?\w+>", "", line)) == wanted


class Item(NamedTuple):
    """An item that is not ticked, with all that is nested under it."""

    text: str
    lines: range
    numbered: bool
    # The line of the heading, paragraph or parent item that it stands under. Items of one list share it.
    under: int


def checklist(text: str) -> list[str]:
    return [item.text for item in open_items(text)]


def open_items(text: str) -> list[Item]:
    lines, tokens = _parse(text)
    items: list[Item] = []
    parents: list[int] = []
    lead = -1
    for at, token in enumerate(tokens):
        if token.type == "list_item_close":
            parents.pop()
        elif token.map and token.type in ("heading_open", "paragraph_open", "hr") and not parents:
            lead = token.map[0]
        elif token.map and token.type == "list_item_open":
            first, last = token.map
            box = tokens[at + 1].type == "paragraph_open" and _BOX.match(tokens[at + 2].content)
            if box and not box["tick"] and not (items and first in items[-1].lines):
                whole = "\n".join([lines[first].partition(box[0].strip())[2], *lines[first + 1 : last]])
                under = parents[-1] if parents else lead
                items.append(Item(whole.strip(), range(first, last), bool(token.info), under))
            parents.append(first)
    return items


def commands(text: str) -> list[str]:
    """Each shell block as one script, and the commands in lists, tables and lines."""
    _, tokens = _parse(text)
    found: list[str] = []
    cells: list[str] = []
    for at, token in enumerate(tokens):
        if token.type == "fence":
            found += _script(token)
        elif token.type == "html_block":
            if re.search(r"`|\n *+[^<\s]", token.content) and not token.content.lstrip().startswith("<!--"):
                raise _unclear(token.content, "put an empty line after the HTML tag")
        elif token.type == "tr_close":
            found += _in_prose(": ".join(cells)) if cells else []
            cells = []
        elif token.type == "inline":
            opener = tokens[at - 1]
            if opener.type == "td_open":
                cells.append(token.content)
            elif opener.type == "heading_open" and opener.markup != "-":
                found += _in_prose(token.content) if "`" in token.content else []
            elif opener.type != "th_open" and not _is_label(tokens, at):
                found += _in_paragraph(token.content)
    return found


def _is_label(tokens: list[Token], at: int) -> bool:
    """An item of one word that only names what is nested under it."""
    nests = at + 2 < len(tokens) and tokens[at + 2].type in ("fence", "bullet_list_open", "ordered_list_open")
    return nests and tokens[at].content.strip("*_:").isalpha() and tokens[at].content[:1] in "*_"


def _script(fence: Token) -> list[str]:
    language = (fence.info.split() or [""])[0].lower()
    if language not in _SHELLS:
        raise _unclear(f"```{fence.info}", "mark the block as `sh`, or move it elsewhere")
    lines = fence.content.split("\n")
    if any(line.startswith("$ ") for line in lines):
        # A transcript, in which the other lines are output.
        pairs = pairwise(["", *lines])
        lines = [line.removeprefix("$ ") for last, line in pairs if line[:2] == "$ " or last.endswith("\\")]
    runs = any(line.strip()[:1] not in ("", "#") for line in lines)
    return ["\n".join(lines).strip()] if runs else []


def _in_paragraph(text: str) -> Iterator[str]:
    text = re.sub(r"<!--[^<>]*-->", "", text)
    lines = [line.strip() for line in re.split(r"(?<![\\|&])\n", text)]
    for at, line in enumerate(lines):
        line = line.removeprefix("\u2022").strip()
        line = line[box.end() :] if (box := _BOX.match(line)) else line
        if "`" not in line and (line.rstrip("*_").endswith(":") or line.startswith("#")):
            continue
        if "`" in line or _SENTENCE.match(line) or _NO_PROGRAM.match(line) or re.match(r"\w+: ", line):
            # Prose may be wrapped, so it takes the rest.
            yield from _in_prose("\n".join([line, *lines[at + 1 :]]))
            return
        command = plain[1] if (plain := _WITH_REMARK.match(line)) else line
        if not command.startswith("$ ") and _ENGLISH.search(_QUOTED.sub("", command)):
            raise _unclear(line, "put a command in backticks, and begin a sentence with a capital")
        yield command.removeprefix("$ ")


def _in_prose(text: str) -> list[str]:
    if text.count("`") > 200:
        raise _unclear(text, "give each command a list item of its own")
    found: list[str] = []
    spans = list(_SPAN.finditer(text))
    end, chained = 0, False
    for span, judged in zip(spans, _judged(text, spans), strict=True):
        before, code = text[end : span.start()], " ".join(span[2].strip().split("\n"))
        near, mention = before.rpartition("\n")[2][-80:], _MENTION.fullmatch(code[:200])
        # After a command, the rest of its line is a remark on it.
        leads = _LEADS_TO_COMMAND.search(near) and (not end or "\n" in before)
        negated = _NEGATION.search(near)
        if negated and not mention:
            raise _unclear(text, "keep only commands to run here")
        chained = (chained and _JOINS_COMMANDS.fullmatch(before)) or (
            (leads or (judged and not mention and not _PREPOSITION.search(near))) and not negated
        )
        if chained and mention and not judged and _PREDICATE.match(text, span.end()):
            raise _unclear(text, "give a command an item of its own, and do not begin a sentence with a file")
        if chained:
            found.append(code)
        elif not mention and before.count("(") <= before.count(")"):
            raise _unclear(text, "begin a list item with each command, and keep backticks for commands")
        end = span.end()
    if "`" in text[end:] or (not found and _HIDES_COMMAND.search(text)):
        raise _unclear(text, "put each command in backticks at the start of a list item")
    return [command.removeprefix("$ ") for command in found]


def _judged(text: str, spans: list[re.Match[str]]) -> list[bool]:
    """For each span, whether the prose says that it passes, alone or as one of several."""
    judged: list[bool] = []
    following = len(text)
    for span in reversed(spans):
        joined = bool(judged and judged[-1] and _JOINS_COMMANDS.fullmatch(text, span.end(), following))
        judged.append(joined or bool(_VERDICT.match(text, span.end(), following)))
        following = span.start()
    return judged[::-1]


def _unclear(text: str, fix: str) -> Refusal:
    return Refusal(f"it is unclear what {excerpt(text.strip())} asks to run", fix)
