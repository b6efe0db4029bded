"""`graphx setup` changes its own entry in Codex's config.toml, and nothing else."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from graphx.adapters.files import controllers
from graphx.adapters.files.codex_setup import check_setup, install
from graphx.protocol.errors import GraphXError
from tests.support.product import BIN
from tests.support.repository import write_files

PROGRAM = str(BIN / "graphx")
CONFIG = """\
# Größe matters here.
model_provider   =  'work'   # odd spacing

[mcp_servers.other]
command = "other"
args = [
  "--flag",  # why
]

[model_providers.work]
env_key = "WORK_KEY"
env_http_headers = { X-Team = "WORK_TEAM" }

[model_providers.unused]
env_key = "UNUSED_KEY"
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    (tmp_path / "codex").mkdir()
    return tmp_path / "codex" / "config.toml"


def server(config):
    return tomllib.loads(config.read_text("utf-8-sig"))["mcp_servers"]["graphx"]


def faults(home="/store"):
    return [each.message for each in check_setup(home) if each.fix]


def test_the_command_installs_into_an_empty_home_and_a_second_time_changes_nothing(product):
    first = product.json("setup", "--env", "DEPLOY_TOKEN", env={"DEPLOY_TOKEN": "hunter2"})
    config = product.outside / ".codex" / "config.toml"
    written = config.stat()

    as_a_module = [sys.executable, "-m", "graphx", "setup", "--json"]
    second = json.loads(subprocess.check_output(as_a_module, cwd=product.repository, env=product.environment))

    entry = server(config)
    assert (entry["command"], entry["args"], entry["required"]) == (PROGRAM, ["mcp"], True)
    assert entry["env"] == {"GRAPHX_HOME": str(product.home)} and entry["tool_timeout_sec"] > 280
    assert {"CODEX_HOME", "SSH_AUTH_SOCK", "GH_TOKEN", "GRAPHX_ATTEMPT", "DEPLOY_TOKEN"} <= set(
        entry["env_vars"]
    )
    assert "hunter2" not in config.read_text() and written.st_mode & 0o777 == 0o600
    assert (product.outside / ".agents/skills/graphx/references/authoring.md").is_file()
    assert first["configChanged"] and first["skillChanged"]
    assert not second["configChanged"] and not second["skillChanged"]
    assert config.stat().st_ino == written.st_ino


@pytest.mark.parametrize(
    "text",
    [CONFIG, CONFIG.replace("\n", "\r\n"), "\ufeff" + CONFIG, CONFIG.rstrip(), CONFIG.replace("\n", "\r\n", 2)],
    ids=["plain", "crlf", "bom", "no last line end", "mixed line ends"],
)
def test_the_rest_of_the_file_keeps_its_bytes_its_link_and_its_mode(config, tmp_path, text):
    real = tmp_path / "dotfiles.toml"
    real.write_bytes(text.encode())
    real.chmod(0o640)
    config.symlink_to(real)

    install(PROGRAM, "/old")
    install(PROGRAM, "/store", ["TOKEN"])

    after = real.read_bytes().decode()
    assert after.startswith(text) and config.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert ("\n" not in after.replace("\r\n", "")) == ("\n" not in text.replace("\r\n", ""))
    assert server(config)["env_vars"][-3:] == ["WORK_KEY", "WORK_TEAM", "TOKEN"]
    assert faults() == []


@pytest.mark.parametrize(
    "entry",
    [
        '[mcp_servers.graphx]\ncommand = "old" # mine\ntool_timeout_sec = 9000\n'
        'env_vars = [\n  "MINE", # kept\n]\n',
        '[mcp_servers.graphx]\nenabled = false\ntool_timeout_sec = 9000\nenv_vars = ["MINE"]\n'
        '[mcp_servers.graphx.tools.graphx_start]\napproval_mode = "approve"\n',
        '[mcp_servers]\ngraphx = {command = "old", tool_timeout_sec = 9000, env_vars = ["MINE"]}\n',
        '[mcp_servers]\ngraphx.tool_timeout_sec = 9000\ngraphx.env_vars = ["MINE"]\n',
        'mcp_servers = {graphx = {tool_timeout_sec = 9000, env_vars = ["MINE"]}}\n',
        '[mcp_servers.graphx]\ntool_timeout_sec = 9000\nenv_vars = ["MINE"]\n'
        '[tui]\n[mcp_servers.graphx.env]\nA = "1"\n',
    ],
    ids=["table", "with a sub-table", "inline", "dotted", "all inline", "split"],
)
def test_an_existing_entry_keeps_the_users_own_settings_and_comments(config, entry):
    before, after = '# first\nmodel = "a"\n', "\n# last\n[features]\nplugins   = true\n"
    config.write_text(before + entry + after)

    install(PROGRAM, "/store")

    text, found = config.read_text(), server(config)
    assert text.startswith(before) and text.endswith(after) and text.count("#") == 2 + entry.count("#")
    assert (found["command"], found["tool_timeout_sec"], found["env_vars"][0]) == (PROGRAM, 9000, "MINE")
    assert faults() == [] and not install(PROGRAM, "/store").config_changed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'model = "a"\nmodel = \n', "line 2"),
        (CONFIG.encode("utf-16"), "save it as UTF-8"),
        (b"mcp_servers = 3\n", "not as a table"),
        (b'[mcp_servers.graphx]\nenv_vars = "A"\n', "not as a list"),
        (b'[mcp_servers.graphx]\nurl = "http://localhost"\n', "another server named graphx"),
    ],
)
def test_a_file_that_cannot_take_the_entry_is_left_alone_with_a_clear_error(config, tmp_path, content, cause):
    config.write_bytes(content)

    with pytest.raises(GraphXError, match=cause) as refusal:
        install(PROGRAM, "/store")

    assert str(config) in refusal.value.message and config.read_bytes() == content
    assert not (tmp_path / ".agents").exists() and len(faults()) == 2


def test_a_value_given_with_a_name_is_neither_saved_nor_shown(config):
    with pytest.raises(GraphXError, match="only a variable's name") as refusal:
        install(PROGRAM, "/store", ["TOKEN=hunter2"])

    assert "hunter2" not in refusal.value.message and not config.exists()


def test_the_check_names_another_store_a_moved_program_and_an_old_skill(config, tmp_path):
    install(str(tmp_path / "gone"), "/elsewhere")
    (tmp_path / ".agents/skills/graphx/SKILL.md").write_text("old")

    of_server, of_skill = faults()

    assert "cannot be run" in of_server and "/elsewhere" in of_server and "differs" in of_skill
    install(PROGRAM, "/store")
    assert faults() == []


def test_an_edit_to_the_skill_is_saved_and_an_earlier_releases_text_is_not(config, tmp_path, monkeypatch):
    earlier, skill = tmp_path / "earlier", tmp_path / ".agents/skills/graphx/SKILL.md"
    write_files(earlier, {"graphx/SKILL.md": "earlier"})
    with monkeypatch.context() as patch:
        patch.setattr(controllers, "packaged_folder", lambda _: earlier)
        install(PROGRAM, "/store")
    assert install(PROGRAM, "/store").saved == ()

    copies = []
    for edit in ("mine", "mine too"):
        skill.write_text(edit)
        copies += install(PROGRAM, "/store").saved

    assert ([Path(each).read_text() for each in copies], faults()) == (["mine", "mine too"], [])
