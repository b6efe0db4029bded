"""Installing the MCP server and the skill for Codex, and checking that they are installed."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from graphx.adapters.files.codex_config import CodexConfig
from graphx.adapters.files.controllers import Installed, check_names, check_skill, install_skill
from graphx.adapters.files.settings import home_folder
from graphx.adapters.host.codex.servers import codex_home
from graphx.protocol.branches import GH_TOKENS
from graphx.protocol.errors import GraphXError
from graphx.protocol.findings import Finding
from graphx.protocol.values import Json

# Codex gives a server little more than HOME and PATH, and a host that the server starts has only what it has.
PASSED_ON = (
    "CODEX_HOME", "GRAPHX_ATTEMPT", "SSH_AUTH_SOCK", "VIRTUAL_ENV", "XDG_CONFIG_HOME", "SSL_CERT_FILE",
    "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy",
    # For `--pr`. gh finds a token in the system's keyring through D-Bus.
    *GH_TOKENS, "GH_HOST", "GH_REPO",
    "GH_CONFIG_DIR", "GIT_SSH", "GIT_SSH_COMMAND", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR",
)  # fmt: skip
# A tool's time includes a person's, while a form is open.
_TIMEOUTS = {"startup_timeout_sec": 60, "tool_timeout_sec": 3600}
_AGAIN = "graphx setup"


def install(program: str, home: str, names: Sequence[str] = ()) -> Installed:
    """`program` is the `graphx` command, and `names` are more environment variables to pass on."""
    check_names(names)
    config = _config()
    entry = dict(config.table("mcp_servers", "graphx"))
    if "url" in entry:
        raise config.fault("has another server named graphx", "rename or remove it, and try again")
    listed = _env_vars(config)
    needed = dict.fromkeys((*PASSED_ON, *_provider_variables(config), *names))
    entry |= {"command": program, "args": ["mcp"], "required": True}
    entry |= {"enabled": True} if "enabled" in entry else {}
    entry |= {key: seconds for key, seconds in _TIMEOUTS.items() if key not in entry}
    entry["env_vars"] = listed + [name for name in needed if name not in map(_name, listed)]
    entry["env"] = config.table("mcp_servers", "graphx", "env") | {"GRAPHX_HOME": home}
    changed = config.set_server("graphx", entry)

    skill_changed, saved = install_skill(_skill_folder())
    passed_on = tuple(map(_name, entry["env_vars"]))
    return Installed(str(config.path), changed, str(_skill_folder()), skill_changed, home, passed_on, saved)


def check_setup(home: str, *, optional: bool = False) -> list[Finding]:
    """For `graphx doctor`: whether Codex can start the server, on the store at `home`, and has the skill.

    If it is `optional`, a Codex that was never set up is in order.
    """
    skill = check_skill("skill", _skill_folder(), _AGAIN)
    try:
        config = _config()
        plugins = config.table("plugins")
        if config.table("mcp_servers", "graphx"):
            return [_check_server(config, home), skill]
        for name in plugins:
            if name.startswith("graphx@") and config.table("plugins", name).get("enabled", True):
                fix = None if shutil.which("graphx") else "put `graphx` on the PATH, where the plugin looks"
                return [
                    Finding("MCP server", f"from the plugin {name}", fix),
                    Finding("skill", "from the plugin"),
                ]
        return [] if optional else [Finding("MCP server", f"not in {config.path}", _AGAIN), skill]
    except GraphXError as error:
        return [Finding("MCP server", error.cause, error.fix), skill]


def _check_server(config: CodexConfig, home: str) -> Finding:
    entry, listed = config.table("mcp_servers", "graphx"), set(map(_name, _env_vars(config)))
    environment = config.table("mcp_servers", "graphx", "env")
    store = environment.get("GRAPHX_HOME") or (home if "GRAPHX_HOME" in listed else "~/.graphx")
    missing = [
        name for name in ("CODEX_HOME", *_provider_variables(config)) if name not in {*listed, *environment}
    ]
    faults = {
        f"its command, {entry.get('command')}, cannot be run": not shutil.which(str(entry.get("command"))),
        "it is disabled": entry.get("enabled") is False,
        f"it uses the store in {store}, and this command line {home}": home_folder(str(store)) != home,
        f"it does not get {', '.join(missing)}": bool(missing),
        "it is not `required`, so a turn can begin without its tools": not entry.get("required"),
    }
    found = "; ".join(fault for fault, applies in faults.items() if applies)
    return Finding("MCP server", found or f"in {config.path}", _AGAIN if found else None)


def _config() -> CodexConfig:
    return CodexConfig(Path(codex_home(), "config.toml"))


def _env_vars(config: CodexConfig) -> list[Json]:
    listed = config.table("mcp_servers", "graphx").get("env_vars", [])
    if listed.__class__ is not list:
        raise config.fault("has `mcp_servers.graphx.env_vars`, but not as a list", "mend it, and try again")
    return listed


def _name(variable: Json) -> str:
    """An item of `env_vars` is a name, or a table with one."""
    return str(variable.get("name") if variable.__class__ is dict else variable)


def _provider_variables(config: CodexConfig) -> list[str]:
    """What the providers in use read their keys and headers from."""
    profiles = [config.table("profiles", name) for name in config.table("profiles")]
    names: list[Json] = []
    for settings in (config.data, *profiles):
        provider = "model_providers", str(settings.get("model_provider", "openai"))
        names += [config.table(*provider).get("env_key"), *config.table(*provider, "env_http_headers").values()]
    return [name for name in names if isinstance(name, str)]


def _skill_folder() -> Path:
    return Path.home() / ".agents" / "skills" / "graphx"
