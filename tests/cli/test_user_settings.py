"""A slip in the user's `config.toml` is named, refuses new runs, and harms none that exists."""

import pytest

from graphx.adapters.files.settings import read_settings
from graphx.protocol.values import Usage
from graphx.wiring import open_services

RATES = "{input = 1, output = 2}"


@pytest.mark.parametrize(
    ("text", "line", "said", "is_listed"),
    [
        ('# comand = 1\n[notify]\ncomand = "x"', 3, '"command"', True),
        ('[notify]\nurls = "json://s3cret"', 2, 'urls = ["', True),
        ('[notify]\n"json://s3cret" = 1', 2, "***", True),
        ("[notify]\nmax_agents = 2", 2, "at the top", True),
        ("[notify]\ncommand = cat", 2, "not TOML", True),
        (f"[prices]\ngpt-5.5 = {RATES}", 2, 'in quotes: "gpt-5.5"', False),
        (f"[prices]\nok = {RATES}\n[prices.a.b.c]\ninput = 1", 3, 'in quotes: "a.b.c"', False),
        ("[prices.gpt-5]\ninput = 1\nouput = 2", 3, '"output"', False),
        ("[prices]\ngpt-5 = {input = nan, output = 2}", 2, "`gpt-5`", False),
        (f"[price]\ngpt-5 = {RATES}", 1, '"prices"', False),
        (f"[notify]\ngpt-5 = {RATES}", 2, "under [prices]", False),
        ("[notify]\ntimeout =\xa05", 2, "no-break spaces", True),
        ("[prices", 1, "not TOML", False),
    ],
)
def test_a_slip_is_named_and_a_lost_price_leaves_the_cost_unknown(tmp_path, text, line, said, is_listed):
    (tmp_path / "config.toml").write_text(text)
    services = open_services(str(tmp_path))
    message = services.settings_slip().message
    assert f"config.toml:{line}: " in message and said in message and "s3cret" not in message
    cost = services.prices().cost("gpt-5", Usage(input_tokens=9, total_tokens=9))
    assert cost if is_listed else cost is None


def test_the_keys_beside_a_slip_hold(tmp_path):
    text = f'max_agents = 0\n[notify]\ntimout = 1\ncommand = "x"\n[prices]\nbad = 1\ngood = {RATES}'
    (tmp_path / "config.toml").write_text(text)
    settings = read_settings(str(tmp_path))
    assert (settings.max_agents, settings.notify.command, [*settings.prices]) == (1, "x", ["good"])


@pytest.mark.slow
def test_a_slip_stops_new_runs_and_neither_a_timeout_nor_a_decision(product):
    text = """
    nodes:
      first: {type: approval}
      timed: {type: approval, needs: [first], timeout: 3s, onTimeout: reject}
      last: {type: approval, when: not timed.passed}
      done: {type: terminal, outcome: success, needs: [last]}
    """
    run = product.run(text, code=4)["run"]
    (product.home / "config.toml").write_text('[notify]\ncomand = "cat"\n')
    assert "config.toml:2: " in product.cli("approve", run, "first", code=None).stderr
    product.wait_for_node(run, "last", "waiting")
    assert "config.toml:2: " in product.cli("status", run, code=None).stderr
    assert product.json("cancel", run, code=None)["status"] == "cancelled"
    assert product.run(text, code=2)["error"]["code"] == "invalid_settings"
    assert product.json("rerun", run, code=2)["error"]["code"] == "invalid_settings"
    assert "config.toml:2: " in product.cli("doctor", code=None).stdout
