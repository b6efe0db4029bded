from contextlib import closing
from typing import get_args

import pytest

from graphx import wiring
from graphx.core.ir import Graph, Workflow
from graphx.protocol.errors import GraphXError
from graphx.protocol.providers import PROVIDERS, Provider, ProviderName


@pytest.fixture
def executors(tmp_path):
    services = wiring.open_services(str(tmp_path / "home"))
    with closing(services.store):
        yield services.executors("run", Workflow(1, "empty", Graph(())))


def test_each_provider_that_a_file_may_name_has_an_executor_of_its_own_adapter(executors):
    assert tuple(PROVIDERS) == get_args(ProviderName)
    for name, provider in PROVIDERS.items():
        assert type(executors.get(name)).__module__ == f"graphx.adapters.host.{provider.adapter}.executor"


def test_an_unknown_provider_is_an_error(executors):
    with pytest.raises(
        GraphXError, match="no provider 'codx'; use one of codex, claude, gemini, opencode, acp"
    ):
        executors.get("codx")


def test_one_entry_is_enough_for_an_agent_that_speaks_acp(executors, monkeypatch):
    entry = Provider("other", adapter="acp", argv=("no-such-agent", "--acp"), how_to_install="ask its maker")
    monkeypatch.setitem(PROVIDERS, "other", entry)
    with pytest.raises(GraphXError, match=r"`provider: other` needs the `no-such-agent`.*; ask its maker"):
        executors.get("other").check()
