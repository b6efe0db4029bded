"""The tokens that `gh auth login` has stored, for every host and account. They stay in memory."""

import os
import shutil
from collections.abc import Iterator

import msgspec
lazy import yaml

from graphx.adapters.host.publishing.programs import call_for_secret
from graphx.protocol.branches import GH_TOKENS
from graphx.protocol.errors import GraphXError


class _Account(msgspec.Struct):
    # Empty if it is in the keyring.
    oauth_token: str = ""


class _Host(_Account):
    # Since gh 2.40. An empty entry is read as text.
    users: dict[str, _Account | str] | str = ""


def stored_tokens() -> dict[str, str]:
    """By a description that is fit to be shown."""
    described: dict[str, str] = {}
    for whose, token in _logins():
        if token and token not in described:
            name = f"the token that gh has stored for {whose}"
            # The file and the keyring may each have one.
            described[token] = f"{name} (another)" if name in described.values() else name
    return {name: token for token, name in described.items()}


def _logins() -> Iterator[tuple[str, str]]:
    for host, login in _hosts().items():
        users = login.users if isinstance(login.users, dict) else {}
        for user, account in users.items():
            yield f"{user} on {host}", account.oauth_token if isinstance(account, _Account) else ""
            yield f"{user} on {host}", _asked("--hostname", host, "--user", user)
        yield host, login.oauth_token
        yield host, _asked("--hostname", host)


def _hosts() -> dict[str, _Host]:
    """Only this file lists the accounts: `gh auth status` would send each token to its server."""
    settings = os.getenv("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    if not os.path.isfile(path := f"{os.getenv('GH_CONFIG_DIR') or f'{settings}/gh'}/hosts.yml"):
        return {}
    try:
        with open(path, "rb") as file:
            # A login such as `007` must stay text.
            hosts = msgspec.convert(yaml.load(file, yaml.BaseLoader) or {}, dict[str, _Host | str])
    except OSError, yaml.YAMLError, msgspec.ValidationError:
        # The parser's message would quote the file.
        cause = f"cannot read gh's logins in {path}, to keep their tokens from being published"
        raise GraphXError("gh_failed", cause, "mend that file, or remove it and run `gh auth login`") from None
    return {host: login if isinstance(login, _Host) else _Host() for host, login in hosts.items()}


def _asked(*options: str) -> str:
    """A gh that lacks the command (before 2.17) or `--user` has no such token in a keyring either."""
    if not shutil.which("gh"):
        return ""
    # It would print a variable's token instead.
    token = call_for_secret("gh", "auth", "token", *options, variables=dict.fromkeys(GH_TOKENS, ""))
    if token is None:
        cause = f"`gh auth token {' '.join(options)}` gave no answer, so its token could be published"
        raise GraphXError("gh_failed", cause, "unlock your keyring")
    return token
