"""The text of a pull request.

The task may come from a stranger's issue, and the output from an agent. Both stand in code blocks, where GitHub
renders nothing and mentions nobody.
"""

import re
import textwrap

import msgspec
from msgspec.structs import replace

from graphx.application.lookup import find_run
from graphx.application.publicity import PublicText
from graphx.application.receipts import receipt_of
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.limits import PULL_REQUEST_BYTES
from graphx.protocol.tasks import PullRequestTask
from graphx.protocol.values import Json

_KEYWORD = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?"
_ISSUE = r"(?:(?:[\w.-]{1,100}/[\w.-]{1,100})?#|GH-|https://[\w./-]{1,300}/issues/)\d{1,12}\b"
_CLOSES = re.compile(rf"({_KEYWORD})\s*({_ISSUE})", re.IGNORECASE)
_CLOSING_LINE = re.compile(rf" {{0,3}}(?:[-*] )?(?:{_CLOSES.pattern}[ ,.;]*(?:and )?)+\s*", re.IGNORECASE)
# A fenced block, a code span, a comment or preformatted HTML. A block that is not closed runs to the end.
_QUOTED = re.compile(
    r"^[ \t]*(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|(?<!`)(?P<ticks>`++)[^\n]*?(?P=ticks)|<!--.*?(?:-->|\Z)|<(?P<tag>pre|code)\b.*?(?:</(?P=tag)>|\Z)",
    re.DOTALL | re.MULTILINE,
)
_MOST_CLOSED = 20
# A code block does not wrap.
_COLUMNS = 120
_SUMMARY_BYTES = PULL_REQUEST_BYTES // 5


def described(services: Services, secrets: Secrets, run_id: str, task: PullRequestTask) -> PullRequestTask:
    """With its `body`, and a title that is as fit to be published."""
    with services.store.read() as reader:
        run = find_run(reader, run_id)
    public = PublicText(services, run, secrets)
    try:
        receipt = receipt_of(services, run_id).markdown()
    except StoreError:
        raise
    except GraphXError as error:
        receipt = _section("No receipt could be made", public(error.cause))
    asked, title = public.users_words(task.asked), public.users_words(task.branch.title)
    remote = task.branch.remote
    output = "\n\n".join(f"{name}: {_as_text(value)}" for name, value in task.output.items() if value != "")
    summary = (
        _section("Task", _closing_nothing(asked)),
        "\n".join(_closed_by(title, asked)),
        _section("Result", _closing_nothing(public(output))),
        remote and remote.remark(),
    )
    head, foot = "\n\n".join(filter(None, summary)), f"Opened by {task.branch.mark}."
    receipt = _closing_nothing(receipt)
    if len(receipt.encode()) > (room := PULL_REQUEST_BYTES - len(head.encode()) - 200):
        # By whole lines, so that no code span is left open.
        receipt = f"{_cut(receipt, room).rpartition('\n')[0]}\n\nThe rest is in the commit's git note."
    body = "\n\n".join(filter(None, (head, receipt.strip(), foot)))
    return replace(task, branch=replace(task.branch, title=title), body=body)


def _closed_by(title: str, task: str) -> list[str]:
    """The title's closing references, and those that have a line of the task to themselves."""
    title, task = (_QUOTED.sub(_blanked, "\n".join(each.splitlines())) for each in (title, task))
    lines = (title, *filter(_CLOSING_LINE.fullmatch, task.splitlines()))
    found = (" ".join(each) for line in lines for each in _CLOSES.findall(line))
    return list(dict.fromkeys(found))[:_MOST_CLOSED]


def _blanked(quoted: re.Match[str]) -> str:
    """A comment cannot be seen. Code can, so a line that has some is more than a reference."""
    return "" if quoted[0].startswith("<!--") else "`"


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()


def _closing_nothing(text: str) -> str:
    """A squash merge may make this a commit's message, in which a keyword counts even in a code block."""
    return _CLOSES.sub(r"\1 issue \2", text)


def _section(title: str, text: str) -> str:
    if not text.strip():
        return ""
    lines = (_wrapped(each.expandtabs(4)) for each in _cut(text.strip(), _SUMMARY_BYTES).splitlines())
    block = _cut("\n".join(lines), _SUMMARY_BYTES)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", block)), default=0))
    return f"## {title}\n\n{fence}text\n{block}\n{fence}"


def _wrapped(line: str) -> str:
    line = re.sub(
        "`{10,}", "`" * 10, "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
    )
    return textwrap.fill(line, _COLUMNS, break_long_words=False, break_on_hyphens=False)


def _cut(text: str, most: int) -> str:
    encoded = text.encode(errors="backslashreplace")
    return text if len(encoded) <= most else f"{encoded[: most - 3].decode(errors='ignore')}…"
