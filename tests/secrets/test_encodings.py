"""A secret in base64 or hex is masked, and still reaches the next command."""

import base64
import json
import os
import random
import re
import textwrap

import pytest

from graphx.application.secrets import Secrets
from graphx.protocol.decisions import Answer
from graphx.protocol.masks import Mask, MaskedStream, last
from graphx.protocol.references import shown
from tests.secrets.conftest import DONE, KEY, TOKEN, left_behind

# Its base64 has both signs.
LONG = "???>>>~~~" * 3 + TOKEN * 3
ENCODERS = {
    "standard": lambda data: base64.b64encode(data).decode(),
    "url": lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
    "wrapped": lambda data: base64.encodebytes(data).decode(),
    "crlf": lambda data: base64.encodebytes(data).decode().replace("\n", "\r\n"),
    "indented": lambda data: textwrap.indent(base64.encodebytes(data).decode(), "    "),
    "diff": lambda data: textwrap.indent(base64.encodebytes(data).decode(), "+"),
    "labelled": lambda data: textwrap.indent(base64.encodebytes(data).decode(), "[out] "),
    "json": lambda data: json.dumps(base64.encodebytes(data).decode()),
    "hex": bytes.hex,
    "wrapped hex": lambda data: textwrap.fill(data.hex().upper(), 60),
}


def digits_left(text):
    return len(re.findall(r"[A-Za-z0-9]", re.sub(r"\\n|\[out\]", "", text)))


@pytest.mark.parametrize("value", [LONG, KEY.strip()], ids=["token", "key"])
@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_an_encoded_secret_is_masked_at_any_place_and_in_any_pieces_and_comes_back_exactly(encode, value):
    secrets = Secrets(["KEY"], {"KEY": value})
    for size in (0, 1, 2, 28, 55, 56, 57):
        text = encode(b"u" * size + value.encode() + b"\n")
        masked, sealed = secrets.mask(text), secrets.seal(text)
        assert digits_left(masked) <= digits_left(encode(b"u" * size)) + 5
        assert (shown(sealed), secrets.unseal(sealed, set())) == (masked, text)

        stream, step = MaskedStream(secrets.mask), 1 + size % 9
        pieces = [stream.feed(text[start : start + step]) for start in range(0, len(text), step)]
        assert "".join(pieces) + stream.end() == masked


def test_a_docker_login_inside_a_kubernetes_secret_is_masked_in_both_places():
    auth = base64.b64encode(f"user:{TOKEN}".encode()).decode()
    config = json.dumps({"password": TOKEN, "auth": auth})
    assert Mask.of({"TOKEN": TOKEN})(base64.b64encode(config.encode()).decode()).count("***") == 2


def test_wrapped_base64_that_is_cut_short_shows_no_piece():
    mask, text = Mask.of({"KEY": LONG}), base64.encodebytes(LONG.encode()).decode()
    assert digits_left(mask(last(text, 80))) == 0
    assert mask.rest_at(text[30:], 0).end == len(text[30:].strip())


def test_other_base64_and_that_of_a_short_value_stay_and_an_ordinary_line_is_not_held_back():
    mask = Mask.of({"TOKEN": TOKEN, "SHORT": "admin"})
    text = base64.encodebytes(random.Random(2).randbytes(50_000) + b"admin").decode()
    assert mask(text) == text
    line = f"done {base64.b64encode(TOKEN.encode()).decode()[:2]}\n"
    assert MaskedStream(mask).feed(line) == line


def test_base64_of_a_secret_reaches_a_later_hosts_command_and_no_log_diff_or_row(local):
    os.environ["TOKEN"] = LONG
    run = local.run(f"""
    secrets: [TOKEN]
    nodes:
      say: {{type: command, run: 'echo "user:$TOKEN" | base64 | tee said'}}
      ask: {{type: approval, needs: [say], expires: false}}
      write: {{type: command, needs: [ask], run: 'cat > out', stdin: "{{{{ say.stdout }}}}"}}
      {DONE % "write"}
    """)["run"]
    report = local.decide(run, Answer("ask", True))
    said = (local.repository / "said").read_text()
    assert (local.repository / "out").read_text().strip() == said.strip()
    log = local.client.log(run, "say", 0, 1000).text
    seen = log + local.diff(run) + json.dumps(report) + left_behind(local.product)
    assert "***" in log and [part for part in (said[10:30], said[80:100]) if part in seen] == []
