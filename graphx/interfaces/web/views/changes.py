"""Changed files. All are listed, and the lines of the first come along. The page asks for the others'."""

import msgspec
from msgspec.structs import replace

from graphx.application.client import Client
from graphx.interfaces.web.cards import fingerprint
from graphx.interfaces.web.views import QueryString
from graphx.protocol import limits
from graphx.protocol.changes import FileChange
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject


def changes(client: Client, reference: str, query: QueryString) -> JsonObject:
    found = client.changes(reference, query.path or None, query.attempt)
    version, room = fingerprint((found.tree, found.spans, found.hidden)), limits.PAGE_DIFF_CHARACTERS
    answer = {"version": version, "tree": found.tree, "isLive": found.is_live, "worktrees": found.worktrees}
    if version == query.seen:
        return answer
    spans: list[JsonObject] = []
    for span in found.spans:
        files: list[JsonObject] = []
        for each in client.changed_files(found, span):
            fits = len(each.hunks) <= room
            room -= len(each.hunks) * fits
            files.append(_file(each, None if fits else 0))
        spans.append({"root": span.root, "atWork": span.at_work, "files": files})
    return answer | {"spans": spans, "hidden": found.hidden}


def file(client: Client, reference: str, query: QueryString) -> JsonObject:
    found = client.changes(reference, query.path or None, query.attempt)
    is_same = fingerprint((found.tree, found.spans, found.hidden)) == query.seen and query.span < len(
        found.spans
    )
    for each in client.changed_files(found, found.spans[query.span])[query.file :] if is_same else ():
        return _file(each, limits.PAGE_DIFF_CHARACTERS)
    raise GraphXError("outdated", "the files have changed again")


def _file(change: FileChange, most: int | None) -> JsonObject:
    shown = replace(change, hunks=change.hunks[:most])
    return msgspec.to_builtins(shown) | {"isCut": len(shown.hunks) < len(change.hunks)}
