"""Installing the MCP server and the skill for Claude Code, and checking that they are installed."""

import json
import os
import shutil
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from graphx.adapters.files.controllers import (
    Installed,
    check_names,
    check_skill,
    install_skill,
    replace_file,
)
from graphx.adapters.files.json_editing import with_value
from graphx.adapters.files.settings import home_folder
from graphx.protocol.errors import GraphXError
from graphx.protocol.findings import Finding
from graphx.protocol.values import Json, JsonObject

_KEYS = ("mcpServers", "graphx")
# It outranks a short MCP_TOOL_TIMEOUT. A tool's time includes a person's, while a form is open.
_TIMEOUT_MS = 3_600_000
# Claude Code renews its lock while it holds it, so one of this age was left by a process that died.
_STALE_SECONDS = 10.0
_AGAIN = "graphx setup --for claude"
_SERVER, _SKILL = "MCP server for Claude Code", "skill for Claude Code"


def install(program: str, home: str, names: Sequence[str] = ()) -> Installed:
    """`names` need no entry, as Claude Code gives a server its whole environment."""
    check_names(names)
    path = _config()
    try:
        with _locked(path):
            text, old = _read(path)
            if old.get("type", "stdio") != "stdio" or "url" in old:
                raise _fault(path, "has another server named graphx", "rename or remove it, and try again")
            entry = old | {"type": "stdio", "command": program, "args": ["mcp"]}
            entry |= {"env": old.get("env", {}) | {"GRAPHX_HOME": home}}
            entry.setdefault("timeout", _TIMEOUT_MS)
            if entry != old:
                replace_file(path, with_value(text, _KEYS, entry).encode())
    except OSError as error:
        raise _fault(path, f"cannot be written ({error.strerror})", "check its permissions") from None
    skill_changed, saved = install_skill(_skill_folder())
    return Installed(str(path), entry != old, str(_skill_folder()), skill_changed, home, (), saved)


def check_setup(home: str) -> list[Finding]:
    """For `graphx doctor`. It finds nothing for someone who has not set Claude Code up."""
    path, has_skill = _config(), (_skill_folder() / ".installed").exists()
    skill = check_skill(_SKILL, _skill_folder(), _AGAIN)
    try:
        entry = _read(path)[1]
    except GraphXError as error:
        return [Finding(_SERVER, error.cause, error.fix), skill] if has_skill else []
    if not entry:
        return [Finding(_SERVER, f"not in {path}", _AGAIN), skill] if has_skill else []
    store = entry.get("env", {}).get("GRAPHX_HOME") or home
    faults = {
        f"its command, {entry.get('command')}, cannot be run": not shutil.which(str(entry.get("command"))),
        f"it uses the store in {store}, and this command line {home}": home_folder(str(store)) != home,
    }
    found = "; ".join(fault for fault, applies in faults.items() if applies)
    return [Finding(_SERVER, found or f"in {path}", _AGAIN if found else None), skill]


def _folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def _skill_folder() -> Path:
    return _folder() / "skills" / "graphx"


def _config() -> Path:
    # Early versions made this one, and Claude Code still prefers it.
    if os.path.exists(early := _folder() / ".config.json"):
        return early
    return (_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"


def _fault(path: Path, cause: str, fix: str) -> GraphXError:
    return GraphXError("invalid_claude_config", f"{path} {cause}", fix)


def _read(path: Path) -> tuple[str, JsonObject]:
    """The text, and GraphX's entry in it."""
    try:
        # Not `read_text`, which would change line ends.
        text = (path.read_bytes().decode() if path.exists() else "") or "{}\n"
        found: Json = json.loads(text.removeprefix("\ufeff"))
    except OSError as error:
        raise _fault(path, f"cannot be read ({error.strerror})", "check its permissions") from None
    except (ValueError, RecursionError) as error:
        raise _fault(path, f"is not valid JSON in UTF-8: {error}", "mend it, and try again") from None
    objects: list[JsonObject] = []
    keys = (*_KEYS, "env")
    for depth in range(len(keys) + 1):
        found = found.get(keys[depth - 1], {}) if depth else found
        if found.__class__ is not dict:
            place = f"`{'.'.join(keys[:depth])}`" if depth else "its top"
            raise _fault(path, f"has no object at {place}", "mend it, and try again")
        objects.append(found)
    return text, objects[len(_KEYS)]


@contextmanager
def _locked(path: Path) -> Generator[None]:
    """A running Claude Code rewrites the file often, each time under this lock, which is a folder."""
    lock, deadline = Path(f"{path}.lock"), time.monotonic() + 2 * _STALE_SECONDS
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        with suppress(FileNotFoundError):
            if time.time() - lock.stat().st_mtime > _STALE_SECONDS:
                lock.rmdir()
        if time.monotonic() > deadline:
            raise _fault(path, f"stays locked by {lock}", "quit Claude Code, and try again")
        time.sleep(0.05)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()
