"""The real OpenCode, v1 or v2, in a fresh home and wired to a scripted model. Usable without pytest.

with ScriptedModel(script) as model:
    subprocess.run(["graphx", "run", ...], env=opencode_environment("v2", folder, model))
"""

import json
import os
import sys
from pathlib import Path

from tests.support.repository import GIT_IDENTITY

_PACKAGES = Path(__file__).resolve().parents[2] / "tools" / "node_modules"
# Both packages claim the name `opencode` in node_modules/.bin, so each is reached in its own folder.
BINARIES = {
    "v1": _PACKAGES / "opencode-ai" / "bin" / "opencode.exe",
    "v2": _PACKAGES / "@opencode" / "cli" / "bin" / "opencode.exe",
}
VERSIONS = tuple(BINARIES)
# The second has the efforts `low` and `high`.
MODEL, OTHER_MODEL = "scripted/plain", "scripted/other"


def opencode_environment(version, folder, model, config=None):
    """A whole environment, whose HOME is `folder`. `config` adds to the user's own opencode.json there."""
    assert BINARIES[version].exists(), "OpenCode is not installed; run `make setup`"
    home = Path(folder).resolve()
    programs, settings = home / "opencode-bin", home / ".config" / "opencode"
    for made in (programs, settings, home / "tmp"):
        made.mkdir(parents=True, exist_ok=True)
    (programs / "opencode").symlink_to(BINARIES[version])
    efforts = {effort: {"reasoningEffort": effort} for effort in ("low", "high")}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model.url, "apiKey": "dummy"},
        "models": {"plain": {}, "other": {"variants": efforts}},
    }
    # Inline, so that no file of a test can point OpenCode at another model.
    wiring = {
        "autoupdate": False,
        "share": "disabled",
        "enabled_providers": ["scripted"],
        "model": MODEL,
        "provider": {"scripted": provider},
    }
    (settings / "opencode.json").write_text(json.dumps(config or {}))
    switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.defpath]),
        "LANG": "C.UTF-8",
        "OPENCODE_CONFIG_CONTENT": json.dumps(wiring),
        "npm_config_offline": "true",
        **{f"OPENCODE_DISABLE_{switch}": "1" for switch in switches},
        **GIT_IDENTITY,
    }
