"""The project's own Claude Code and Gemini CLI, in a fresh home and wired to a scripted model.

with ScriptedModel(script) as model:
    subprocess.run(["graphx", "run", ...], env=vendors_environment(folder, model))

That PATH has `claude`, `claude-agent-acp` and `gemini`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.support.repository import GIT_IDENTITY

_INSTALLED = Path(__file__).resolve().parents[2] / ".tools" / "agents"
_PACKAGES = _INSTALLED / "node_modules"
VENDORS = ("claude", "gemini")
KEYS = {"ANTHROPIC_API_KEY": "dummy-anthropic-key", "GEMINI_API_KEY": "dummy-gemini-key"}

_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def vendors_environment(folder, model):
    """A whole environment, whose HOME is `folder`."""
    assert (_INSTALLED / ".installed").exists(), "run `make .tools/agents/.installed`"
    home = Path(folder).resolve()
    programs = home / "vendors-bin"
    for made in (programs, home / ".gemini", home / ".claude", home / "tmp"):
        made.mkdir(parents=True, exist_ok=True)
    (programs / "node").symlink_to(shutil.which("node"))
    (programs / "claude").symlink_to(min(_PACKAGES.glob("@anthropic-ai/claude-agent-sdk-*/claude")))
    for name in ("claude-agent-acp", "gemini"):
        (programs / name).symlink_to(_PACKAGES / ".bin" / name)
    (home / ".gemini" / "settings.json").write_text(json.dumps(_GEMINI_SETTINGS))
    address = f"http://127.0.0.1:{model.port}"
    return {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.defpath]),
        "LANG": "C.UTF-8",
        "ANTHROPIC_BASE_URL": address,
        "GOOGLE_GEMINI_BASE_URL": address,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        # Whatever these leave on ends at the scripted model.
        **dict.fromkeys(("HTTPS_PROXY", "https_proxy"), address),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        **KEYS,
        **GIT_IDENTITY,
    }
