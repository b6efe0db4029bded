"""Where the user's Codex is."""

import os
import shutil

from graphx.protocol.errors import GraphXError

OLDEST_VERSION = (0, 173, 0)
HOW_TO_INSTALL = "install the latest with `npm install -g @openai/codex`"


def find_codex() -> str:
    program = shutil.which("codex")
    if program is None:
        raise GraphXError(
            "missing_program", f"there is no `codex` on PATH; {HOW_TO_INSTALL}, then `codex login`"
        )
    return os.path.abspath(program)


def codex_home() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def daemon_socket() -> str:
    return os.path.join(codex_home(), "app-server-control", "app-server-control.sock")
