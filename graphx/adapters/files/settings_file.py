"""Reads the user's `config.toml` key by key, so that a slip costs only the key that it is in."""

import json
import re
import tomllib
from typing import Any

import msgspec

from graphx.adapters.files.documents import read_text
from graphx.adapters.files.settings import Notify, Price, Settings
from graphx.core.wording import as_mapping, correction
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Json, JsonObject

type _Keys = tuple[str, ...]

_PRICE = '"my-model" = {input = 1.5, output = 6}'
_FORMS = {
    "max_agents": "max_agents = 8 at the top, under no heading",
    "notify": "[notify] as a heading",
    "prices": f"[prices] as a heading, and under it {_PRICE}",
    "command": 'command = "./notify.sh" under [notify]',
    "urls": 'urls = ["…"] under [notify]',
    "timeout": "timeout = 30 under [notify], in seconds",
}
_TOP = ["max_agents", "notify", "prices"]
_RATES = Price.__struct_fields__


def parse_settings(path: str) -> Settings:
    try:
        text = read_text(path)
    except GraphXError as error:
        return Settings(max_agents=1, slip=error, may_lack_prices=True)
    return _Reader(path, text).read()


class _Reader:
    def __init__(self, path: str, text: str) -> None:
        self._path, self._text, self._settings = path, text, Settings()

    def read(self) -> Settings:
        try:
            tables = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            cause, _, place = str(error).rpartition(" (at ")
            line = int(found[0]) if (found := re.search(r"\d+", place)) else self._text.rstrip().count("\n") + 1
            fix = f"write each key once, with text and models' names in straight quotes, as in {_PRICE}"
            if "\xa0" in "".join(self._text.split("\n")[line - 1 : line]):
                fix = "replace the no-break spaces in that line with plain ones"
            self._slip(line, f"this is not TOML ({cause})", fix, lost=self._text)
            return self._settings
        for key, value in tables.items():
            table = as_mapping(value)
            if key == "notify" and table is not None:
                fields = {name: self._field(Notify, (key, name), each) for name, each in table.items()}
                self._settings.notify = Notify(**{k: each for k, each in fields.items() if each is not None})
            elif key == "prices" and table is not None:
                for model, rates in table.items():
                    self._price(model, rates)
            elif (most := self._field(Settings, (key,), value)) is not None:
                self._settings.max_agents = most
        return self._settings

    def _field(self, owner: type[Settings | Notify], keys: _Keys, value: Json) -> Any:
        """None if it is wrong."""
        key, known = keys[-1], _TOP if owner is Settings else [*Notify.__struct_fields__]
        if key in known:
            try:
                return getattr(msgspec.convert({key: value}, owner), key)
            except msgspec.ValidationError as error:
                cause = f"`{key}` is wrong ({str(error).partition(' - at ')[0]})"
        else:
            cause = f"there is no key `{key}` {'at the top' if owner is Settings else 'under [notify]'}"
        if key in _FORMS:
            fix = f"write {_FORMS[key]}"
        elif set(as_mapping(value) or ()) & {*_RATES}:
            fix = "put a model's price under [prices]"
        else:
            fix = correction(key, known)
        self._slip(self._line(keys), cause, fix, lost=f"{key} {value}")
        return None

    def _price(self, model: str, rates: Json) -> None:
        try:
            self._settings.prices[model] = msgspec.convert(rates, Price)
            return
        except msgspec.ValidationError as error:
            cause = f"the price of `{model}` is wrong ({str(error).replace('$.', '')})"
        fix, keys = f"write {_PRICE}, in dollars for a million tokens", ("prices", model)
        table: JsonObject = as_mapping(rates) or {}
        if odd := next((each for each in table if each not in _RATES), None):
            fix = correction(odd, [*_RATES])
            name, keys = model, (*keys, odd)
            while odd and (inner := as_mapping(table[odd])) is not None:
                name, table = f"{name}.{odd}", inner
                odd = next((each for each in table if each not in _RATES), None)
            if name != model:
                cause = f"TOML splits the name `{name}` at its dot"
                fix = f"put it in quotes: {json.dumps(name, ensure_ascii=False)}"
        self._slip(self._line(keys), cause, fix, lost="prices")

    def _line(self, keys: _Keys) -> int:
        """tomllib tells no places, so each key is looked for after the one that holds it."""
        at = 0
        for key in keys:
            pattern = rf"""^(?:[^#\n]*?[\[{{,.])??[ \t"']*({re.escape(key)})["' \t]*[=.\]]"""
            start = self._text.rfind("\n", 0, at) + 1
            if found := re.compile(pattern, re.MULTILINE).search(self._text, start):
                at = found.start(1)
        return self._text.count("\n", 0, at) + 1

    def _slip(self, line: int, cause: str, fix: str, *, lost: str) -> None:
        """Where the `lost` text may have set a limit or a price, the careful value takes its place."""
        settings = self._settings
        if re.search(r"max.?agent", lost, re.IGNORECASE):
            settings.max_agents = 1
        if re.search(r"price|input|output", lost, re.IGNORECASE):
            settings.may_lack_prices = True
        # A URL that was written as a key is still a secret.
        cause, fix = (re.sub(r"\w+://[^\s`]*", "***", each) for each in (cause, fix))
        settings.slip = settings.slip or GraphXError("invalid_settings", f"{self._path}:{line}: {cause}", fix)
