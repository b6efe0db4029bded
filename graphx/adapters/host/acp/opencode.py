"""How OpenCode is launched: with GraphX's permission rules laid over the user's own configuration."""

import json
import os
import re
import secrets
import shlex
import shutil
import string
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from graphx.adapters.host.acp.exchange import PERMISSIONS_OPTION
from graphx.adapters.host.asking import ASK_SERVER
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask, Job
from graphx.protocol.values import JsonObject

USERNAME, PASSWORD = "OPENCODE_SERVER_USERNAME", "OPENCODE_SERVER_PASSWORD"
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_COMMAND_SECONDS = 30
PLUGIN = Path(__file__).with_name("opencode_plugin")
# Names the file that the plugin creates once it is in force.
_PLUGIN_MARK = "GRAPHX_PLUGIN_MARK"
_SHELLS = ("bash", "zsh", "dash", "ksh", "sh")

# A tool's name, then a path or command, then the effect. Both are patterns.
type Rules = dict[str, dict[str, str]]

# The last rule that matches wins, and an agent's rules come after the general ones. v1 merges rules by key
# and keeps a key's first position, so ours are spelled as nobody else would spell them, which puts them last.
_WEB = ("webfetch*", "websearch*")
_OUTSIDE = "external_directory*"
# With these, v2 would go on working after the turn, or somewhere else.
_ESCAPES = (
    "opencode_schedule*",
    "opencode_session_move*",
    "opencode_worktree*",
    "experimental_image_generate*",
)
# Allowing these by name would override the user's own rules on what may be read, so all else is denied instead.
_READING = ("read", "glob", "grep", "list")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-.:"

