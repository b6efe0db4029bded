"""Finding secrets in text, and sealing it."""

import html
import json
import random
import re
import shlex
import shutil
import subprocess
from urllib.parse import quote, quote_plus

import jinja2
import pytest

from graphx.application.secrets import Secrets
from graphx.interfaces.showing.text import readable
from graphx.protocol.masks import Mask, MaskedStream, first, last
from graphx.protocol.references import shown
from tests.secrets.conftest import KEY, KEY_LINES, TOKEN

ODD = "pä'ss \"w/rd\\9"


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: " ".join(text.split()),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "".join(f"{number}:+{line}\n" for number, line in enumerate(text.splitlines())),
        lambda text: json.dumps(json.dumps(text)),
        lambda text: quote(text, safe=""),
        lambda text: first(text, 60),
        lambda text: last(text, 60),
        json.dumps,
        repr,
        shlex.quote,
    ],
)
def test_no_spelling_of_a_secret_shows_a_line_of_it_and_each_comes_back_exactly(spell):
    secrets = Secrets(["KEY", "ODD"], {"KEY": KEY, "ODD": ODD})
    text = f"{spell(KEY)} and {spell(ODD)}"
    sealed = secrets.seal(text)
    assert [part for part in ("rd", *(line[8:16] or line for line in KEY_LINES)) if part in shown(sealed)] == []
    assert shown(sealed) == secrets.mask(text)
    assert secrets.unseal(sealed, set()) == text


def test_a_line_of_punctuation_is_no_secret_and_a_short_one_is_only_as_a_word():
    mask = Mask.of({"FILE": '{\n  "key": "abcdef"\n}\n-----\nQw', "PIN": "1"})
    ordinary = "if (x) {\n}\n----- Qwerty fix[1]/a v1.2 a1b /tmp/1/x"
    assert mask(ordinary) == ordinary
    assert mask('2:"key": "abcdef"\n-Qw\npin=1.') == "2:***\n-***\npin=***."


def test_random_text_comes_back_exactly_and_is_masked_alike_in_any_pieces():
    secrets = Secrets(["TOKEN", "OTHER"], {"TOKEN": TOKEN, "OTHER": "5b4a-more"})
    parts = [
        TOKEN,
        TOKEN[:7],
        TOKEN[7:],
        "-more",
        "*",
        "***",
        "{$",
        "}",
        "***{$}",
        secrets.seal(TOKEN),
        " ",
        "\n",
    ]
    for seed in range(300):
        chance = random.Random(seed)
        text = "".join(chance.choices([*parts, "…"], k=12))
        sealed = secrets.seal(text)
        assert TOKEN not in sealed
        assert (secrets.unseal(sealed, set()), shown(sealed)) == (text, secrets.mask(text))

        text, stream, size = text.replace("…", ""), MaskedStream(secrets.mask), chance.randint(1, 9)
        pieces = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
        assert "".join(pieces) + stream.end() == secrets.mask(text)


@pytest.mark.parametrize(
    "escape", ["\x1b[m\x1b[K", "\x1b[01;31m", "\x1b(B", "\x1b]8;;file:///a\x1b\\", "\x1b]0;title\a"]
)
def test_secret_with_terminal_escapes_inside_is_masked_in_any_pieces_and_comes_back_exactly(escape):
    secrets = Secrets(["TOKEN"], {"TOKEN": TOKEN})
    text = f"token={escape}{TOKEN[:2]}{escape}{TOKEN[2:9]}{escape}{TOKEN[9:]}{escape}\n"
    masked = f"token={escape}{f'***{escape}' * 3}\n"

    assert secrets.mask(text) == shown(secrets.seal(text)) == masked
    assert secrets.unseal(secrets.seal(text), set()) == text
    for size in range(1, 9):
        stream = MaskedStream(secrets.mask)
        pieces = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
        assert "".join(pieces) + stream.end() == masked
    tail = text[text.index(TOKEN[4:9]) :]
    assert tail[secrets.mask.rest_at(tail, 0).end :] == f"{escape}\n"


def test_coloured_secret_reaches_the_next_command_whole_and_no_file_or_report(local, product):
    local.services.environment["TOKEN"] = TOKEN
    report = local.run("""
secrets: [TOKEN]
nodes:
  a: {type: command, sideEffect: none, run: 'echo "token=$TOKEN" | grep --color=always -e "^.\\{9\\}"'}
  b: {type: command, stdin: "{{ a.stdout }}", run: cat > $OUTSIDE/got}
  done: {type: terminal, outcome: success, needs: [b]}
""")

    assert TOKEN in readable((local.outside / "got").read_text())
    assert readable(report["nodes"]["a"]["value"]["stdout"]).strip() == "token=******"
    assert [
        path for path in product.home.rglob("*") if path.is_file() and TOKEN[3:].encode() in path.read_bytes()
    ] == []


AWKWARD = "s3cr3t/Tök+en_9f8e 7d6c&x\"y'<z>=~$!"


def by_bash(script, locale="C.UTF-8"):
    return lambda text: subprocess.check_output(
        [shutil.which("bash"), "-c", script], env={"T": text, "LC_ALL": locale}, text=True
    )


@pytest.mark.parametrize(
    "spell",
    [
        quote,
        lambda text: quote(text, safe="!*'()"),
        lambda text: re.sub("%..", lambda each: each[0].lower(), quote(text)),
        lambda text: re.sub("%..", lambda each: each[0].lower(), quote_plus(text)),
        lambda text: json.dumps(text).replace("/", "\\/"),
        html.escape,
        lambda text: html.escape(text, quote=False),
        lambda text: jinja2.Template("{{ t | e }} {{ t | tojson }}").render(t=text),
        lambda text: str(text.encode()),
        by_bash('printf %q "$T"'),
        by_bash('printf %q "$T"', "C"),
        by_bash("declare -p T"),
    ],
)
def test_each_encoders_escaping_is_masked_also_in_a_stream_and_comes_back_exactly(spell):
    secrets, text = Secrets(["T"], {"T": AWKWARD}), spell(AWKWARD)
    masked, stream = secrets.mask(text), MaskedStream(secrets.mask)
    assert "***" in masked and not re.search("s3cr3t|9f8e|7d6c", masked)
    assert "".join(map(stream.feed, text)) + stream.end() == masked
    assert secrets.unseal(secrets.seal(text), set()) == text
