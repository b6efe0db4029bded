"""GraphX's home folder, and the user's settings in it."""

import os
from typing import Annotated

import msgspec

from graphx.protocol.errors import GraphXError


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    # Agents running at once, across all runs.
    max_agents: Annotated[int, msgspec.Meta(ge=1)] = 16


def home_folder(given: str | None = None) -> str:
    return os.path.realpath(os.path.expanduser(given or os.environ.get("GRAPHX_HOME") or "~/.graphx"))


def read_settings(home: str) -> Settings:
    path = f"{home}/config.toml"
    if not os.path.exists(path):
        return Settings()
    from graphx.adapters.files.documents import read_text

    try:
        return msgspec.toml.decode(read_text(path), type=Settings)
    except msgspec.MsgspecError as error:
        raise GraphXError(
            "invalid_settings", f"{path}: {error}", "it takes only a line such as `max_agents = 8`"
        ) from None