_CONFIG_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_OPENING = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*\{")
_EDITED_OPENING = b'{\n  "$schema": "https://opencode.ai/config.json",'
# Short, since another reader may measure the workspace at any moment.
_WATCH_SECONDS = 0.005


def _all_but_reading() -> list[str]:
    """Patterns cannot say "not". So: every other length, and every way to branch off from those names."""
    stems = {name[:length] for name in _READING for length in range(5)}
    branches = {stem + character for stem in stems if len(stem) < 4 for character in _NAME_CHARACTERS}
    return ["?", "??", "???", "?????*", *sorted(f"{branch:?<4}*" for branch in branches - stems)]


def reader_mode(task: AgentTask) -> str:
    """The OpenCode agent that is made read-only."""
    return str(task.options.get("mode", "build"))


def environment(job: Job, task: AgentTask, inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables to add. The inline configuration outranks the user's and the project's files."""
    artifacts = _artifact_patterns(job)
    general = _every("deny", *_ESCAPES, *(() if task.network else _WEB))
    if task.options.get(PERMISSIONS_OPTION) != "all":
        inside = [f"{job.place.root}/*", *_own_folders(inherited), *artifacts[:1]]
        general[_OUTSIDE] = {"*": "deny"} | dict.fromkeys(inside, "allow")
    reader = _every("deny", *_all_but_reading()) | _every("allow", *(_WEB if task.network else ()))
    if task.may_ask:
        asking = _every("allow", f"{ASK_SERVER}_ask_user*")
        general, reader = general | asking, reader | asking
    if artifacts:
        reader[_OUTSIDE] = {artifacts[0]: "allow"}
        reader["edit*"] = {"*": "deny"} | dict.fromkeys(artifacts, "allow")
    # Without a password, v1 lets any local user drive it over HTTP.
    added = {USERNAME: "graphx", PASSWORD: secrets.token_urlsafe(), _PLUGIN_MARK: ""}
    try:
        config: JsonObject = json.loads(inherited.get(_CONFIG) or "{}")
        _add_rules(config, general)
        if task.read_only:
            mode = reader_mode(task)
            # v2 also has a spelling of its own, which hides v1's for the same agent.
            if mode in config.get("agents", ()):
                config["agents"][mode].setdefault("permissions", [])
                _add_rules(config["agents"][mode], reader)
            else:
                _add_rules(config.setdefault("agent", {}).setdefault(mode, {}), reader)
        elif not _is_v1(job, inherited):
            config.setdefault("plugin" if "plugin" in config else "plugins", []).append(str(PLUGIN))
            mark = Path(f"{job.files}.plugin").absolute()
            mark.unlink(missing_ok=True)
            added[_PLUGIN_MARK] = str(mark)
    except (ValueError, TypeError, AttributeError) as error:
        raise GraphXError(
            "cannot_start",
            f"{job.path}: GraphX cannot add its permission rules to {_CONFIG} ({error})",
            "make it a valid OpenCode configuration in plain JSON, without comments",
        ) from None
    if task.withheld:
        config["shell"] = _shell_without(task.withheld, job, inherited)
    return added | {_CONFIG: json.dumps(config)}


def lacks_plugin(variables: Mapping[str, str]) -> bool:
    """Whether an OpenCode that has opened a session with these variables left out the plugin that they name."""
    mark = variables[_PLUGIN_MARK]
    return bool(mark) and not os.path.exists(mark)


def _artifact_patterns(job: Job) -> list[str]:
    """The full path first. v1 names an edited file from the top of the repository, or else from `/`."""
    if not job.artifacts:
        return []
    top = job.place.root if os.path.exists(f"{job.place.root}/.git") else "/"
    return [f"{job.artifacts}/*", f"{os.path.relpath(job.artifacts, top)}/*"]


def _is_v1(job: Job, variables: Mapping[str, str]) -> bool:
    """Asked before it starts, since an earlier v1 may refuse a configuration with an unknown key."""
    try:
        printed = subprocess.check_output(
            ["opencode", "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=job.directory,
            env=variables,
            timeout=_COMMAND_SECONDS,
        )
    except OSError, ValueError, subprocess.SubprocessError:
        # Its launch will say what is wrong.
        return False
    return any(line.startswith(b"1.") for line in printed.splitlines())


def _shell_without(names: tuple[str, ...], job: Job, inherited: Mapping[str, str]) -> str:
    """A shell that drops these variables. OpenCode itself keeps them, as one may be its provider's key."""
    usual = inherited.get("SHELL", "")
    if Path(usual).name not in _SHELLS or not shutil.which(usual):
        usual = shutil.which("bash", path=inherited.get("PATH")) or "/bin/sh"
    # OpenCode goes by a shell's name.
    script = Path(f"{job.files}.shell", Path(usual).name).absolute()
    script.parent.mkdir(0o700, exist_ok=True)
    script.write_text(f'#!/bin/sh\nunset {shlex.join(names)}\nexec {shlex.quote(usual)} "$@"\n')
    script.chmod(0o700)
    return str(script)


def end_interrupted_session(session: str, inherited: Mapping[str, str]) -> None:
    """When v2's background service starts, it resumes each session whose server was killed in mid-turn.

    `forbid_replay` rests on the layout of OpenCode's database; this does not. The end of a turn clears the
    mark, so it runs one that fails at once: it has no model and no tool, and none of the user's files.
    """
    with tempfile.TemporaryDirectory() as empty:
        blank = {
            _CONFIG: json.dumps({"enabled_providers": [], "permission": "deny"}),
            "OPENCODE_CONFIG_DIR": empty,
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "PWD": empty,
        }
        kept = {name: value for name, value in inherited.items() if not name.startswith("OPENCODE_CONFIG")}
        subprocess.run(
            ["opencode", "run", "--standalone", "--session", session],
            input=b"GraphX: the turn before this message was cut short.",
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=empty,
            env=kept | blank,
            timeout=_COMMAND_SECONDS,
        )


def _own_folders(variables: Mapping[str, str]) -> list[str]:
    """Where OpenCode keeps long tool output and scratch files, and sends its agents to look."""
    data = variables.get("XDG_DATA_HOME") or f"{variables.get('HOME')}/.local/share"
    scratch = (variables.get("TMPDIR") or "/tmp").rstrip("/")
    return [f"{data}/opencode/tool-output/*", f"{data}/opencode/shell/*", f"{scratch}/opencode/*"]


def _every(effect: str, *tools: str) -> Rules:
    return {tool: {"*": effect} for tool in tools}


def _add_rules(holder: JsonObject, rules: Rules) -> None:
    if "permissions" in holder:
        holder["permissions"] += [
            {"action": tool, "resource": resource, "effect": effect}
            for tool, effects in rules.items()
            for resource, effect in effects.items()
        ]
    else:
        present = holder.get("permission", {})
        holder["permission"] = ({"*": present} if isinstance(present, str) else present) | rules


class ProjectConfig:
    """Takes back the `$schema` line that OpenCode v1 writes into a project's configuration as it loads it.

    No setting stops that edit, and it would count as the node's. This watches from before OpenCode starts until
    `close`, and undoes no other edit.
    """

    def __init__(self, job: Job) -> None:
        directory = Path(job.directory)
        folders = [
            folder for folder in (directory, *directory.parents) if folder.is_relative_to(job.place.root)
        ]
        self._originals: dict[Path, bytes] = {}
        for path in (folder / name for folder in folders for name in _CONFIG_FILES):
            with suppress(OSError):
                if _OPENING.match(text := path.read_bytes()) and _EDITED_OPENING not in text:
                    self._originals[path] = text
        self._closed = threading.Event()
        self._watching = threading.Thread(target=self._watch, daemon=True)
        self._watching.start()

    def close(self) -> None:
        self._closed.set()
        self._watching.join()
        self._undo()

    def _watch(self) -> None:
        while self._originals and not self._closed.wait(_WATCH_SECONDS):
            self._undo()

    def _undo(self) -> None:
        for path, original in self._originals.items():
            edited = _OPENING.sub(_EDITED_OPENING, original)
            with suppress(OSError):
                if path.read_bytes() == edited:
                    with path.open("r+b", buffering=0) as file:
                        # Padded, so that another OpenCode reads whole rules at every moment.
                        file.write(original.ljust(len(edited)))
                        file.truncate(len(original))
