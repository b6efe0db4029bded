"""GraphX's home folder, and the user's settings in it."""

import os
from typing import Annotated

import msgspec

from graphx.protocol.errors import GraphXError
from graphx.protocol.paths import true_path
lazy from graphx.adapters.files.settings_file import parse_settings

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


class Settings(msgspec.Struct):
    # Agents running at once, across all runs.
    max_agents: Annotated[int, msgspec.Meta(ge=1)] = 16
    notify: Notify = Notify()
    # By a model's name.
    prices: dict[str, Price] = {}
    # The first thing that is wrong in the file. The fields above are then what could still be understood.
    slip: GraphXError | None = None
    # A price may be among what was not understood, and the list price that it would outrank may be lower.
    may_lack_prices: bool = False


def home_folder(given: str | None = None) -> str:
    return true_path(os.path.expanduser(given or os.environ.get("GRAPHX_HOME") or "~/.graphx"))


def read_settings(home: str) -> Settings:
    """Never raises, since a slip in the file must not stop the runs that exist."""
    path = f"{home}/config.toml"
    if not os.path.exists(path):
        return Settings()
    return parse_settings(path)
