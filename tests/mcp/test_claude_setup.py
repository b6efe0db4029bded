"""`graphx setup --for claude` changes its own entry in .claude.json, and nothing else."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphx.adapters.files.claude_setup import check_setup, install
from graphx.protocol.errors import GraphXError
from tests.mcp.test_setup import PROGRAM

OTHERS = '"tips": 1.50, "Größe\\u00e9": "} \\" {", "projects": {"/a": {"mcpServers": {"graphx": {"url": "x"}}}}'


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    return tmp_path / ".claude.json"


def server(config):
    return json.loads(config.read_text("utf-8-sig"))["mcpServers"]["graphx"]


def faults():
    return [each.message for each in check_setup("/store") if each.fix]


@pytest.mark.parametrize(
    ("before", "entry", "after"),
    [
        ("{", "", " }"),
        (f"\ufeff{{\r\n\t{OTHERS}", "", "\r\n}\r\n"),
        ('{"mcpServers" :{', "", f"}}, {OTHERS}}}"),
        ('{"mcpServers": {}, "mcpServers": {"other":{"args":[ ]}', "", f"}},{OTHERS}}}"),
        (f'{{{OTHERS},"mcpServers":{{"graphx":', '{"timeout":9000,"env":{"A":"1"}}', ' ,"z":{}}}'),
    ],
    ids=["empty", "no servers", "empty servers", "another server", "an entry"],
)
def test_the_rest_of_the_file_keeps_its_bytes_its_link_and_its_mode(config, tmp_path, before, entry, after):
    real = tmp_path / "dotfiles.json"
    real.write_bytes((before + entry + after).encode())
    real.chmod(0o640)
    config.symlink_to(real)

    install(str(tmp_path / "gone"), "/old")
    (fault,) = faults()
    changes = [install(PROGRAM, "/store").config_changed for _ in range(2)]

    text, found = real.read_bytes().decode(), server(config)
    assert text.startswith(before) and text.endswith(after)
    assert config.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert (found["command"], found["env"]["GRAPHX_HOME"]) == (PROGRAM, "/store")
    assert (found["timeout"], found["env"].get("A")) == ((9000, "1") if entry else (3_600_000, None))
    assert "cannot be run" in fault and "/old" in fault
    assert (changes, faults()) == ([True, False], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1,\n "b": }', "line 2"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"[]", "no object at its top"),
        (b'{"mcpServers": {"graphx": {"env": []}}}', "no object at `mcpServers.graphx.env`"),
        (b'{"mcpServers": {"graphx": {"type": "http", "url": "x"}}}', "another server named graphx"),
    ],
)
def test_a_file_that_cannot_take_the_entry_is_left_alone_with_a_clear_error(config, tmp_path, content, cause):
    config.write_bytes(content)

    with pytest.raises(GraphXError, match=cause) as refusal:
        install(PROGRAM, "/store")

    assert str(config) in refusal.value.message and config.read_bytes() == content
    assert os.listdir(tmp_path) == [".claude.json"]


def test_it_waits_for_a_write_by_claude_code_and_not_for_a_lock_that_was_left(config, tmp_path):
    lock = tmp_path / ".claude.json.lock"
    lock.mkdir()
    with ThreadPoolExecutor() as pool:
        installing = pool.submit(install, PROGRAM, "/store")
        with pytest.raises(TimeoutError):
            installing.result(0.2)
        config.write_text('{"numStartups": 2}')
        os.utime(lock, (0, 0))
        installing.result()

    assert json.loads(config.read_text()).keys() == {"numStartups", "mcpServers"} and not lock.exists()
