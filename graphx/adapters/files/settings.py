"""GraphX's home folder, and the user's settings in it."""

import os
import re
from typing import Annotated

import msgspec

from graphx.protocol.errors import GraphXError
from graphx.protocol.paths import true_path

_Rate = Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]


class Price(msgspec.Struct, forbid_unknown_fields=True):
    """Dollars for a million tokens. Cached ones cost as much as other input unless they have a price."""

    input: _Rate
    output: _Rate
    cached_input: _Rate | None = None
    cache_write: _Rate | None = None


class Notify(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # A script for sh, or a list of arguments.
    command: str | tuple[str, ...] = ""
    urls: tuple[str, ...] = ()
    # Seconds for one notification.
    timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 30.0


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    # Agents running at once, across all runs.
    max_agents: Annotated[int, msgspec.Meta(ge=1)] = 16
    notify: Notify = Notify()
    # By a model's name.
    prices: dict[str, Price] = {}


def home_folder(given: str | None = None) -> str:
    return true_path(os.path.expanduser(given or os.environ.get("GRAPHX_HOME") or "~/.graphx"))


def read_settings(home: str) -> Settings:
    path = f"{home}/config.toml"
    if not os.path.exists(path):
        return Settings()
    from graphx.adapters.files.documents import read_text

    try:
        return msgspec.toml.decode(read_text(path), type=Settings)
    except msgspec.MsgspecError as error:
        fix = (
            'it takes `max_agents = 8`, under [notify] `command`, `urls = ["…"]` and `timeout`, '
            "and under [prices] `my-model = {input = 1.5, output = 6}`"
        )
        # A URL that was written as a key is still a secret.
        cause = re.sub(r"\w+://[^\s`]*", "***", str(error))
        raise GraphXError("invalid_settings", f"{path}: {cause}", fix) from None
