"""For `graphx doctor`: whether each agent that is installed can run. It opens no session and calls no model."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from graphx.adapters.host.acp import claude, gemini
from graphx.adapters.host.acp.gemini_home import chosen_login
from graphx.protocol.findings import Finding
from graphx.protocol.masks import last
from graphx.protocol.providers import PROVIDERS, Provider

_SECONDS = 60


def diagnose_installed() -> list[Finding]:
    with ThreadPoolExecutor() as threads:
        found = threads.map(list[Finding], [_diagnose(each) for each in PROVIDERS.values() if each.argv])
        return [each for some in found for each in some]


def _diagnose(provider: Provider) -> Iterator[Finding]:
    name, program = provider.title, shutil.which(provider.argv[0])
    if program is None:
        if provider.name == "claude" and shutil.which("claude"):
            yield Finding(name, f"`provider: claude` would also need its adapter: {provider.how_to_install}")
        return
    done = _run(program, "--version")
    if done.returncode:
        cause = last(" ".join(done.stderr.split()), 300)
        yield Finding(name, f"{program} does not start: {cause}", provider.how_to_install)
        return
    yield Finding(name, f"{done.stdout.strip()} at {program}")
    if provider.name == "claude":
        yield from _claude(program)
    elif provider.name == "gemini":
        yield from _gemini()


def _claude(program: str) -> Iterator[Finding]:
    with suppress(ValueError, TypeError, KeyError):
        if json.loads(_run(program, "--cli", "auth", "status", "--json").stdout)["loggedIn"] is False:
            fix = "run `claude-agent-acp --cli auth login`, or set ANTHROPIC_API_KEY"
            yield Finding("Claude Code's login", "there is none", fix)
    if missing := claude.missing_for_sandbox():
        yield Finding("Claude Code's sandbox", "it cannot start", f"install {' and '.join(missing)}")


def _gemini() -> Iterator[Finding]:
    if not (chosen_login(os.environ) or os.environ.get("GEMINI_API_KEY")):
        yield Finding("Gemini CLI's login", "there is none", "run `gemini` once and choose how to log in")
    if missing := gemini.missing_for_sandbox():
        yield Finding("Gemini CLI's sandbox", "it cannot start", f"install {' and '.join(missing)}")


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
