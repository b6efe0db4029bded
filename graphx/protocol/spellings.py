"""How common encoders escape text. Those of one format differ in which characters they escape, and how."""

import json
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote, quote_plus

type Spell = Callable[[str], str]

# What each URL encoder leaves alone, besides letters, digits and `_.-`.
_URL_SAFE = {
    "strict": "~",
    "path": "~/",
    "component": "~!*'()",
    "whole": "~!*'();,/?:@&=+$#",
    "reserved": "~!*'();,/?:@&=+$#[]%",
    "userinfo": "~!$%&'()*+,",
    "go-path": "~$&+=:@",
    "go-user": "~$&+,;=",
    "java": "*",
    "dotnet": "!*()",
    "php": "",
}
# What each HTML or XML encoder writes for `"` and `'`, and for any others besides `&<>`.
_ENTITIES = {
    "text": {},
    "attribute": {'"': "&quot;"},
    "python": {'"': "&quot;", "'": "&#x27;"},
    "decimal": {'"': "&quot;", "'": "&#39;"},
    "php": {'"': "&quot;", "'": "&#039;"},
    "xml": {'"': "&quot;", "'": "&apos;"},
    "jinja": {'"': "&#34;", "'": "&#39;"},
    "go": {'"': "&#34;", "'": "&#39;", "+": "&#43;"},
    "owasp": {'"': "&quot;", "'": "&#x27;", "/": "&#x2F;"},
    "handlebars": {'"': "&quot;", "'": "&#x27;", "`": "&#x60;", "=": "&#x3D;"},
}
# What some JSON encoders write as `\u0026`, so that it is safe in a page.
_JSON_FOR_PAGES = {"go": "&<>", "jinja": "&<>'", "gson": "&<>'="}
# What gets a backslash before it.
_BACKSLASHED = {
    "printf": r"""[ '"\\|&;()<>!{}*\[\]?^$`,]|^#|(?<![^:=])~""",
    "zsh": r"""[ '"\\|&;()<>{}*\[\]?^$`#]|^[~=]""",
    "double-quoted": r'["\\$`]',
    "single-quoted": r"['\\]",
    "properties": r"[\\=:#!]",
}


def _json(text: str, *, ensure_ascii: bool = True) -> str:
    return json.dumps(text, ensure_ascii=ensure_ascii)[1:-1]


def _json_for_page(text: str, unsafe: str, *, ensure_ascii: bool) -> str:
    return _json(text, ensure_ascii=ensure_ascii).translate({ord(c): f"\\u{ord(c):04x}" for c in unsafe})


def _dotnet_json(text: str) -> str:
    escaped = _json_for_page(text, "&<>'+`", ensure_ascii=True).replace('\\"', r"\u0022")
    return re.sub(r"\\\\|\\u(\w{4})", lambda each: rf"\u{each[1].upper()}" if each[1] else each[0], escaped)


def _percent(text: str, safe: str, space: str, *, is_lower: bool) -> str:
    escaped = quote(text, safe + " ", errors="surrogateescape").replace(" ", space)
    escaped = escaped if "~" in safe else escaped.replace("~", "%7E")
    return re.sub("%[0-9A-F]{2}", lambda each: each[0].lower(), escaped) if is_lower else escaped


def _html(text: str, entities: dict[str, str]) -> str:
    return text.translate(str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", **entities}))


def _ansi_c(text: str) -> str:
    """Bash's `$'...'`, where the locale is not UTF-8."""
    escaped = re.sub(rb"['\\]", rb"\\\g<0>", os.fsencode(text)).replace(b"\t", rb"\t")
    return re.sub(rb"[^ -~]", lambda each: b"\\%03o" % each[0][0], escaped).decode()


def _dialects() -> Iterator[tuple[str, Spell]]:
    for name, safe in _URL_SAFE.items():
        for kind, space in (("url", "%20"), ("form", "+")):
            yield f"{kind}-{name}", partial(_percent, safe=safe, space=space, is_lower=False)
            yield f"{kind}-{name}-lower", partial(_percent, safe=safe, space=space, is_lower=True)
    for name, entities in _ENTITIES.items():
        yield f"html-{name}", partial(_html, entities=entities)
    for name, unsafe in _JSON_FOR_PAGES.items():
        yield f"json-{name}", partial(_json_for_page, unsafe=unsafe, ensure_ascii=name == "jinja")
    for name, special in _BACKSLASHED.items():
        yield name, partial(re.compile(special).sub, r"\\\g<0>")


# Stored references name these, so a name never changes its meaning.
SPELLINGS: dict[str, Spell] = {
    "json": _json,
    "json-utf8": partial(_json, ensure_ascii=False),
    "json-twice": lambda text: _json(_json(text)),
    "repr": lambda text: repr(text)[1:-1],
    "shell": lambda text: text.replace("'", "'\"'\"'"),
    "bash": lambda text: text.replace("'", "'\\''"),
    "url": lambda text: quote(text, safe="", errors="surrogateescape"),
    "form": lambda text: quote_plus(text, errors="surrogateescape"),
    "words": lambda text: " ".join(text.split()),
    "json-slash": lambda text: _json(text).replace("/", r"\/"),
    "json-slash-utf8": lambda text: _json(text, ensure_ascii=False).replace("/", r"\/"),
    "json-slash-twice": lambda text: _json(_json(text).replace("/", r"\/")),
    "json-dotnet": _dotnet_json,
    "bytes": lambda text: repr(os.fsencode(text))[2:-1],
    "ansi-c": _ansi_c,
    "regex": re.escape,
    "csv": lambda text: text.replace('"', '""'),
    "sql": lambda text: text.replace("'", "''"),
    "url-twice": lambda text: quote(quote(text, safe="", errors="surrogateescape"), safe=""),
    **dict(_dialects()),
}
