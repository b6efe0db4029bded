"""`graphx_status`: a run's report, one node, or one long text, a page at a time."""

import msgspec
from msgspec import UNSET

from graphx.application.client import Client
from graphx.interfaces.mcp import needs
from graphx.interfaces.mcp.catalogue import Status
from graphx.interfaces.mcp.progress import add_checks, add_unheard, standing
from graphx.interfaces.mcp.sizes import brief_failure, clip, fill, fill_mapping, head, leading, size
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import MCP_PAGE_BYTES
from graphx.protocol.put_aside import PutAside
from graphx.protocol.report import Attention, NodeReport
from graphx.protocol.values import Json, JsonObject

# For the keys that are added once a page is full.
_PAGE = MCP_PAGE_BYTES - 400
_SHARE = _PAGE // 4
_VALUE_IN_LIST = 2000
_NODES = 200


def status(client: Client, arguments: Status) -> JsonObject:
    run, path, offset = client.find(arguments.run).run, arguments.path, arguments.offset
    if arguments.part is not UNSET:
        return _part(client, run, path, arguments.part, offset)
    if path and offset:
        raise GraphXError("invalid_arguments", "with `path`, an `offset` needs a `part` to page")
    return _node(client, run, path) if path else _report(client, run, offset)


def _report(client: Client, run: str, offset: int) -> JsonObject:
    report = client.report(run, brief=True, page=range(offset, offset + _NODES))
    page: JsonObject = msgspec.to_builtins(
        msgspec.structs.replace(
            report, nodes={}, attention=(), worktrees={}, checks={}, put_aside=(), unheard={}
        )
    )
    page |= {"workflow": clip(report.workflow, 200), "error": brief_failure(report.error, _VALUE_IN_LIST)}
    if size(report.output) > _SHARE:
        page |= {"output": None, "omitted": ["output"]}
    needs.add_attention(page, client, run, report.attention, _SHARE)
    page |= standing(client, report)
    fill_mapping(page, "worktrees", report.worktrees, _VALUE_IN_LIST)
    add_checks(page, report, _VALUE_IN_LIST)
    add_unheard(page, report, _VALUE_IN_LIST)
    fill(page, "putAside", [_brief_put_aside(each) for each in report.put_aside], _VALUE_IN_LIST)

    entries = [(path, _entry(node, _VALUE_IN_LIST)) for path, node in report.nodes.items()]
    # A first entry that is too large all the same, by its path alone, must not stop the paging.
    page["nodes"] = dict(leading(entries, _PAGE - size(page)) or entries[:1])
    end = offset + len(page["nodes"])
    return page | _go_on(end if end < sum(report.progress.values()) else None, page["next"])


def _brief_put_aside(aside: PutAside) -> PutAside:
    return msgspec.structs.replace(aside, files=tuple(leading(aside.files, 300)))


def _go_on(offset: int | None, otherwise: str) -> JsonObject:
    if offset is None:
        return {"next": otherwise}
    return {"nextOffset": offset, "next": "For more, repeat the call with nextOffset as `offset`."}


def _entry(node: NodeReport, room: int) -> JsonObject:
    """A value that is too large loses whole fields, which `omitted` names. No field is ever cut."""
    entry: JsonObject = {
        "status": node.status,
        "passed": node.passed,
        "attempts": node.attempts,
        "value": node.value,
        "error": brief_failure(node.error, 600),
        "threadId": node.thread_id and clip(node.thread_id, 200),
    }
    if node.reason:
        entry["reason"] = clip(node.reason, 300)
    if node.type == "map" and node.passed is not None and node.value is None:
        entry |= {"value": {}, "omitted": ["items"]}
    elif node.value and size(node.value) > room:
        kept = dict(leading(sorted(node.value.items(), key=size), room))
        entry["value"] = {name: value for name, value in node.value.items() if name in kept}
        entry["omitted"] = leading((name for name in node.value if name not in kept), 300)
    return entry


def _node(client: Client, run: str, path: str) -> JsonObject:
    node = client.node(run, path)
    page: JsonObject = {"run": run, "path": path, "type": node.type, **_entry(node, _SHARE)}
    partial = ["value"] if "omitted" in page else []
    attention = _attention(client, run, path)
    page["attention"] = [needs.entry(client, run, each, _SHARE // 2) for each in attention]
    briefs = zip(page["attention"], attention, strict=True)
    is_cut = any("omitted" in brief or brief["message"] != each.message for brief, each in briefs)
    if is_cut or page["error"] != node.error:
        partial.append("message")
    room = (_PAGE - size(page)) // 2
    try:
        tail = client.log(run, path, -room, room + 1)
        page["log"] = head(tail.text[::-1], room)[::-1]
        partial += ["log"] if len(page["log"].encode()) < tail.offset else []
    except GraphXError as error:
        page |= {"log": None, "logError": brief_failure(error.failure, room)}
    room = _PAGE - size(page)
    try:
        diff = client.diff(run, path)
        page["diff"] = head(diff, room)
        partial += ["diff"] if page["diff"] != diff else []
    except GraphXError as error:
        page |= {"diff": None, "diffError": brief_failure(error.failure, room - 100)}
    if partial:
        page |= {"partial": partial, "next": "To read one of `partial` whole, pass its name as `part`."}
    return page


def _attention(client: Client, run: str, path: str) -> list[Attention]:
    return [each for each in client.attention(run) if (each.path or "") == path]


def _part(client: Client, run: str, path: str, part: str, offset: int) -> JsonObject:
    if part == "log":
        text, end = _log_page(client, run, path, offset)
    else:
        whole = _text(client, run, path, part)
        text = head(whole[offset : offset + _PAGE], _PAGE)
        end = offset + len(text) if offset + len(text) < len(whole) else None
    return {"run": run, "part": part, "text": text, **_go_on(end, "That is all there is.")}


def _text(client: Client, run: str, path: str, part: str) -> str:
    if part == "diff":
        return client.diff(run, path or None)
    if part == "receipt":
        return client.receipt(run).markdown()
    value: Json
    if path:
        node = client.node(run, path)
        value, error = node.value, node.error
    else:
        row = client.find(run)
        value, error = row.output, row.error
    if part == "value":
        return msgspec.json.encode(value).decode()
    asked = [needs.whole_text(client, run, each) for each in _attention(client, run, path)]
    return "\n".join([*asked, error.message] if error else asked)


def _log_page(client: Client, run: str, path: str, offset: int) -> tuple[str, int | None]:
    if not path:
        raise GraphXError("invalid_arguments", "a log belongs to a node", "pass its `path`")
    limit = _PAGE
    while (needed := size((page := client.log(run, path, offset, limit)).text)) > _PAGE and limit:
        limit = limit * _PAGE // needed * 9 // 10
    has_more = page.text and client.log(run, path, page.offset, 4).text
    return page.text, page.offset if has_more else None
