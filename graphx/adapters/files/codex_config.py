"""Reading Codex's config.toml, and changing GraphX's entry in it and no other byte."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Item, Key, Table

from graphx.adapters.files.controllers import replace_file
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject

type _Body = list[tuple[Key | None, Item]]

_BOM = "\ufeff"


class CodexConfig:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Not `read_text`, which would change line ends.
            self._text = path.read_bytes().decode() if path.exists() else ""
            self.data = _data(self._text)
        except OSError as error:
            raise self.fault(f"cannot be read ({error.strerror})", "check its permissions") from None
        except UnicodeDecodeError:
            raise self.fault("is not UTF-8, so Codex cannot read it either", "save it as UTF-8") from None
        except (TOMLKitError, RecursionError) as error:
            raise self.fault(f"is not valid TOML: {error}", "mend it, and try again") from None

    def fault(self, cause: str, fix: str) -> GraphXError:
        return GraphXError("invalid_codex_config", f"{self.path} {cause}", fix)

    def table(self, *keys: str) -> JsonObject:
        found: Any = self.data
        for depth, key in enumerate(keys, 1):
            found = found.get(key, {})
            if found.__class__ is not dict:
                raise self.fault(
                    f"has `{'.'.join(keys[:depth])}`, but not as a table", "mend it, and try again"
                )
        return found

    def set_server(self, name: str, entry: JsonObject) -> bool:
        """Give `[mcp_servers.<name>]` these keys, and say whether that changed the file."""
        servers = self.table("mcp_servers")
        if servers.get(name) == entry:
            return False
        block = tomlkit.dumps({"mcp_servers": {name: entry}})
        by_hand = f"put this in it by hand:\n\n{block}"
        wanted = self.data | {"mcp_servers": servers | {name: entry}}
        crlf = self._text.count("\r\n") == self._text.count("\n") > 0
        old = self._text.removeprefix(_BOM).replace("\r\n", "\n" if crlf else "\r\n")
        # Appending can disturb nothing. It does not work for a table that exists or is written inline.
        new = old + ("" if not old else "\n" if old.endswith("\n") else "\n\n") + block
        if not _means(new := self._dressed(new, crlf), wanted):
            new = self._dressed(_edited(old, name, entry), crlf)
            if not _means(new, wanted):
                raise self.fault("is laid out in a way that cannot be changed safely", by_hand)
        try:
            replace_file(self.path, new.encode())
        except OSError as error:
            raise self.fault(f"cannot be written ({error.strerror})", by_hand) from None
        return True

    def _dressed(self, text: str, crlf: bool) -> str:
        return _BOM * self._text.startswith(_BOM) + (text.replace("\n", "\r\n") if crlf else text)


def _means(text: str, wanted: JsonObject) -> bool:
    # Compared as text, since a `nan` does not equal itself.
    spelled = partial(json.dumps, sort_keys=True, default=str)
    try:
        return spelled(_data(text)) == spelled(wanted)
    except TOMLKitError:
        return False


def _data(text: str) -> JsonObject:
    return tomlkit.parse(text.removeprefix(_BOM)).unwrap()


def _edited(text: str, name: str, entry: JsonObject) -> str:
    """The text with the entry changed in place, or nothing if tomlkit would move anything else."""
    document = tomlkit.parse(text)
    if tomlkit.dumps(document) != text:
        return ""
    # tomlkit adds keys at a table's very end, which would part the next table from the comment above it.
    bodies = list(_bodies(document))
    tails = [_take_tail(body) for body in bodies]
    _merge(document, {"mcp_servers": {name: entry}})
    for body, tail in zip(bodies, tails, strict=True):
        body.extend(tail)
    return tomlkit.dumps(document)


def _bodies(container: Container) -> Iterator[_Body]:
    for _, item in container.body:
        if isinstance(item, Table):
            yield item.value.body
            yield from _bodies(item.value)


def _take_tail(body: _Body) -> _Body:
    """Remove the comments and blank lines after the last key."""
    tail: _Body = []
    while body and body[-1][0] is None:
        tail.insert(0, body.pop())
    return tail


def _merge(table: Any, values: JsonObject) -> None:
    for key, value in values.items():
        if key in table and value.__class__ is dict:
            _merge(table[key], value)
        elif key in table and value.__class__ is list and table[key] == value[: len(table[key])]:
            # Appending keeps the comments in a list.
            table[key].extend(value[len(table[key]) :])
        elif value.__class__ is dict:
            inline: Any = tomlkit.inline_table()
            inline.update(value)
            table[key] = inline
        elif table.get(key) != value:
            table[key] = value
