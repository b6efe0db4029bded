"""The providers of agent nodes. To add one, name it in `ProviderName` and give it an entry in `PROVIDERS`.

An agent that speaks ACP needs nothing else. Any other also needs a package under `graphx/adapters/host/`, whose
module `executor` has `create_executor(provider, run_folder)`.
"""

from typing import Literal

from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Record

ProviderName = Literal["codex", "claude", "gemini", "opencode", "acp"]
# Of a node that names none. It is also the only one whose tasks a controller can run.
DEFAULT_PROVIDER: ProviderName = "codex"

type CommandKey = Literal["required", "refused", "ignored"]


class Provider(Record, frozen=True):
    name: ProviderName
    # The package under `graphx/adapters/host/` that runs its turns.
    adapter: str
    # What becomes of a node's `command` key.
    command_key: CommandKey = "refused"
    # For an ACP agent with a program of its own: its name in messages, how it starts, and how to get it.
    title: str = ""
    argv: tuple[str, ...] = ()
    how_to_install: str = ""
    # The words before a thread's id that tell a person how to open it.
    thread_opener: str = "session"
    # Whether guidance reaches its running turn. Otherwise it begins the next.
    steers: bool = False
    # Whether a thread that has had no prompt outlasts its program.
    keeps_unused_thread: bool = True
    # Whether its nodes name a model as the vendor does. With an alias, only the answer tells the model.
    names_models: bool = False


PROVIDERS: dict[str, Provider] = {
    provider.name: provider
    for provider in (
        Provider("codex", adapter="codex", thread_opener="codex resume", steers=True, names_models=True),
        Provider(
            "claude",
            adapter="acp",
            title="Claude Code",
            argv=("claude-agent-acp",),
            how_to_install=(
                "install it with `npm install -g @agentclientprotocol/claude-agent-acp` on Node 22 or newer, "
                "then log in with `claude-agent-acp --cli auth login` or set ANTHROPIC_API_KEY"
            ),
            thread_opener="claude --resume",
            steers=True,
            keeps_unused_thread=False,
        ),
        Provider(
            "gemini",
            adapter="acp",
            title="Gemini CLI",
            argv=("gemini", "--acp"),
            how_to_install="install it with `npm install -g @google/gemini-cli`, then run `gemini` to log in",
            thread_opener="gemini --resume",
        ),
        Provider(
            "opencode",
            adapter="acp",
            command_key="ignored",
            title="OpenCode",
            argv=("opencode", "acp"),
            how_to_install=(
                "install it with `npm install -g opencode-ai`, then log in with `opencode auth login`"
            ),
            thread_opener="opencode --session",
            names_models=True,
        ),
        Provider("acp", adapter="acp", command_key="required"),
    )
}


def provider_named(name: str) -> Provider:
    if name not in PROVIDERS:
        known = ", ".join(PROVIDERS)
        raise GraphXError(
            "provider", f"there is no provider {name!r}", f"use one of {known}, or upgrade GraphX"
        )
    return PROVIDERS[name]


def command_key_of(name: object) -> CommandKey | None:
    """None if a file has something else than a provider's name there."""
    return PROVIDERS[name].command_key if isinstance(name, str) and name in PROVIDERS else None
