"""How Gemini CLI is set up: its tools, its sandbox and its shell, laid over the user's own settings."""

import json
import os
import shlex
import shutil
import sys
from functools import cached_property

from graphx.adapters.host.acp import gemini_bwrap
from graphx.adapters.host.acp.dialect import Dialect
from graphx.adapters.host.acp.exchange import Exchange, agent_environment
from graphx.adapters.host.acp.gemini_home import HOME_VARIABLE, GeminiHome, chosen_login
from graphx.adapters.host.asking import ASK_SERVER
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject

# These would wait for a person.
_DIALOGUES = ["enter_plan_mode", "exit_plan_mode"]
_WEB = ["web_fetch", "google_web_search"]
_EDITING = ["write_file", "replace"]
_ACTING = ["run_shell_command", "invoke_agent", "activate_skill", "save_memory", "discovered_tool_*"]
_READING = ["read_file", "read_many_files", "grep_search"]
# It reads in the workspace without asking. This is matched against a call's arguments, as JSON.
_PRIVATE = (
    r'"(file_path|dir_path|include|include_pattern)":[^\x00]*["/*]\.([eE][nN][vV]["/.*]|[gG][iI][tT]["/])'
    r'|"no_ignore":true'
)
# It sets this for its commands.
_IN_COMMAND = "GEMINI_CLI"


def missing_for_sandbox(path: str | None = None) -> list[str]:
    return ["bubblewrap"] if sys.platform == "linux" and not shutil.which("bwrap", path=path) else []


class Gemini(Dialect):
    is_launched_with_model = forgets = True
    # Over ACP it hides its own `ask_user`, and with that any tool of the same name.
    ask_tool = "ask_user_question"

    def arguments(self) -> list[str]:
        task = self._task
        if self._job.artifacts:
            # It takes in only folders that are there at its launch.
            os.makedirs(self._job.artifacts, 0o700, exist_ok=True)
        policy = self._script("policy.toml", "".join(map(_as_toml, self._rules())))
        given = ["--approval-mode=default", f"--admin-policy={policy}"]
        given += [f"--include-directories={each}" for each in self._other_folders]
        # Its sandbox hides /tmp, where the shell without secrets may be.
        given += [f"--include-directories={policy.parent}"] if task.withheld and self.is_sandboxed else []
        given += [f"--model={task.model}"] if task.model else []
        return given + ([f"--allowed-mcp-server-names={ASK_SERVER}"] if task.read_only else [])

    def _rules(self) -> list[JsonObject]:
        task = self._task
        denied = [*_DIALOGUES, *(() if task.network else _WEB), *(_ACTING if task.read_only else ())]
        rules: list[JsonObject] = [
            {"mcpName": ASK_SERVER, "toolName": self.ask_tool, "decision": "allow", "priority": 999},
            {"toolName": denied, "decision": "deny", "priority": 900},
        ]
        if self._is_confined:
            rules.append({"toolName": _READING, "argsPattern": _PRIVATE, "decision": "deny", "priority": 900})
        if task.read_only:
            decision = "ask_user" if self._job.artifacts else "deny"
            rules.append({"toolName": _EDITING, "decision": decision, "priority": 900})
        return rules

    def environment(self, inherited: dict[str, str]) -> dict[str, str]:
        # Without trust it skips GEMINI.md and every MCP server, and a new worktree never has it.
        variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true"} | inherited
        variables.pop(_IN_COMMAND, None)
        if variables.get("GEMINI_API_KEY") and not chosen_login(inherited):
            # With only a key and no such choice it opens a session, but refuses to reopen it.
            variables.setdefault("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key")
        if self.is_sandboxed:
            self._require_sandbox("Gemini CLI", missing_for_sandbox(inherited.get("PATH")))
            if sys.platform == "linux":
                # No other is writable in there.
                variables["TMPDIR"] = "/tmp"
                variables["PATH"] = self._path_with_narrow_bwrap(inherited.get("PATH", os.defpath))
        home = self._home.make(with_sandbox=self.is_sandboxed, is_reader=self._task.read_only)
        variables[HOME_VARIABLE] = str(home)
        if self._task.read_only and (found := self._home.project_settings()):
            # They can name commands, and another agent may have written them.
            if self._task.may_ask:
                raise GraphXError(
                    "cannot_start",
                    f"{self._job.path}: a read-only Gemini CLI can ask only if it trusts {found}, "
                    "which can make it run commands",
                    "take `ask` out, or move those settings to ~/.gemini",
                )
            variables["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
            self._home.add_project_instructions()
        if self._job.handle and not Exchange(self._job).was_ever_heard():
            self._home.restore_empty_session()
        if self._task.withheld:
            # It runs commands with the `bash` on PATH. A wrapper that starts Gemini itself may use that too.
            path = inherited.get("PATH", os.defpath)
            bash = shlex.quote(shutil.which("bash", path=path) or "/bin/bash")
            clean = f'[ -z "${_IN_COMMAND}" ] || {{ {self._unset_secrets}; PATH={shlex.quote(path)}; }}'
            shell = self._script("bash", f'#!/bin/sh\n{clean}\nexec {bash} "$@"\n')
            variables["PATH"] = f"{shell.parent}{os.pathsep}{path}"
        return variables

    def _path_with_narrow_bwrap(self, path: str) -> str:
        real, network = shutil.which("bwrap", path=path) or "", "network" if self._task.network else ""
        command = [sys.executable, "-IS", gemini_bwrap.__file__, real, network]
        command += [self._job.directory, *self._other_folders]
        script = self._script("bwrap", f'#!/bin/sh\nexec {shlex.join(command)} -- "$@"\n')
        return f"{script.parent}{os.pathsep}{path}"

    @cached_property
    def _home(self) -> GeminiHome:
        return GeminiHome(self._job, agent_environment(self._job, self._task))

    def opened(self, session: str) -> None:
        if self._job.handle is None:
            self._home.keep_empty_session(session)

    def tidy(self) -> None:
        self._home.tidy()

    def mode(self) -> Json:
        return None if self._task.read_only else super().mode()

    def grants(self, kind: str | None, tool: str | None) -> bool:
        # A request to widen its sandbox can look the same, so `gemini_bwrap` undoes the widening.
        return kind == "execute" and not self._task.read_only

    def directory_of(self, session: str) -> str | None:
        return self._home.directory_of(session)


def _as_toml(rule: JsonObject) -> str:
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items())
